"""Following a file that grows, and noticing when it is no longer the same file."""

import codecs
import os
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 16 << 20
_FINGERPRINT_BYTES = 512
_PEEK_BYTES = 256 << 10
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class Position(NamedTuple):
    offset: int = 0
    inode: int = 0
    modified: int = 0
    size: int = 0
    fingerprint: int = 0
    line: int = 1
    skipping: bool = False
    """Inside a line that is too long."""


class Block(NamedTuple):
    lines: bytes
    """In UTF-8, or whichever 8-bit encoding the file has, with a line feed at each line's end."""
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


class Tail:
    """An open file from `position` on, or from its start if it was cut, replaced or rewritten."""

    def __init__(self, descriptor: int, position: Position) -> None:
        self._descriptor, self._facts = descriptor, os.fstat(descriptor)
        size = min(position.offset, _FINGERPRINT_BYTES)
        # The first and last bytes that were read. They catch a file that is rewritten in place.
        self._first, self._last = (os.pread(descriptor, size, at) for at in (0, position.offset - size))
        self.offset = position.offset
        now = self.position()
        self.restarted = bool(position.offset) and not (
            (now.inode, now.fingerprint) == (position.inode, position.fingerprint)
            and now.size >= position.offset
            and (now.size != position.size or now.modified == position.modified)
        )
        if self.restarted:
            self.offset, self._first, self._last = 0, b"", b""

    @property
    def left(self) -> int:
        return self._facts.st_size - self.offset

    def start(self) -> bytes:
        return os.pread(self._descriptor, 4096, 0)

    def peek(self, size: int) -> bytes:
        return os.pread(self._descriptor, max(0, min(size, self.left)), self.offset)

    def consume(self, data: bytes) -> None:
        self.offset += len(data)
        self._first += data[: _FINGERPRINT_BYTES - len(self._first)]
        self._last = (self._last + data[-_FINGERPRINT_BYTES:])[-_FINGERPRINT_BYTES:]

    def position(self, line: int = 1, skipping: bool = False) -> Position:
        facts, fingerprint = self._facts, zlib.crc32(self._first + self._last)
        return Position(
            self.offset, facts.st_ino, facts.st_mtime_ns, facts.st_size, fingerprint, line, skipping
        )


@contextmanager
def follow(path: Path, position: Position) -> Iterator[Tail]:
    with open_regular(path) as file:
        yield Tail(file.fileno(), position)


def _encoding(start: bytes) -> str:
    by_bom = next((name for bom, name in _BOMS.items() if start.startswith(bom)), None)
    no_bom: dict[tuple[bool, ...], str] = {(False, True) * 2: "utf-16-le", (True, False) * 2: "utf-16-be"}
    return by_bom or no_bom.get(tuple(byte == 0 for byte in start[:4]), "utf-8")


def peek_text(path: Path, size: int = _PEEK_BYTES) -> str:
    """The start of a text file, or nothing if it cannot be read."""
    try:
        with open_regular(path) as file:
            data = file.read(size)
    except OSError:
        return ""
    return data.decode(_encoding(data), "replace").lstrip("\ufeff")


class _Text:
    """How a file spells its characters and ends its lines."""

    def __init__(self, start: bytes) -> None:
        self._encoding = _encoding(start)
        text = start.decode(self._encoding, "ignore")
        self._newline = "\r" if "\n" not in text and "\r" in text.rstrip("\r") else "\n"
        mark = self._newline.encode(self._encoding)
        self._unit = np.dtype(f"u{len(mark)}")
        self._mark = np.frombuffer(mark, self._unit)[0]

    def whole_units(self, data: bytes) -> bytes:
        return data[: len(data) - len(data) % self._unit.itemsize]

    def line_ends(self, data: bytes) -> list[int]:
        """After the first newline and after the last, with the number of newlines; or nothing."""
        is_mark = np.frombuffer(data, self._unit) == self._mark
        if self._unit.itemsize == 1:
            mark, count = self._newline.encode(), int(np.count_nonzero(is_mark))
            return [data.find(mark) + 1, data.rfind(mark) + 1, count] if count else []
        found = np.flatnonzero(is_mark)
        return [*((found[[0, -1]] + 1) * self._unit.itemsize).tolist(), len(found)] if len(found) else []

    def convert(self, data: bytes, at_start: bool) -> bytes:
        if self._encoding != "utf-8":
            data = data.decode(self._encoding, "replace").encode()
        data = data.removeprefix(codecs.BOM_UTF8) if at_start else data
        return data.replace(b"\r", b"\n") if self._newline == "\r" else data


def new_lines(path: Path, position: Position, is_whole: Callable[[bytes], bool]) -> Iterator[Block]:
    """Blocks of the whole lines after `position`.

    A last line with no newline is still being written, unless `is_whole` accepts it.
    """
    with follow(path, position) as tail:
        if tail.restarted:
            position = Position()
            yield Block(b"", 1, 0, position, restart=True)
        text, line, skipping = _Text(tail.start()), position.line, position.skipping
        while data := text.whole_units(tail.peek(BLOCK_BYTES)):
            if not (ends := text.line_ends(data)) and len(data) < tail.left:
                ends = text.line_ends(data := text.whole_units(tail.peek(MAX_LINE_BYTES + 4)))
            first_end, end, newlines = ends or (0, 0, 0)
            too_long = not skipping and not ends and len(data) > MAX_LINE_BYTES
            if skipping or too_long:
                lines, end, newlines, skipping = b"", first_end or len(data), int(bool(ends)), not ends
            else:
                if end < len(data) == tail.left and is_whole(text.convert(data[end:], not tail.offset + end)):
                    end = len(data)
                lines = text.convert(data[:end], not tail.offset)
            if not end:
                return
            tail.consume(data[:end])
            count = newlines + (not lines.endswith(b"\n")) if lines else 0
            yield Block(lines, line, count, tail.position(line + newlines, skipping), too_long=too_long)
            line += newlines
