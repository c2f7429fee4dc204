"""Opening and reading files that other programs wrote, which may be missing, damaged or still growing."""

import errno
import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from rlboard.app.readers.values import clean_text
from rlboard.text import decode_text, encoding_of

T = TypeVar("T")

_PEEK_BYTES = 256 << 10
UTF8 = "utf_8"
_TRANSIENT_ERRORS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def is_transient(error: Exception) -> bool:
    """Whether the error may go away though the file does not change, as on a network disk."""
    return isinstance(error, OSError) and error.errno in _TRANSIENT_ERRORS


def open_regular(path: Path) -> BinaryIO:
    """Open a file to read, and raise `OSError` unless it is a regular file.

    A plain `open` of a named pipe would wait for a writer for ever.
    """
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(0, "not a regular file", str(path))
    return os.fdopen(descriptor, "rb", buffering=0)


def initial_encoding(start: bytes) -> str:
    """Guess the encoding from a file's first bytes.

    They may end inside a character, so they never rule out UTF-8.
    """
    found = encoding_of(start[: min(len(start), 32) // 4 * 4])
    return found if found and found.startswith("utf") else UTF8


def peek_text(path: Path, size: int = _PEEK_BYTES) -> str:
    """Return the start of a text file, or "" if it cannot be read. A transient error is raised."""
    try:
        with open_regular(path) as file:
            data = file.read(size)
    except OSError as error:
        if is_transient(error):
            raise
        return ""
    return data.decode(initial_encoding(data), "replace").lstrip("\ufeff")


def read_text(path: Path, limit: int) -> str:
    """Read a whole text file. Raises `ValueError` if it is over `limit` bytes or is not text."""
    with open_regular(path) as file:
        if path.stat().st_size > limit:
            raise ValueError(f"it is larger than {limit >> 10:,} kB")
        data = file.read()
    if data.startswith(b"\x80"):
        raise ValueError("it is a pickle, and those are never loaded")
    return decode_text(data)


def read_end(path: Path, size: int) -> bytes:
    """Read the last `size` bytes of a file, or all of a shorter one."""
    with open_regular(path) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        return file.read(size)


def try_read(folder: Path, name: str, read: Callable[[Path], T], warnings: list[str]) -> T | None:
    """Call `read` on a file, and return None if the file is missing or bad.

    A bad file also adds to `warnings`. A transient error is raised, so that the caller tries again.
    """
    try:
        return read(folder / name)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        if is_transient(error):
            raise
        warnings.append(clean_text(f"{name} could not be read: {getattr(error, 'strerror', error)}")[:300])
        return None
