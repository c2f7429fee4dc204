"""Reading what is new in a growing file, and noticing when the file has been replaced."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import google_crc32c
import numpy as np

from rlboard.app.readers.files import UTF8, initial_encoding, open_regular
from rlboard.text import encoding_of

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 16 << 20
TOO_LONG = f"is longer than {MAX_LINE_BYTES >> 20} MB, and was skipped"
_FINGERPRINT_BYTES = 512


class Position(NamedTuple):
    """How far a file has been read, with enough about it to notice that it was replaced."""

    offset: int = 0
    inode: int = 0
    modified: int = 0
    size: int = 0
    fingerprint: int = 0
    """A checksum of the first and last bytes that were read."""
    checksum: int = 0
    """A checksum of all the bytes that were read."""
    line: int = 1
    skipping: bool = False
    """Whether the offset is inside a line that is too long."""
    encoding: str = ""


class Block(NamedTuple):
    """Some whole lines of a text file, and the position after them."""

    lines: bytes
    """The lines in UTF-8, each ending in a line feed."""
    first_line: int
    line_count: int
    end: Position
    restart: bool = False
    too_long: bool = False


class Tail:
    """An open file that is read from `position` on, or from its start if the part before has changed."""

    def __init__(self, descriptor: int, position: Position) -> None:
        self._descriptor, self._stat = descriptor, os.fstat(descriptor)
        size = min(position.offset, _FINGERPRINT_BYTES)
        self._first, self._last = (os.pread(descriptor, size, at) for at in (0, position.offset - size))
        self.offset, self._checksum, self._end = position.offset, position.checksum, self._stat.st_size
        self.restarted = bool(position.offset) and not self._starts_as_before(position)
        if self.restarted:
            self.rewind()

    def _starts_as_before(self, before: Position) -> bool:
        now = self.position()
        if now.size < before.offset or now.fingerprint != before.fingerprint:
            return False
        if now.inode == before.inode and (now.size != before.size or now.modified == before.modified):
            return True
        # The file was rewritten, as Ray and rsync do, and a checksum costs far less than parsing it again.
        checksum = 0
        for at in range(0, before.offset, BLOCK_BYTES):
            data = os.pread(self._descriptor, min(BLOCK_BYTES, before.offset - at), at)
            checksum = google_crc32c.extend(checksum, data)
        return checksum == before.checksum

    @property
    def left(self) -> int:
        return self._end - self.offset

    def stop_at(self, offset: int) -> None:
        self._end = min(self._end, offset)

    def rewind(self) -> None:
        self.offset, self._checksum, self._first, self._last = 0, 0, b"", b""

    def start(self) -> bytes:
        return os.pread(self._descriptor, 4096, 0)

    def peek(self, size: int) -> bytes:
        return os.pread(self._descriptor, max(0, min(size, self.left)), self.offset)

    def consume(self, data: bytes) -> None:
        """Move past bytes that `peek` returned."""
        self.offset += len(data)
        self._checksum = google_crc32c.extend(self._checksum, data)
        self._first += data[: _FINGERPRINT_BYTES - len(self._first)]
        self._last = (self._last + data[-_FINGERPRINT_BYTES:])[-_FINGERPRINT_BYTES:]

    def position(self) -> Position:
        status = self._stat
        fingerprint = google_crc32c.value(self._first + self._last)
        return Position(
            self.offset, status.st_ino, status.st_mtime_ns, status.st_size, fingerprint, self._checksum
        )


@contextmanager
def follow(path: Path, position: Position) -> Iterator[Tail]:
    """Open a file at a position."""
    with open_regular(path) as file:
        yield Tail(file.fileno(), position)


class _TextFormat:
    """A text file's encoding and newline character."""

    def __init__(self, start: bytes, encoding: str) -> None:
        self.encoding = encoding
        text = start.decode(encoding, "ignore")
        self._newline = "\r" if "\n" not in text and "\r" in text.rstrip("\r") else "\n"
        mark = self._newline.encode(encoding)
        self._unit = np.dtype(f"u{len(mark)}")
        self._mark = np.frombuffer(mark, self._unit)[0]

    def whole_units(self, data: bytes) -> bytes:
        return data[: len(data) - len(data) % self._unit.itemsize]

    def line_ends(self, data: bytes) -> list[int]:
        """Return the offsets after the first and the last newline, and the number of newlines.

        Empty if none.
        """
        is_mark = np.frombuffer(data, self._unit) == self._mark
        if self._unit.itemsize == 1:
            mark, count = self._newline.encode(), int(np.count_nonzero(is_mark))
            return [data.find(mark) + 1, data.rfind(mark) + 1, count] if count else []
        found = np.flatnonzero(is_mark)
        return [*((found[[0, -1]] + 1) * self._unit.itemsize).tolist(), len(found)] if len(found) else []

    def better_encoding(self, lines: bytes) -> str:
        """Return the encoding that these lines show. ASCII fits several, so the first guess may be wrong."""
        if self.encoding == UTF8 and not lines.isascii():
            try:
                lines.decode()
            except UnicodeDecodeError as error:
                around = lines[max(0, error.start - 200) : error.end + 200]
                return "cp1252" if encoding_of(around) == "cp1252" else UTF8
        return self.encoding

    def convert(self, data: bytes, at_start: bool) -> bytes:
        if self.encoding == UTF8 and self._newline == "\n" and data.isascii():
            return data
        text = data.decode(self.encoding, "replace")
        if at_start:
            text = text.removeprefix("\ufeff")
        return text.replace(self._newline, "\n").encode()


