"""Decoding together the events that differ only in their time, their step and their numbers.

An event has a head, which is its time and step, and a body. A writer repeats a few bodies, with other
numbers in the same places. Protobuf decodes one of each kind, and NumPy takes the numbers from the rest.
Any event that does not plainly fit is left to protobuf.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.formats.limits import MAX_STEP
from rlboard.app.readers.formats.tensorboard.event_frames import Offsets, at_each_byte
from rlboard.app.readers.formats.tensorboard.event_records import (
    FOOTER_BYTES,
    HEADER_BYTES,
    NUMBER_TYPES,
    SCALAR_PLUGINS,
    parse,
    scalar,
)

# With fewer events than these of one length, or of one kind, protobuf is quicker.
_MIN_OF_A_LENGTH = 16
_MIN_OF_A_KIND = 8
_MAX_BODY = 0xFFFF
_MAX_CACHED_BODY = 256
_TRIES_FOR_A_LENGTH = 4

# A field starts with a key, which is its number times eight plus its wire type.
_VARINT, _EIGHT_BYTES, _SIZED, _FOUR_BYTES = 0, 1, 2, 5
_WALL_TIME, _STEP, _SUMMARY = 1 << 3 | _EIGHT_BYTES, 2 << 3 | _VARINT, 5 << 3 | _SIZED
_VALUE = 1 << 3 | _SIZED
_SIMPLE_VALUE, _TENSOR = 2 << 3 | _FOUR_BYTES, 8 << 3 | _SIZED
# A value's tag, node name and metadata; a tensor's type, shape and version; its content, floats and doubles.
_ABOUT_VALUE = {1 << 3 | _SIZED, 7 << 3 | _SIZED, 9 << 3 | _SIZED}
_ABOUT_TENSOR = {1 << 3 | _VARINT, 2 << 3 | _SIZED, 3 << 3 | _VARINT}
_TENSOR_NUMBERS = {4 << 3 | _SIZED, 5 << 3 | _SIZED, 6 << 3 | _SIZED}


class SimilarEvents(NamedTuple):
    """Events that have the same tags."""

    records: Offsets
    """Their indices among the block's records, in order."""
    values: list[tuple[bytes, NDArray[Any]]]
    """Each tag in turn, with its number in each event."""


class Heads(NamedTuple):
    """The time and step of each record, and where the rest of its event is."""

    time: NDArray[np.float64]
    step: NDArray[np.int64]
    body_start: Offsets
    body_length: Offsets
    """Zero for a record with an unusual head, whose other fields are then meaningless."""


class _Slot(NamedTuple):
    """Where a body has a number."""

    start: int
    kind: np.dtype[Any]


class _Layout(NamedTuple):
    tags: list[bytes]
    slots: list[_Slot]


class _Unusual(Exception):
    """A body holds something other than scalars of a fixed size."""


