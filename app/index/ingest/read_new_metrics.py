"""Reading the new lines of `metrics.jsonl`, or of any other log, into the point store.

`SourceState.read` notices that a file has changed, has its format's parser go on from where it stopped, and
appends the new points. The parsers are in `app/readers/formats`.
"""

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
from rlboard.app.readers.protocol import FILE, Chunk, Facts, LogSource, NewPoints, ReadRequest, Series
from rlboard.app.readers.values import clean_text
from rlboard.errors import summarise
from rlboard.naming.conventions import Unit
from rlboard.naming.names import Meaning, meaning_of, simple, unit_of
from rlboard.usercode.data_files import Stamp, stamp_of

log = logging.getLogger("rlboard")

MOST_WARNINGS = 20
RETRY_SECONDS = 1.0
"""A file that could not be read is tried again at once, then after this long, and then ever later."""
_MOST_COLUMNS_NAMED = 30
_OF_EVAL_CALLBACK = ("eval/mean_reward", "eval/mean_ep_length", "eval/success_rate")
_MOST_EVAL_CALLBACKS = 8


def stamps_of(folder: str, names: Iterable[str]) -> list[Stamp]:
    return [stamp_of(f"{folder}/{name}") for name in names]


class SeriesChanges(msgspec.Struct):
    """What one reading of a folder changed in the point store."""

    newest: dict[int, Series] = {}
    """The last points of each series that grew, by its id."""
    unused: list[int] = []
    """The ids of replaced series. Requests may still be reading them, so the index drops them afterwards."""


class RunSeries(msgspec.Struct, omit_defaults=True, gc=False):
    """The series that one source holds for one run."""

    labels: dict[str, str] = {}
    launch: int = 1
    ids: dict[str, int] = {}
    """The id of each key's series in the point store."""
    last_steps: dict[str, int] = {}
    candidates: dict[str, bool] = {}
    """The keys that may stand for a canonical metric, and whether each has had a finite value."""
    most_points: int = 0
    """The length of its longest series."""
    facts: Facts | None = None


