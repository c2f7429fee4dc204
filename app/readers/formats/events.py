"""The scalars of TensorBoard event files, without TensorFlow."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rlboard.app.readers.formats.event_records import Damaged, next_events, scalar
from rlboard.app.readers.formats.table import MAX_KEYS, MAX_STEP, TOO_MANY_KEYS
from rlboard.app.readers.formats.tail import Position, Tail, follow
from rlboard.app.readers.protocol import Batch, Keys, Series

_SESSION_START = 1
_OPENING_EVENTS = 50


class _Restart(Exception):
    """A file has changed, or an earlier file has added to a tag that a later one went on with."""


def opening_texts(path: Path) -> tuple[float | None, dict[str, str]]:
    """When the file was begun, and the text summaries among its first events."""
    started, texts = None, {}
    with follow(path, Position()) as tail, suppress(Damaged):
        for _, event in islice(next_events(tail), _OPENING_EVENTS):
            for value in event.summary.value if event else ():
                if value.tensor.strings:
                    texts[value.tag.decode(errors="replace")] = value.tensor.strings[0].decode(
                        errors="replace"
                    )
            started = started or (event and event.wall_time)
    return started or None, texts


@lru_cache(maxsize=4096)
def _key(tag: bytes) -> str:
    return tag.decode(errors="replace").removeprefix("ray/tune/")


class _Scalars:
    """Each tag has steps of its own, since writers count some in episodes and others in updates."""

    def __init__(self, cursor: dict[str, Any]) -> None:
        self.positions: dict[str, Any] = dict(cursor.get("positions", {}))
        self.latest: dict[str, Any] = dict(cursor.get("latest", {}))
        """Each tag's last step, and the place of the file that it came from."""
        self.notes: list[str] = []
        self._points: dict[str, list[tuple[int, float, float]]] = {}
        self._batch = Batch({})

    def _rewind(self, tag: str, step: int) -> None:
        points, rewinds = self._points.get(tag, []), self._batch.rewinds
        while points and points[-1][0] >= step:
            points.pop()
        rewinds[tag] = min(step, rewinds.get(tag, step))

    def _add(self, event: Any, place: int) -> None:
        step = event.step
        if event.HasField("session_log") and event.session_log.status == _SESSION_START and step > 0:
            for tag in [tag for tag, (last, _) in self.latest.items() if last >= step]:
                self._rewind(tag, step)
                self.latest[tag] = step - 1, place
        # A slice is a list, which is much quicker to go through than protobuf's own sequence.
        for value in event.summary.value[:]:
            if (number := scalar(value)) is None:
                continue
            tag = _key(value.tag)
            if tag not in self.latest and len(self.latest) >= MAX_KEYS:
                self.notes[:1] = [f"the event files have {TOO_MANY_KEYS}"]
                continue
            last, last_place = self.latest.get(tag, (step, place))
            if last_place > place:
                raise _Restart
            # Within one file a step may repeat, as for episodes that end together.
            if step < last or (step == last and last_place < place):
                self._rewind(tag, step)
            self.latest[tag] = step, place
            self._points.setdefault(tag, []).append(
                (step, event.wall_time, number if math.isfinite(number) else math.nan)
            )

    def read(self, name: str, place: int, tail: Tail) -> Iterator[Batch]:
        while True:
            before = tail.offset
            for offset, event in next_events(tail):
                if event is None or abs(event.step) > MAX_STEP:
                    self._batch.warnings.append(
                        f"{name}: the record at byte {offset:,} is damaged, and was skipped"
                    )
                else:
                    self._add(event, place)
            if tail.offset == before:
                return
            self.positions[name] = tail.position()
            yield self.take()

    def take(self) -> Batch:
        batch, self._batch = self._batch, Batch({})
        for tag, points in self._points.items():
            if points:
                step, time, value = zip(*points, strict=True)
                batch.series[tag] = Series(np.array(step, np.int64), np.array(time), np.array(value))
        self._points = {}
        batch.cursor = {"positions": dict(self.positions), "latest": dict(self.latest)}
        batch.step_key, batch.notes = "step", list(self.notes)
        return batch


def _read(paths: Sequence[Path], cursor: dict[str, Any]) -> Iterator[Batch]:
    scalars = _Scalars(cursor)
    for place, path in enumerate(paths):
        try:
            with follow(path, Position(*scalars.positions.get(path.name, ()))) as tail:
                if tail.restarted:
                    raise _Restart
                yield from scalars.read(path.name, place, tail)
        except Damaged:
            scalars.notes.append(f"{path.name} is damaged at byte {tail.offset:,}, and the rest was skipped")
        except OSError as error:
            scalars.notes.append(f"{path.name} could not be read: {error.strerror}")
    yield scalars.take()


def read_events(paths: Sequence[Path], cursor: dict[str, Any], keys: Keys) -> Iterator[Batch]:
    try:
        yield from _read(paths, cursor)
    except _Restart:
        yield Batch({}, restart=True)
        yield from _read(paths, {})
