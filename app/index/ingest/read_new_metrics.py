"""One source of a folder, such as a file or a set of monitor files, followed into the point store."""

import logging
import os
import time
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from rlboard.app.index.storage.point_store import PointStore
from rlboard.app.readers.formats.limits import MAX_KEYS, TOO_MANY_KEYS
from rlboard.app.readers.formats.registry import FORMATS
from rlboard.app.readers.protocol import FILE, Chunk, Curves, Facts, LogSource, ReadRequest, Series
from rlboard.app.readers.values import clean_text
from rlboard.errors import summarise
from rlboard.naming.conventions import Unit
from rlboard.naming.names import Meaning, meaning_of, simple, unit_of

log = logging.getLogger("rlboard")

MOST_WARNINGS = 20
RETRY_SECONDS = 1.0
"""A file that could not be read is tried again at once, then after this long, and then ever later."""
_MOST_COLUMNS_NAMED = 30
_OF_EVAL_CALLBACK = ("eval/mean_reward", "eval/mean_ep_length", "eval/success_rate")
_MOST_EVAL_CALLBACKS = 8

Stamp = tuple[int, int, int] | None


def stamps_of(folder: str, names: Iterable[str]) -> list[Stamp]:
    found: list[Stamp] = []
    for name in names:
        try:
            facts = os.stat(f"{folder}/{name}")
            found.append((facts.st_ino, facts.st_size, facts.st_ctime_ns))
        except OSError:
            found.append(None)
    return found


class SeriesChanges(msgspec.Struct):
    """What one reading of a folder changed."""

    newest: dict[int, Series] = {}
    """The last points of each series that grew, by its number."""
    unused: list[int] = []
    """Series that were replaced. Requests may still be reading them, so the index drops them afterwards."""


class RunSeries(msgspec.Struct, omit_defaults=True, gc=False):
    """What one source holds of one run."""

    labels: dict[str, str] = {}
    launch: int = 1
    series: dict[str, int] = {}
    """Each key's number in the point store."""
    last_steps: dict[str, int] = {}
    candidates: dict[str, bool] = {}
    """The keys that may stand for a canonical one, and whether each has had a finite value."""
    most_points: int = 0
    """Of any one key."""
    facts: Facts | None = None


