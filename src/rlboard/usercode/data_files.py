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


def stamp_of(path: str | Path) -> Stamp:
    """It changes whenever the file does."""
    try:
        facts = os.stat(path)
    except OSError:
        return None
    return facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns


@lru_cache(maxsize=4096)
def _digest(path: Path, stamp: Stamp) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_digest(path: Path) -> str | None:
    """The file's SHA-256, or None if it is no file that can be read."""
    with suppress(OSError, ValueError):
        if path.is_file():
            return _digest(path, stamp_of(path))
    return None


def changed_data(code: Code) -> list[str]:
    return [path for path, digest in code.data_files.items() if file_digest(Path(path)) != digest]


def check_data(code: Code) -> None:
    if changed := changed_data(code):
        raise RlboardError(
            f"{changed[0]} has changed or gone since the run was submitted, which makes it another task; "
            "put the file back and resume the run, or resume it with the current code"
        )


@dataclass
class OpenedFiles:
    read: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)


_watching: list[OpenedFiles] = []


def _note_open(event: str, arguments: tuple[Any, ...]) -> None:
    if _watching and event == "open" and not isinstance(arguments[0], int):
        path, _, flags = arguments
        files = _watching[-1].written if flags & (os.O_WRONLY | os.O_RDWR) else _watching[-1].read
        files.add(Path(os.path.abspath(os.fsdecode(path))))


@cache
def _add_hook() -> None:
    """Once, since an audit hook cannot be removed."""
    sys.addaudithook(_note_open)


@contextmanager
def watching_files() -> Iterator[OpenedFiles]:
    """Notes the files that Python opens inside the block."""
    _add_hook()
    _watching.append(OpenedFiles())
    try:
        yield _watching[-1]
    finally:
        _watching.pop()


def files_named(text: str, folders: list[Path], opened: OpenedFiles) -> list[Path]:
    """The data files that an argument names, by an absolute path or by one from any of `folders`.

    Of a folder, they are the files that the environment read as it was made.
    """
    for folder in folders if text else ():
        path = Path(os.path.abspath(folder / os.path.expanduser(text)))
        if os.path.isfile(path):
            return [] if path in opened.written else [path]
        if os.path.isdir(path):
            inside = (each for each in opened.read - opened.written if each.is_relative_to(path))
            return sorted(each for each in inside if each.is_file() and each.suffix not in (".py", ".pyc"))
    return []
