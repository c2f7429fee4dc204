"""Replacing a file so that readers see the old one or the new one, and never a part."""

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

_FEW_WRITES, _WRITERS = 4, 16


def sync(path: Path) -> None:
    """Puts a file on the disk, or for a folder, the names in it."""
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
    """For writes that each wait for the disk, which serves many together in little more time than one."""
    if len(items) <= _FEW_WRITES:
        for item in items:
            write(item)
        return
    # Its import fails in a thread that outlives the main one, as one that calls `start_run` may.
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_WRITERS) as writers:
        list(writers.map(write, items))


def refresh_folder(folder: Path) -> None:
    """Opening a folder makes an NFS client ask the server what is in it now, and not trust its cache."""
    with suppress(OSError):
        os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))


def _unfinished_prefix(path: Path) -> str:
    return f".{path.name[:40]}."


def remove_unfinished(path: Path) -> None:
    """Removes what a process left that was killed while it replaced `path`. Nobody may be doing so now."""
    for aside in path.parent.glob(f"{glob.escape(_unfinished_prefix(path))}*.tmp"):
        aside.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path beside `path`. What the block leaves there is synced and takes its place."""
    aside = path.with_name(f"{_unfinished_prefix(path)}{secrets.token_hex(6)}.tmp")
    try:
        yield aside
        sync(aside)
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as aside:
        aside.write_bytes(data)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def unused_path(path: Path, contents: bytes | None = None) -> Path:
    """`path`, or else `name-2.suffix` and so on: the first that is free or already has these `contents`."""

    def is_usable(candidate: Path) -> bool:
        if contents is not None and candidate.is_file() and candidate.stat().st_size == len(contents):
            return candidate.read_bytes() == contents
        return not os.path.lexists(candidate)

    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(filter(is_usable, itertools.chain([path], numbered)))


def link_or_copy(source: Path, path: Path) -> None:
    with replacing(path) as aside:
        try:
            aside.hardlink_to(source)
        except OSError:
            shutil.copyfile(source, aside)
