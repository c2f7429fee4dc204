"""Where the server of a data folder listens, so that commands given the folder can find it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from rlboard.rundir.atomic import write_json
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.status import ProcessId


class _Address(msgspec.Struct):
    url: str
    process: ProcessId


@contextmanager
def announce_server(data: DataFolder, url: str) -> Iterator[None]:
    with suppress(OSError):
        write_json(data.server_address, _Address(url, ProcessId.current()))
    try:
        yield
    finally:
        if find_server(data) == url:
            data.server_address.unlink(missing_ok=True)


def find_server(data: DataFolder) -> str | None:
    try:
        address = msgspec.json.decode(data.server_address.read_bytes(), type=_Address)
    except (OSError, msgspec.MsgspecError):
        return None
    return address.url if address.process.is_local and not address.process.is_gone() else None