def _varint(body: bytes, at: int) -> tuple[int, int]:
    """Return the value and the end of the varint at an offset."""
    value = shift = 0
    while body[at] & 0x80:
        value |= (body[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | body[at] << shift, at + 1


def _fields(body: bytes, start: int, end: int, allowed: set[int]) -> Iterator[tuple[int, int, int]]:
    """Yield the key, start and end of each field of a message that protobuf has accepted."""
    while start < end:
        key, start = body[start], start + 1
        if key not in allowed:
            raise _Unusual
        if key & 7 == _SIZED:
            size, start = _varint(body, start)
        else:
            size = 4 if key & 7 == _FOUR_BYTES else _varint(body, start)[1] - start
        yield key, start, start + size
        start += size


def _numbers_of_value(body: bytes, value_start: int, value_end: int) -> Iterator[tuple[int, int]]:
    for key, start, end in _fields(body, value_start, value_end, _ABOUT_VALUE | {_SIMPLE_VALUE, _TENSOR}):
        if key == _SIMPLE_VALUE:
            yield start, end
        elif key == _TENSOR:
            inner = _fields(body, start, end, _ABOUT_TENSOR | _TENSOR_NUMBERS)
            yield from ((first, last) for part, first, last in inner if part in _TENSOR_NUMBERS)


def _slot(value: Any, numbers: list[tuple[int, int]]) -> _Slot:
    """Locate a value's scalar. Raises `_Unusual` unless exactly one field could hold it."""
    is_scalar = scalar(value) is not None and value.metadata.plugin_data.plugin_name in SCALAR_PLUGINS
    if len(numbers) != 1 or not is_scalar:
        raise _Unusual
    [(start, end)] = numbers
    kind = np.dtype("<f" if value.HasField("simple_value") else NUMBER_TYPES[value.tensor.dtype][0])
    if kind.itemsize != end - start:
        raise _Unusual
    return _Slot(start, kind)


def _find_layout(body: bytes) -> _Layout | None:
    if (event := parse("Event", body)) is None:
        return None
    values = event.summary.value[:]
    try:
        numbers = [
            list(_numbers_of_value(body, start, end))
            for _, summary_start, summary_end in _fields(body, 0, len(body), {_SUMMARY})
            for _, start, end in _fields(body, summary_start, summary_end, {_VALUE})
        ]
        slots = [_slot(value, spans) for value, spans in zip(values, numbers, strict=True)]
    except _Unusual:
        return None
    return _Layout([value.tag for value in values], slots)


_cached_layout = lru_cache(maxsize=4096)(_find_layout)


def _layout(body: bytes) -> _Layout | None:
    return _cached_layout(body) if len(body) <= _MAX_CACHED_BODY else _find_layout(body)


def _short_varints(words: NDArray[np.uint64]) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Decode the value and size of the varint at the start of each word.

    One over eight bytes gets size zero.
    """
    last_bytes = ~words & 0x8080808080808080
    own_bits = last_bytes ^ (last_bytes - 1)
    # Close the gaps between the groups of seven bits: in pairs, then in fours, then all eight.
    value = words & own_bits
    value = value & 0x007F007F007F007F | (value & 0x7F007F007F007F00) >> 1
    value = value & 0x00003FFF00003FFF | (value & 0x3FFF00003FFF0000) >> 2
    value = value & 0x000000000FFFFFFF | (value & 0x0FFFFFFF00000000) >> 4
    return value.view(np.int64), (np.bitwise_count(own_bits) >> 3) * (last_bytes != 0)


def read_heads(data: bytes, bounds: Offsets) -> Heads:
    """Decode each record's time and step.

    Writers put them first, in that order, and omit either if it is zero.
    """
    # The last record may be shorter than a head.
    padded = data + bytes(32)
    octets, at = np.frombuffer(padded, np.uint8), bounds[:-1] + HEADER_BYTES
    has_time = octets[at] == _WALL_TIME
    time = np.where(has_time, at_each_byte(padded, "<f8")[at + 1], 0.0)
    at += 9 * has_time
    has_step = octets[at] == _STEP
    step, step_size = _short_varints(at_each_byte(padded, "<u8")[at + 1])
    step *= has_step
    at += (1 + step_size) * has_step
    length = bounds[1:] - FOOTER_BYTES - at
    usual = (length > 0) & (length <= _MAX_BODY) & (step <= MAX_STEP) & (~has_step | (step_size > 0))
    return Heads(time, step, at, length * usual)


def _equal_slices(changes: NDArray[np.bool_], fewest: int) -> Iterator[slice]:
    """Yield the stretches of at least `fewest` equal items. `changes` marks where neighbours differ."""
    edges = [0, *(np.flatnonzero(changes) + 1).tolist(), len(changes) + 1]
    return (slice(start, end) for start, end in pairwise(edges) if end - start >= fewest)


@cache
def _hash_factors() -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**64, size=_MAX_BODY // 4 + 1, dtype=np.uint64)


def _same_but_for_numbers(
    data: bytes, starts: Offsets, length: int, slots: list[_Slot]
) -> Iterator[tuple[bytes, Offsets]]:
    """Yield each common body, with zeros in its slots, and the indices of the `starts` that have it."""
    # Whole words may take in some of the record's footer.
    width = (length + 3) // 4 * 4
    mask = bytearray(b"\xff" * length).ljust(width, b"\0")
    for start, kind in slots:
        mask[start : start + kind.itemsize] = bytes(kind.itemsize)
    rows = at_each_byte(data, f"V{width}")[starts].view(np.uint32).reshape(len(starts), -1)
    rows &= np.frombuffer(mask, np.uint32)
    first = rows[0].tobytes()
    if rows.tobytes() == first * len(rows):
        yield first[:length], np.arange(len(rows))
        return
    # A hash brings equal rows together, but the rows themselves are compared.
    hashes = rows @ _hash_factors()[: width // 4] >> 32
    order = (np.sort(hashes << 32 | np.arange(len(starts), dtype=np.uint64)) & 0xFFFFFFFF).astype(np.intp)
    in_order = rows.view(f"S{width}").ravel()[order]
    for stretch in _equal_slices(in_order[1:] != in_order[:-1], _MIN_OF_A_KIND):
        yield rows[order[stretch.start]].tobytes()[:length], order[stretch]


def _similar_of_one_length(
    data: bytes, heads: Heads, records: Offsets, length: int
) -> Iterator[SimilarEvents]:
    """Group the events whose bodies have one length.

    Each attempt takes the slots of one body, and finds every kind of body that has the same slots.
    """
    tried = []
    for attempt in range(_TRIES_FOR_A_LENGTH):
        if len(records) < _MIN_OF_A_LENGTH:
            return
        starts = heads.body_start[records]
        start = starts[len(records) * attempt // _TRIES_FOR_A_LENGTH]
        sample = _find_layout(data[start : start + length])
        if sample is None or sample.slots in tried:
            continue
        tried.append(sample.slots)
        left = np.ones(len(records), np.bool_)
        for body, same in _same_but_for_numbers(data, starts, length, sample.slots):
            layout = _layout(body)
            if layout and layout.slots == sample.slots:
                left[same] = False
                bodies = starts[same]
                numbers = (at_each_byte(data, kind.str)[bodies + start] for start, kind in layout.slots)
                yield SimilarEvents(records[same], list(zip(layout.tags, numbers, strict=True)))
        records = records[left]


def find_similar(data: bytes, heads: Heads, intact: NDArray[np.bool_]) -> Iterator[SimilarEvents]:
    """Group the intact records into sets of similar events. A record is in one set at most."""
    lengths = (heads.body_length * intact).astype(np.uint16)
    order = np.argsort(lengths, kind="stable")
    lengths = lengths[order]
    for stretch in _equal_slices(lengths[1:] != lengths[:-1], _MIN_OF_A_LENGTH):
        if length := int(lengths[stretch.start]):
            yield from _similar_of_one_length(data, heads, order[stretch], length)
