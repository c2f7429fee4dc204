"""Finding all the records in a block of an event file, and checking their checksums, with NumPy."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.formats.tensorboard.event_records import (
    CHECKSUM_OFFSET,
    FOOTER_BYTES,
    FRAME_BYTES,
    HEADER_BYTES,
    frame_size,
    intact_payload,
)

Offsets = NDArray[np.intp]

_ALL_ONES = 0xFFFFFFFF
_FRESH_START = np.void(bytes(8) + bytes.fromhex("54641f64"))
"""Bytes as long as a header that take a CRC's register from zero to all ones, where every CRC begins."""


def at_each_byte(data: bytes | bytearray, kind: str) -> NDArray[Any]:
    """Return a view whose item `n` is the value of that type which starts at byte `n`."""
    return np.ndarray(max(0, len(data) - np.dtype(kind).itemsize + 1), kind, data, strides=(1,))


def _record_end(data: bytes, start: int) -> int | None:
    """Return the end of the record at `start`, or None if it is incomplete or its header is damaged."""
    header = data[start : start + HEADER_BYTES]
    size = frame_size(header) if len(header) == HEADER_BYTES else 0
    return start + size if 0 < size <= len(data) - start else None


def iter_records(data: bytes) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each whole record, up to the first damaged header."""
    start = 0
    while end := _record_end(data, start):
        yield start, end
        start = end


@cache
def _header_checksums() -> NDArray[np.uint32]:
    """Return the checksum of each length that fits in two bytes.

    CRCs are linear, so those of the two bytes can be combined.
    """
    low, high = (
        np.array(
            [google_crc32c.value((byte << shift).to_bytes(8, "little")) for byte in range(256)], np.uint32
        )
        for shift in (0, 8)
    )
    crcs = (high[:, None] ^ low ^ low[0]).ravel()
    return np.asarray((crcs >> 15 | crcs << 17) + np.uint32(CHECKSUM_OFFSET))


def _likely_records(data: bytes) -> tuple[Offsets, Offsets]:
    """Return the bounds of all that looks like a record of 1 to 65,535 bytes, even inside another."""
    zero = np.frombuffer(data, np.uint8) == 0
    two_zeros = zero[:-1] & zero[1:]
    # A length has eight bytes, of which the last six are zero here.
    count = max(0, len(data) - FRAME_BYTES)
    first, *others = (two_zeros[at : at + count] for at in (0, 2, 4, 6))
    # In place, since fresh memory costs more than the arithmetic.
    found = np.logical_not(first, out=zero[:count])
    for zeros in others:
        found &= zeros
    starts = np.flatnonzero(found)
    lengths = at_each_byte(data, "<u2")[starts].astype(np.intp)
    ends = starts + lengths + FRAME_BYTES
    likely = (at_each_byte(data, "<u4")[starts + 8] == _header_checksums()[lengths]) & (ends <= len(data))
    return starts[likely], ends[likely]


def record_bounds(data: bytes) -> Offsets:
    """Return zero, and then the end of each record that `iter_records` would yield.

    This goes from record to record too, but skips in one move over any stretch of likely records in which
    each ends where the next starts.
    """
    starts, ends = _likely_records(data)
    stretch_ends = [*(np.flatnonzero(ends[:-1] != starts[1:]) + 1).tolist(), len(starts)]
    at, bounds = 0, [np.zeros(1, np.intp)]
    while end := _record_end(data, at):
        first = int(starts.searchsorted(at))
        if first < len(starts) and starts[first] == at:
            bounds.append(ends[first : stretch_ends[bisect_left(stretch_ends, first + 1)]])
        else:
            bounds.append(np.array([end]))
        at = int(bounds[-1][-1])
    return np.concatenate(bounds)


def _all_are_intact(data: bytes, bounds: Offsets) -> bool:
    """Checks every record with one CRC, which is as unlikely to miss damage as each record's own.

    A CRC's register becomes zero when it is fed its own content, which after an intact payload is the
    inverse of that payload's CRC. So a copy gets that in place of each footer, and a fresh start in place of
    each header. The register is then zero at the end, unless some record has left a remainder in it.
    """
    copy = bytearray(memoryview(data)[: bounds[-1]])
    words, footers = at_each_byte(copy, "<u4"), bounds[1:] - FOOTER_BYTES
    rotated = words[footers] - np.uint32(CHECKSUM_OFFSET)
    words[footers] = ~(rotated << 15 | rotated >> 17)
    at_each_byte(copy, f"V{HEADER_BYTES}")[bounds[:-1]] = _FRESH_START
    # The library takes and gives the register's inverse.
    return bool(google_crc32c.extend(_ALL_ONES, bytes(copy)) == _ALL_ONES)


def intact_records(data: bytes, bounds: Offsets) -> NDArray[np.bool_]:
    """Return, for each record, whether its payload has the right checksum."""
    if _all_are_intact(data, bounds):
        return np.ones(len(bounds) - 1, np.bool_)
    return np.array(
        [intact_payload(data, start, end) is not None for start, end in pairwise(bounds.tolist())]
    )
