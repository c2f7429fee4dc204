"""Where the servers of a data folder listen, so that commands given the folder can find one.

Each has a file in `servers/`. `server.json` repeats that of the latest one that still runs.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from rlboard.processes.identity import ProcessId
from rlboard.rundir.atomic import write_json
from rlboard.rundir.layout import DataFolder

_SERVERS = "servers"


class _Address(msgspec.Struct):
    url: str
    process: ProcessId


def _read(path: Path) -> _Address | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Address)
    except (OSError, msgspec.MsgspecError):
        return None


def _first_alive(paths: list[Path]) -> _Address | None:
    addresses = filter(None, map(_read, paths))
    return next((each for each in addresses if each.process.is_local and not each.process.is_gone()), None)


def _announcements(data: DataFolder) -> list[Path]:
    with suppress(OSError):
        return sorted((data.path / _SERVERS).glob("*.json"))
    return []


def _withdraw(data: DataFolder, own_file: Path, own: _Address) -> None:
    own_file.unlink(missing_ok=True)
    for path in _announcements(data):
        if (address := _read(path)) and address.process.is_gone():
            path.unlink(missing_ok=True)
    if _read(data.server_address) == own:
        if successor := _first_alive(_announcements(data)):
            write_json(data.server_address, successor)
        else:
            data.server_address.unlink(missing_ok=True)
    with suppress(OSError):
        own_file.parent.rmdir()


@contextmanager
def announce_server(data: DataFolder, url: str) -> Iterator[None]:
    own_file, own = data.path / _SERVERS / f"{secrets.token_hex(6)}.json", _Address(url, ProcessId.current())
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
    address = _first_alive([data.server_address, *_announcements(data)])
    return address.url if address else None
