"""Where the servers of a data folder listen, so that commands given the folder can find one.

Each server has a file in `servers/`. `server.json` is a copy of the file of the latest one that still runs.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from rlboard.processes.identity import ProcessId
from rlboard.rundir.atomic import read_json_or_none, write_json
from rlboard.rundir.layout import DataFolder


class _Address(msgspec.Struct):
    url: str
    process: ProcessId


def _first_alive(paths: list[Path]) -> _Address | None:
    for path in paths:
        address = read_json_or_none(path, _Address)
        if address and address.process.is_local and not address.process.is_gone():
            return address
    return None


def _announcements(data: DataFolder) -> list[Path]:
    with suppress(OSError):
        return sorted(data.servers.glob("*.json"))
    return []


def _withdraw(data: DataFolder, own_file: Path, own: _Address) -> None:
    own_file.unlink(missing_ok=True)
    for path in _announcements(data):
        if (address := read_json_or_none(path, _Address)) and address.process.is_gone():
            path.unlink(missing_ok=True)
    if read_json_or_none(data.server_address, _Address) == own:
        if successor := _first_alive(_announcements(data)):
            write_json(data.server_address, successor)
        else:
            data.server_address.unlink(missing_ok=True)
    with suppress(OSError):
        own_file.parent.rmdir()


@contextmanager
def announce_server(data: DataFolder, url: str) -> Iterator[None]:
    """Publish this server's address in the data folder for the length of the block."""
    own_file = data.servers / f"{secrets.token_hex(6)}.json"
    own = _Address(url, ProcessId.current())
    with suppress(OSError):
        write_json(data.server_address, own)
        own_file.parent.mkdir(exist_ok=True)
        write_json(own_file, own)
    try:
        yield
    finally:
        with suppress(OSError):
            _withdraw(data, own_file, own)


def find_server(data: DataFolder) -> str | None:
    """The URL of a server of this data folder that is running on this machine, if there is one."""
    address = _first_alive([data.server_address, *_announcements(data)])
    return address.url if address else None