class SourceState(msgspec.Struct, omit_defaults=True, gc=False):
    source: LogSource
    stamps: list[Stamp] = []
    cursor: Any = {}
    shares: dict[str, RunSeries] = {}
    is_copy: bool = False
    """It is not read, since it repeats another source."""
    step_key: str | None = None
    other_step_keys: dict[str, str] = {}
    unit: Unit | None = None
    columns: list[str] = []
    """The keys that it has, for as long as none is known to be the step."""
    aliases: dict[str, str] = {}
    facts: Facts | None = None
    skipped: list[str] = []
    more_skipped: int = 0
    notes: list[str] = []
    too_many_keys: bool = False
    failures: int = 0
    retry_at: float = 0

    @property
    def labels(self) -> dict[str, str]:
        """Those that the name of its file gives each run in it."""
        return {FILE: clean_text(self.source.run)} if self.source.run else {}

    def stored_series(self) -> list[int]:
        return [number for share in self.shares.values() for number in share.series.values()]

    def step_key_of(self, key: str | None) -> str | None:
        return self.other_step_keys.get((key or "").removeprefix(self.source.prefix), self.step_key)

    def unit_of(self, key: str | None) -> Unit:
        step_key = self.step_key_of(key)
        return (self.unit if step_key == self.step_key else None) or unit_of(step_key or "")

    def meaning(self, key: str) -> Meaning | None:
        """The canonical metric that one of its keys may stand for."""
        name = key.removeprefix(self.source.prefix) if self.source.held_out else key
        canonical = next((canonical for canonical, alias in self.aliases.items() if alias == name), None)
        meaning = (
            Meaning(canonical, (-1,)) if canonical else meaning_of(name, self.unit_of(key) == "episodes")
        )
        if meaning is None:
            return None
        if self.source.held_out:
            if meaning.canonical == "episode_length":
                return None
            # What says by itself that it is an evaluation comes first.
            is_train = meaning.canonical == "train_return"
            return Meaning("eval_return", (3, *meaning.rank)) if is_train else meaning
        # MPN-RL counts in frames, and each of its rows is an evaluation.
        counts_frames = self.source.format == "jsonl" and simple(self.step_key or "") == "frame"
        if counts_frames and simple(key) == "reward":
            return meaning._replace(canonical="eval_return")
        return meaning

    def warnings(self) -> list[str]:
        name = clean_text(self.source.files[0])
        if self.step_key is None and self.columns:
            advice = f"name one of {', '.join(self.columns)} with --step-key, or on the Folders page"
            return [f"{name}: no key is known to be the step; {advice}"]
        more = [f"{name}: {self.more_skipped:,} more problems are not listed"] if self.more_skipped else []
        limit = [f"{name} has {TOO_MANY_KEYS}"] if self.too_many_keys else []
        return [*self.skipped, *more, *self.notes, *limit]

    def has_new_data(self, folder: str) -> bool:
        is_due = self.failures and time.time() >= self.retry_at
        return bool(is_due) or stamps_of(folder, self.source.files) != self.stamps

    def read(self, reading: ReadRequest, points: PointStore, growth: SeriesChanges) -> None:
        folder = str(reading.folder)
        stamps, failure = stamps_of(folder, self.source.files), None
        if stamps == self.stamps and not self.failures:
            return
        self.notes = self.notes[1:] if self.failures else self.notes
        batches = FORMATS[self.source.format](reading, self.cursor)
        while True:
            try:
                batch = next(batches, None)
            except Exception as error:
                failure = error
                break
            if batch is None:
                break
            self._apply(batch, points, growth)
        self.stamps, self.failures = stamps, self.failures + 1 if isinstance(failure, OSError) else 0
        if isinstance(failure, OSError):
            self.retry_at = time.time() + min(RETRY_SECONDS * (2 ** min(self.failures - 1, 8) - 1), 60)
            name = os.path.relpath(failure.filename, folder) if failure.filename else self.source.files[0]
            self.notes = [clean_text(f"{name} could not be read: {failure.strerror or failure}"), *self.notes]
        elif failure:
            # Whatever one file does to a parser, the other runs must still show.
            log.error("%s could not be read", reading.paths[0], exc_info=failure)
            self._apply(Chunk({}, restart=True), points, growth)
            self.notes = [clean_text(f"{self.source.files[0]} could not be read: {summarise(failure)}")]

    def _apply(self, batch: Chunk, points: PointStore, growth: SeriesChanges) -> None:
        if batch.restart:
            growth.unused += self.stored_series()
            self.shares, self.skipped, self.more_skipped, self.columns = {}, [], 0, []
            self.too_many_keys, self.step_key = False, None
        self.cursor, self.step_key = batch.cursor, batch.step_key or self.step_key
        self.aliases = dict(self.source.aliases) | batch.aliases
        self.other_step_keys, self.unit = batch.other_step_keys, batch.unit
        self.facts = batch.facts
        for curves in batch.runs:
            self._add(curves, points, growth)
        self.columns = (
            [] if self.step_key else list(dict.fromkeys(self.columns + batch.columns))[:_MOST_COLUMNS_NAMED]
        )
        room = MOST_WARNINGS - len(self.skipped)
        self.skipped = self.skipped + [clean_text(warning) for warning in batch.warnings[:room]]
        self.more_skipped += len(batch.warnings[room:])
        self.notes = [clean_text(note) for note in batch.notes]

    def _add(self, curves: Curves, points: PointStore, growth: SeriesChanges) -> None:
        labels, source = self.labels | curves.labels, self.source
        name = msgspec.json.encode([labels, curves.launch], order="sorted").decode()
        share = self.shares.get(name) or self.shares.setdefault(name, RunSeries(labels, curves.launch))
        share.facts = curves.facts or share.facts
        rewinds = {} if curves.rewind_all is None else dict.fromkeys(share.series, curves.rewind_all)
        for key, step in curves.rewinds.items():
            key = source.prefix + key + source.suffix
            rewinds[key] = min(step, rewinds.get(key, step))
        cuts = {key: step for key, step in rewinds.items() if share.last_steps.get(key, step - 1) >= step}
        for (key, step), earlier in zip(
            cuts.items(), points.read([share.series[key] for key in cuts]), strict=True
        ):
            growth.unused.append(share.series.pop(key))
            del share.last_steps[key]
            share.candidates.pop(key, None)
            self._append(share, key, earlier.between(None, step - 1), points)
        for written, series in curves.series.items():
            if written.startswith(source.ignore):
                continue
            for key, new in _by_callback(source.prefix + written + source.suffix, series, share):
                if (number := self._append(share, key, new, points)) is not None:
                    growth.newest[number] = new

    def _append(self, share: RunSeries, key: str, new: Series, points: PointStore) -> int | None:
        if not len(new.step):
            return None
        if key not in share.series:
            if len(share.series) >= MAX_KEYS:
                self.too_many_keys = True
                return None
            share.series[key] = points.create()
            if self.meaning(key):
                share.candidates[key] = False
        points.append(share.series[key], new)
        share.most_points = max(share.most_points, points.count(share.series[key]))
        highest = int(new.step.max())
        share.last_steps[key] = max(highest, share.last_steps.get(key, highest))
        if share.candidates.get(key) is False:
            share.candidates[key] = bool(np.isfinite(new.value).any())
        return share.series[key]


def _by_callback(key: str, series: Series, share: RunSeries) -> list[tuple[str, Series]]:
    """Two of SB3's `EvalCallback`s log one key at one step. The second's becomes `eval_2/...`, and so on."""
    if key not in _OF_EVAL_CALLBACK:
        return [(key, series)]
    keys = [key, *(key.replace("eval/", f"eval_{number}/") for number in range(2, _MOST_EVAL_CALLBACKS + 1))]
    last_step = share.last_steps.get(key)
    points_at_step = 0 if last_step is None else sum(share.last_steps.get(each) == last_step for each in keys)
    callbacks = []
    for step in series.step.tolist():
        points_at_step = points_at_step + 1 if step == last_step else 1
        last_step = step
        callbacks.append(min(points_at_step, len(keys)) - 1)
    return [(keys[number], series.select(np.equal(callbacks, number))) for number in sorted(set(callbacks))]
