"""The outbox: ordinary run folders, each with a `remote.json` that says where it goes. None has a token."""

import filecmp
import os
import secrets
import shutil
import socket
from pathlib import Path

import httpx
import msgspec

from rlboard.connection import full_url
from rlboard.errors import InvalidInput, NotFound, RlboardError
from rlboard.rundir.atomic import read_json, write_json
from rlboard.rundir.checkpoints import checkpoint_path, read_index
from rlboard.rundir.layout import CHECKPOINT_INDEX, CONFIG, METRICS, OUTBOX, STATUS

DESTINATION = "remote.json"


class Destination(msgspec.Struct, frozen=True):
    """The contents of `remote.json`."""

    run: str
    url: str
    key: str
    """Tells this run from any other that has its id. It gives no access."""
    made_at: str
    """Where `start_run` made the folder, so that a copy can be told from the original."""
    part: int = 0
    """How often the run was continued after it had ended."""


def checked_url(url: object) -> str:
    """A server's address in full. One that could never be reached raises `InvalidInput`."""
    example = "should be a server's address, such as http://trainer:8000"
    if not isinstance(url, str) or any(character.isspace() or character in "?#" for character in url):
        raise InvalidInput("url", example)
    try:
        parsed = httpx.URL(full_url(url))
        is_valid = parsed.scheme in ("http", "https") and parsed.host and 0 <= (parsed.port or 0) < 65536
    except (httpx.InvalidURL, UnicodeError) as error:
        raise InvalidInput("url", f"{example}: {error}") from error
    if not is_valid:
        raise InvalidInput("url", example)
    return full_url(url)


def without_password(url: str) -> str:
    """An address as it may be stored and shown."""
    return str(httpx.URL(url).copy_with(userinfo=b"")).rstrip("/")


def _place(folder: Path) -> str:
    return f"{socket.gethostname()}:{folder.resolve()}:{folder.stat().st_ino}"


def write_destination(folder: Path, url: str) -> None:
    destination = Destination(folder.name, without_password(url), secrets.token_hex(16), _place(folder))
    write_json(folder / DESTINATION, destination)


def read_destination(folder: Path) -> Destination:
    try:
        destination = read_json(folder / DESTINATION, Destination)
    except msgspec.MsgspecError as error:
        raise RlboardError(f"{folder / DESTINATION} is damaged: {error}") from error
    if destination is None:
        raise NotFound(f"{folder / DESTINATION} is missing")
    return destination


def begin_next_part(folder: Path) -> None:
    destination = read_destination(folder)
    write_json(folder / DESTINATION, msgspec.structs.replace(destination, part=destination.part + 1))


def is_original(folder: Path) -> bool:
    """Whether this user's `start_run` made the folder here, so that its address is one that they chose."""
    is_mine = (folder / DESTINATION).stat().st_uid == os.getuid()
    return is_mine and read_destination(folder).made_at == _place(folder)


def remove_sent(folder: Path) -> None:
    """Remove a run that the server has in full, unless its folder holds a file that is never sent."""
    sent = {folder / name for name in (DESTINATION, CONFIG, STATUS, METRICS, CHECKPOINT_INDEX)}
    steps = (saved.step for saved in read_index(folder).checkpoints)
    weights = [path for step in steps if (path := checkpoint_path(folder, step)).exists()]
    others = (path for path in folder.rglob("*") if path not in sent and not path.is_dir())
    # `best` and `latest` are further names of the same files.
    if all(any(filecmp.cmp(path, known) for known in weights) for path in others):
        # First, so that `sync` never takes what is left for a run.
        (folder / DESTINATION).unlink()
        shutil.rmtree(folder)


def runs_to_send(path: Path) -> list[Path]:
    """The runs that `path` means: one run's folder, an outbox, or a data folder."""
    for pattern in (DESTINATION, f"*/{DESTINATION}", f"{OUTBOX}/*/{DESTINATION}"):
        if found := sorted(path.glob(pattern)):
            return [file.parent for file in found]
    raise NotFound(f"{path} has no run that was logged with start_run(url=...)")