def _blocks(
    tail: Tail, text: _TextFormat, position: Position, is_whole: Callable[[bytes], bool]
) -> Iterator[Block]:
    line, skipping = position.line, position.skipping
    while data := text.whole_units(tail.peek(BLOCK_BYTES)):
        if not (ends := text.line_ends(data)) and len(data) < tail.left:
            data = text.whole_units(tail.peek(MAX_LINE_BYTES + 4))
            ends = text.line_ends(data)
        first_end, end, newlines = ends or (0, 0, 0)
        too_long = not skipping and not ends and len(data) > MAX_LINE_BYTES
        if skipping or too_long:
            # Drop the data up to the end of the overlong line.
            lines, end = b"", first_end or len(data)
            newlines, skipping = int(bool(ends)), not ends
        else:
            if end < len(data) == tail.left and is_whole(text.convert(data[end:], not tail.offset + end)):
                end = len(data)
            if (encoding := text.better_encoding(data[:end])) != text.encoding:
                tail.rewind()
                position = Position(encoding=encoding)
                yield Block(b"", 1, 0, position, restart=True)
                yield from _blocks(tail, _TextFormat(tail.start(), encoding), position, is_whole)
                return
            lines = text.convert(data[:end], not tail.offset)
        if not end:
            return
        tail.consume(data[:end])
        count = newlines + (not lines.endswith(b"\n")) if lines else 0
        after = tail.position()._replace(line=line + newlines, skipping=skipping, encoding=text.encoding)
        yield Block(lines, line, count, after, too_long=too_long)
        line += newlines


def new_lines(path: Path, position: Position, is_whole: Callable[[bytes], bool]) -> Iterator[Block]:
    """Yield the whole lines after `position`, in blocks.

    A last line with no newline is taken to be unfinished, unless `is_whole` accepts it.
    """
    with follow(path, position) as tail:
        start = tail.start()
        encoding = position.encoding if position.encoding == "cp1252" else initial_encoding(start)
        if tail.restarted or position.encoding not in ("", encoding):
            tail.rewind()
            position, encoding = Position(), initial_encoding(start)
            yield Block(b"", 1, 0, position, restart=True)
        yield from _blocks(tail, _TextFormat(start, encoding), position, is_whole)