class SourceState(msgspec.Struct, omit_defaults=True, gc=False):
    """How far one log source has been read, and what it held.

    A source is a file, or a set of files that are read as one, such as SB3's monitor files.
    """

    source: LogSource
    stamps: list[Stamp] = []
    cursor: Any = {}
    """Where the parser stopped."""
    runs: dict[str, RunSeries] = {}
    is_copy: bool = False
    """Whether it repeats another source, and so is not read."""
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
        """The labels that the name of its file gives each run in it."""
        return {FILE: clean_text(self.source.run)} if self.source.run else {}

    def stored_series(self) -> list[int]:
        return [series_id for run in self.runs.values() for series_id in run.ids.values()]

    def step_key_of(self, key: str | None) -> str | None:
        return self.other_step_keys.get((key or "").removeprefix(self.source.prefix), self.step_key)

    def unit_of(self, key: str | None) -> Unit:
        step_key = self.step_key_of(key)
        return (self.unit if step_key == self.step_key else None) or unit_of(step_key or "")

    def meaning(self, key: str) -> Meaning | None:
        """The canonical metric that one of its keys may stand for."""
        name = key.removeprefix(self.source.prefix) if self.source.held_out else key
        canonical = next((canonical for canonical, alias in self.aliases.items() if alias == name), None)
        if canonical:
            meaning: Meaning | None = Meaning(canonical, (-1,))
        else:
            meaning = meaning_of(name, self.unit_of(key) == "episodes")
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
            advice = f"name one of {', '.join(sorted(self.columns))} with --step-key, or on the Folders page"
            return [f"{name}: no key is known to be the step; {advice}"]
        more = [f"{name}: {self.more_skipped:,} more problems are not listed"] if self.more_skipped else []
        limit = [f"{name} has {TOO_MANY_KEYS}"] if self.too_many_keys else []
        return [*self.skipped, *more, *self.notes, *limit]

    def has_new_data(self, folder: str) -> bool:
        """Whether a file has changed, or a failed read is due to be tried again."""
        is_due = self.failures and time.time() >= self.retry_at
        return bool(is_due) or stamps_of(folder, self.source.files) != self.stamps

    def read(self, request: ReadRequest, points: PointStore, changes: SeriesChanges) -> None:
        """Parse what has been added to the files, and append it to the point store."""
        folder = str(request.folder)
        stamps, failure = stamps_of(folder, self.source.files), None
        if stamps == self.stamps and not self.failures:
            return
        if self.failures:
            self.notes = self.notes[1:]
        chunks = FORMATS[self.source.format](request, self.cursor)
        while True:
            try:
                chunk = next(chunks, None)
            except Exception as error:
                failure = error
                break
            if chunk is None:
                break
            self._apply_chunk(chunk, points, changes)
        self.stamps = stamps
        self.failures = self.failures + 1 if isinstance(failure, OSError) else 0
        if isinstance(failure, OSError):
            self.retry_at = time.time() + min(RETRY_SECONDS * (2 ** min(self.failures - 1, 8) - 1), 60)
            name = os.path.relpath(failure.filename, folder) if failure.filename else self.source.files[0]
            self.notes = [clean_text(f"{name} could not be read: {failure.strerror or failure}"), *self.notes]
        elif failure:
            # Whatever one file does to a parser, the other runs must still show.
            log.error("%s could not be read", request.paths[0], exc_info=failure)
            self._apply_chunk(Chunk({}, restart=True), points, changes)
            self.notes = [clean_text(f"{self.source.files[0]} could not be read: {summarise(failure)}")]

    def _apply_chunk(self, chunk: Chunk, points: PointStore, changes: SeriesChanges) -> None:
        """Store one chunk's points and warnings.

        If the parser has started again, earlier ones are dropped.
        """
        if chunk.restart:
            changes.unused += self.stored_series()
            self.runs, self.skipped, self.more_skipped, self.columns = {}, [], 0, []
            self.too_many_keys, self.step_key = False, None
        self.cursor, self.step_key = chunk.cursor, chunk.step_key or self.step_key
        self.aliases = dict(self.source.aliases) | chunk.aliases
        self.other_step_keys, self.unit = chunk.other_step_keys, chunk.unit
        self.facts = chunk.facts
        for curves in chunk.runs:
            self._add_curves(curves, points, changes)
        columns = [] if self.step_key else self.columns + chunk.columns
        self.columns = list(dict.fromkeys(columns))[:_MOST_COLUMNS_NAMED]
        room = MOST_WARNINGS - len(self.skipped)
        self.skipped = self.skipped + [clean_text(warning) for warning in chunk.warnings[:room]]
        self.more_skipped += len(chunk.warnings[room:])
        self.notes = [clean_text(note) for note in chunk.notes]

    def _add_curves(self, curves: NewPoints, points: PointStore, changes: SeriesChanges) -> None:
        """Append one run's new points, after cutting its series back to any step that it resumed from."""
        labels, source = self.labels | curves.labels, self.source
        name = msgspec.json.encode([labels, curves.launch], order="sorted").decode()
        run = self.runs.get(name) or self.runs.setdefault(name, RunSeries(labels, curves.launch))
        run.facts = curves.facts or run.facts
        rewinds = {} if curves.rewind_all is None else dict.fromkeys(run.ids, curves.rewind_all)
        for key, step in curves.rewinds.items():
            key = source.prefix + key + source.suffix
            rewinds[key] = min(step, rewinds.get(key, step))
        cuts = {key: step for key, step in rewinds.items() if run.last_steps.get(key, step - 1) >= step}
        before_cuts = points.read([run.ids[key] for key in cuts])
        for (key, step), earlier in zip(cuts.items(), before_cuts, strict=True):
            changes.unused.append(run.ids.pop(key))
            del run.last_steps[key]
            run.candidates.pop(key, None)
            self._append(run, key, earlier.between(None, step - 1), points)
        for written, series in curves.series.items():
            if written.startswith(source.ignore):
                continue
            for key, new in _split_by_callback(source.prefix + written + source.suffix, series, run):
                if (series_id := self._append(run, key, new, points)) is not None:
                    changes.newest[series_id] = new

    def _append(self, run: RunSeries, key: str, new: Series, points: PointStore) -> int | None:
        """Append points to a key's series, which is made if need be. Returns its id, if it took any."""
        if not len(new.step):
            return None
        if key not in run.ids:
            if len(run.ids) >= MAX_KEYS:
                self.too_many_keys = True
                return None
            run.ids[key] = points.create()
            if self.meaning(key):
                run.candidates[key] = False
        points.append(run.ids[key], new)
        run.most_points = max(run.most_points, points.count(run.ids[key]))
        highest = int(new.step.max())
        run.last_steps[key] = max(highest, run.last_steps.get(key, highest))
        if run.candidates.get(key) is False:
            run.candidates[key] = bool(np.isfinite(new.value).any())
        return run.ids[key]


def _split_by_callback(key: str, series: Series, run: RunSeries) -> list[tuple[str, Series]]:
    """Tell apart SB3's `EvalCallback`s that log one key at one step. The second's becomes `eval_2/...`."""
    if key not in _OF_EVAL_CALLBACK:
        return [(key, series)]
    keys = [key, *(key.replace("eval/", f"eval_{nth}/") for nth in range(2, _MOST_EVAL_CALLBACKS + 1))]
    last_step = run.last_steps.get(key)
    points_at_step = 0 if last_step is None else list(map(run.last_steps.get, keys)).count(last_step)
    callbacks = []
    for step in series.step.tolist():
        points_at_step = points_at_step + 1 if step == last_step else 1
        last_step = step
        callbacks.append(min(points_at_step, len(keys)) - 1)
    return [(keys[nth], series.select(np.equal(callbacks, nth))) for nth in sorted(set(callbacks))]
