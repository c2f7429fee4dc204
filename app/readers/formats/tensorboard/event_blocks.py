"""Decoding one block of a TensorBoard event file into scalars, texts and hyperparameters."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.formats.limits import MAX_STEP
from rlboard.app.readers.formats.tail import BLOCK_BYTES, Tail
from rlboard.app.readers.formats.tensorboard import event_records
from rlboard.app.readers.formats.tensorboard.event_frames import (
    Offsets,
    intact_records,
    iter_records,
    record_bounds,
)
from rlboard.app.readers.formats.tensorboard.event_layouts import find_similar, read_heads
from rlboard.app.readers.protocol import Series

_FEW_BYTES = 8 << 10
"""A block smaller than this is quicker to decode a record at a time."""
_BYTES_AFTER_PURGE = 64 << 10
"""The bytes after a purge that are decoded a record at a time.

Whatever was decoded beyond a purge is wasted. This limit keeps the time linear for a file full of purges.
"""


class EventBlock(NamedTuple):
    """The contents of some consecutive records."""

    scalars: dict[str, Series]
    """The points of each tag in the file's order, so steps may fall. A value that is not finite is NaN."""
    first_time: float | None
    """The time of the first intact event of any kind."""
    last_time: float | None
    purge_step: int | None
    """The step at which the writer resumed, before it wrote any of these scalars."""
    texts: dict[str, str]
    """The first string of each tag's latest text summary."""
    hparams: dict[str, str | float | bool]
    damaged: list[int]
    """Offsets in the file of records that were skipped."""


class _Points(NamedTuple):
    """Some of one tag's points, in order."""

    place: Offsets
    """A sort key for each point: its record's offset in the block, plus its index within that record."""
    step: NDArray[np.int64]
    time: NDArray[np.float64]
    value: NDArray[Any]


def _event(data: bytes, start: int, end: int) -> Any:
    """Parse one record, or return None if it is damaged."""
    payload = event_records.intact_payload(data, start, end)
    event = None if payload is None else event_records.parse("Event", payload)
    return None if event is None or abs(event.step) > MAX_STEP else event


def _series(parts: list[_Points]) -> Series:
    place, step, time, value = parts[0]
    if len(parts) > 1:
        place, step, time, value = (np.concatenate(column) for column in zip(*parts, strict=True))
        order = np.argsort(place, kind="stable")
        step, time, value = step[order], time[order], value[order]
    value[~np.isfinite(value)] = np.nan
    return Series(step, time, value)


class _Decoder:
    """Gathers one block, whose first record starts at the first byte of `data`."""

    def __init__(self, data: bytes, offset: int) -> None:
        self._data, self._offset = data, offset
        self.end = 0
        """The end of the block's last record."""
        self._parts: dict[str, list[_Points]] = defaultdict(list)
        self._times: dict[int, float] = {}
        """Event times by record offset. The first and last intact events are among them."""
        self._purge_step: int | None = None
        self._texts: dict[str, str] = {}
        self._hparams: dict[str, str | float | bool] = {}
        self._damaged: list[int] = []

    def decode_one_by_one(self, records: Iterable[tuple[int, int]]) -> bool:
        """Decode records with protobuf. Returns False if it stopped before a purge, which ends the block."""
        points: dict[bytes, list[tuple[int, int, float, float]]] = defaultdict(list)
        took_all = True
        for start, end in records:
            self.end = end
            if (event := _event(self._data, start, self.end)) is None:
                self._damaged.append(self._offset + start)
                continue
            if event_records.is_purge(event):
                if start:
                    self.end, took_all = start, False
                    break
                self._purge_step = event.step
            self._times[start] = time = event.wall_time
            # A slice is a list, which is much quicker to go through than protobuf's own sequence.
            for place, value in enumerate(event.summary.value[:], start):
                if (number := event_records.scalar(value)) is not None:
                    points[value.tag].append((place, event.step, time, number))
                elif (string := event_records.text(value)) is not None:
                    self._texts[value.tag.decode(errors="replace")] = string
                else:
                    self._hparams |= event_records.hparams(value)
        for tag, rows in points.items():
            self._parts[tag.decode(errors="replace")].append(_Points(*map(np.array, zip(*rows, strict=True))))
        return took_all

    def decode_in_bulk(self) -> None:
        """Decode the common records with NumPy, and the rest with protobuf."""
        data = self._data
        bounds = record_bounds(data)
        starts, ends, heads = bounds[:-1], bounds[1:], read_heads(data, bounds)
        found = list(find_similar(data, heads, intact_records(data, bounds)))
        unusual = np.ones(len(starts), np.bool_)
        for similar in found:
            unusual[similar.records] = False
        if self.decode_one_by_one(zip(starts[unusual].tolist(), ends[unusual].tolist(), strict=True)):
            self.end = int(bounds[-1])
        count = starts.searchsorted(self.end)
        for records, values in found:
            if not len(records := records[: records.searchsorted(count)]):
                continue
            for record in (records[0], records[-1]):
                self._times[int(starts[record])] = float(heads.time[record])
            for place, (tag, numbers) in enumerate(values):
                # Widening a signalling NaN would warn.
                with np.errstate(invalid="ignore"):
                    value = numbers[: len(records)].astype(np.float64)
                points = _Points(starts[records] + place, heads.step[records], heads.time[records], value)
                self._parts[tag.decode(errors="replace")].append(points)

    def block(self) -> EventBlock:
        parts, times = self._parts, self._times
        tags = sorted(parts, key=lambda tag: min(part.place[0] for part in parts[tag]))
        return EventBlock(
            scalars={tag: _series(parts[tag]) for tag in tags},
            first_time=times[min(times)] if times else None,
            last_time=times[max(times)] if times else None,
            purge_step=self._purge_step,
            texts=self._texts,
            hparams=self._hparams,
            damaged=self._damaged,
        )


def _starts_with_purge(data: bytes, size: int) -> bool:
    event = _event(data, 0, size)
    return event is not None and event_records.is_purge(event)


def next_block(tail: Tail) -> EventBlock | None:
    """Consume about a block of whole records. Returns None if no whole record is left.

    Raises `Damaged` if the first record's length is wrong.
    """
    data = tail.peek(_BYTES_AFTER_PURGE)
    if len(data) < event_records.HEADER_BYTES:
        return None
    if not (size := event_records.frame_size(data[: event_records.HEADER_BYTES])):
        raise event_records.Damaged
    if len(data) < size <= tail.left:
        data = tail.peek(size)
    if len(data) < size:
        return None
    in_bulk = len(data) >= _FEW_BYTES and size < len(data) and not _starts_with_purge(data, size)
    if in_bulk:
        data = tail.peek(BLOCK_BYTES)
    decoder = _Decoder(data, tail.offset)
    if in_bulk:
        decoder.decode_in_bulk()
    else:
        decoder.decode_one_by_one(iter_records(data))
    # The file may have been cut between the two looks at it.
    if not decoder.end:
        return None
    tail.consume(data[: decoder.end])
    return decoder.block()
