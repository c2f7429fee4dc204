"""Reading and replacing files, so that a reader sees the old contents or the new, and never a part."""

import errno
import glob
import itertools
import os
import secrets
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

_FEW_WRITES = 4
_WRITERS = 16


def sync(path: Path) -> None:
    """Flush a file to the disk or, for a folder, the names in it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network file systems have nothing to do for a folder, and say so.
        if error.errno != errno.EINVAL:
            raise
    finally:
        os.close(descriptor)


def write_in_parallel(write: Callable[[T], object], items: Collection[T]) -> None:
    """Call `write` on each item in threads: a disk syncs many files in little more time than one."""
    if len(items) <= _FEW_WRITES:
        for item in items:
            write(item)
        return
    # Its import fails in a thread that outlives the main one, as one that calls `start_run` may.
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_WRITERS) as writers:
        list(writers.map(write, items))


def refresh_folder(folder: Path) -> None:
    """Open a folder, which makes an NFS client ask the server for its contents and drop its cache."""
    with suppress(OSError):
        os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))


def _unfinished_prefix(path: Path) -> str:
    return f".{path.name[:40]}."


def _temporary_for(path: Path) -> Path:
    return path.with_name(f"{_unfinished_prefix(path)}{secrets.token_hex(6)}.tmp")


def remove_unfinished(path: Path) -> None:
    """Remove the temporary files of killed writers of `path`. No process may be writing it now."""
    for temporary in path.parent.glob(f"{glob.escape(_unfinished_prefix(path))}*.tmp"):
        temporary.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. When the block ends, that file is synced and replaces `path`."""
    temporary = _temporary_for(path)
    try:
        yield temporary
        sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def read_json(path: Path, schema: type[T]) -> T | None:
    """Decode a JSON file, or return None if it is missing. A damaged one raises `msgspec.MsgspecError`."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=schema)
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_json_or_none(path: Path, schema: type[T]) -> T | None:
    """Decode a JSON file, or return None if it is missing, unreadable or damaged."""
    with suppress(OSError, msgspec.MsgspecError):
        return read_json(path, schema)
    return None


def unused_path(path: Path, contents: bytes | None = None) -> Path:
    """The first of `path`, `name-2.suffix` and so on that is free or already has these `contents`."""

    def is_usable(candidate: Path) -> bool:
        if contents is not None and candidate.is_file() and candidate.stat().st_size == len(contents):
            return candidate.read_bytes() == contents
        return not os.path.lexists(candidate)

    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(filter(is_usable, itertools.chain([path], numbered)))


def link_synced(source: Path, path: Path) -> None:
    """As `link_or_copy`, for a `source` that is on the disk already, so that a link to it needs no sync."""
    with suppress(FileNotFoundError):
        if os.path.samestat(source.stat(), path.lstat()):
            return
    temporary = _temporary_for(path)
    try:
        temporary.hardlink_to(source)
        temporary.replace(path)
    except OSError:
        link_or_copy(source, path)
    finally:
        temporary.unlink(missing_ok=True)


def link_or_copy(source: Path, path: Path) -> None:
    """Replace `path` atomically with a hard link to `source`, or with a copy where links fail."""
    with replacing(path) as temporary:
        try:
            temporary.hardlink_to(source)
        except OSError:
            shutil.copyfile(source, temporary)
