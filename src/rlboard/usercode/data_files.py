"""The data files that an environment's registration names. They may be large, so they are not copied."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from rlboard.errors import RlboardError
from rlboard.usercode.record import Code

OUTPUT_ARGUMENT = re.compile(
    r"(.*_)?(log|logs|out|output|save|results?|cache|tmp|video|record)_?(dir|folder|path|file|filename|csv|to)",
    re.IGNORECASE,
)
"""The names of arguments that say where an environment writes, which is no part of the task."""

Stamp = tuple[int, int, int, int] | None
"""A file's inode, size and times, or None if it is missing."""


def stamp_of(path: str | Path) -> Stamp:
    """A cheap signature of a file, which changes whenever the file does."""
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@lru_cache(maxsize=4096)
def _cached_digest(path: Path, stamp: Stamp) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_digest(path: Path) -> str | None:
    """The file's SHA-256, or None if it is not a readable file."""
    with suppress(OSError, ValueError):
        if path.is_file():
            return _cached_digest(path, stamp_of(path))
    return None


def changed_data(code: Code) -> list[str]:
    """The paths of a run's data files that have changed or gone since it was submitted."""
    return [path for path, digest in code.data_files.items() if file_digest(Path(path)) != digest]


def check_data(code: Code) -> None:
    """Raise if one of a run's data files has changed or gone."""
    if changed := changed_data(code):
        raise RlboardError(
            f"{changed[0]} has changed or gone since the run was submitted, which makes it another task; "
            "put the file back and resume the run, or resume it with the current code"
        )


@dataclass
class Activity:
    """The files that were opened, and the modules that were first imported, while an environment was made."""

    read: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)
    imported: set[str] = field(default_factory=set)


_watching: list[Activity] = []
# Cached, so that the hook is added only once: an audit hook cannot be removed.
_add_audit_hook = cache(sys.addaudithook)


def _note_open(event: str, arguments: tuple[Any, ...]) -> None:
    if _watching and event == "open" and not isinstance(arguments[0], int):
        path, _, flags = arguments
        files = _watching[-1].written if flags & (os.O_WRONLY | os.O_RDWR) else _watching[-1].read
        files.add(Path(os.path.abspath(os.fsdecode(path))))


@contextmanager
def watching() -> Iterator[Activity]:
    """Record the files that Python opens, and the modules that it imports, inside the block."""
    _add_audit_hook(_note_open)
    before = set(sys.modules)
    _watching.append(Activity())
    try:
        yield _watching[-1]
    finally:
        _watching.pop().imported = sys.modules.keys() - before


def files_named(text: str, folders: list[Path], activity: Activity) -> list[Path]:
    """The data files that an argument names, by an absolute path or by one from any of `folders`.

    If it names a folder, they are the files in it that the environment read while it was made.
    """
    if not text:
        return []
    for folder in folders:
        path = Path(os.path.abspath(folder / os.path.expanduser(text)))
        if os.path.isfile(path):
            return [] if path in activity.written else [path]
        if os.path.isdir(path):
            inside = (file for file in activity.read - activity.written if file.is_relative_to(path))
            return sorted(file for file in inside if file.is_file() and file.suffix not in (".py", ".pyc"))
    return []
