"""Following a text file that grows, and noticing when it is no longer the same file."""

import codecs
import os
import stat
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 16 << 20
_FINGERPRINT_BYTES = 512


class Position(NamedTuple):
    offset: int = 0
    line: int = 1
    inode: int = 0
    modified: int = 0
    size: int = 0
    fingerprint: int = 0
    skipping: bool = False
    """Inside a line that is too long."""


class Block(NamedTuple):
    lines: bytes
    first_line: int
    line_count: int
    end: Position
    restart: bool = False
    too_long: bool = False


def open_regular(path: Path) -> BinaryIO:
    """Opening a named pipe in the usual way would wait for a writer for ever."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(0, "not a regular file", str(path))
    return os.fdopen(descriptor, "rb", buffering=0)


def _count_newlines(data: bytes) -> int:
    # Several times faster than `bytes.count`.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _fingerprint(descriptor: int, offset: int) -> int:
    """Of the start and the end of what has been read, which catches a file rewritten in place."""
    size = min(offset, _FINGERPRINT_BYTES)
    return zlib.crc32(os.pread(descriptor, size, 0) + os.pread(descriptor, size, offset - size))


def _continues(descriptor: int, facts: os.stat_result, position: Position) -> bool:
    return (
        facts.st_ino == position.inode
        and facts.st_size >= position.offset
        and (facts.st_size != position.size or facts.st_mtime_ns == position.modified)
        and _fingerprint(descriptor, position.offset) == position.fingerprint
    )


def new_lines(path: Path, position: Position, is_whole: Callable[[bytes], bool]) -> Iterator[Block]:
    """Blocks of the whole lines after `position`.

    A last line with no newline is still being written, unless `is_whole` accepts it.
    """
    with open_regular(path) as file:
        descriptor = file.fileno()
        facts = os.fstat(descriptor)
        if position.offset and not _continues(descriptor, facts, position):
            position = Position()
            yield Block(b"", 1, 0, position, restart=True)
        offset, line, skipping = position.offset, position.line, position.skipping
        while offset < facts.st_size:
            left = facts.st_size - offset
            data = os.pread(descriptor, min(left, BLOCK_BYTES), offset)
            if b"\n" not in data and len(data) < left:
                data = os.pread(descriptor, min(left, MAX_LINE_BYTES + 1), offset)
            end = data.rfind(b"\n") + 1
            too_long = not skipping and not end and len(data) > MAX_LINE_BYTES
            if skipping or too_long:
                end = data.find(b"\n") + 1 or len(data)
                skipping = not data.endswith(b"\n", 0, end)
                lines, newlines = b"", int(not skipping)
            else:
                if len(data) == left and end < left and is_whole(data[end:].removeprefix(codecs.BOM_UTF8)):
                    end = left
                lines = data[:end] if offset else data[:end].removeprefix(codecs.BOM_UTF8)
                newlines = _count_newlines(lines)
            if not end:
                return
            offset += end
            identity = facts.st_ino, facts.st_mtime_ns, facts.st_size, _fingerprint(descriptor, offset)
            count = newlines + (bool(lines) and not lines.endswith(b"\n"))
            yield Block(
                lines, line, count, Position(offset, line + newlines, *identity, skipping), False, too_long
            )
            line += newlines
