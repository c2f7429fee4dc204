"""What the index knows of one run folder, and how that is brought up to date."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rlboard.app.analytics.points import PointStore
from rlboard.app.analytics.runs import Run, Weights, group_id
from rlboard.app.analytics.scores import RANKED_METRICS, SCORES, Summary, summarise_run
from rlboard.app.readers import READERS
from rlboard.app.readers.aliases import ALIASED_KEYS, choose_aliases
from rlboard.app.readers.plain import clean_text
from rlboard.app.readers.protocol import Batch, Description, Series

SCORED_KEYS = (*RANKED_METRICS, "test_return")
MOST_WARNINGS = 20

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


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    path: str
    reader: str
    description: Description
    description_stamps: list[Stamp] = []
    data_stamps: list[Stamp] = []
    cursor: dict[str, Any] = {}
    series: dict[str, int] = {}
    """Each key's number in the point store."""
    step: int = 0
    summary: Summary = Summary(scores=dict.fromkeys(SCORES))
    warnings: list[str] = []
    warnings_left_out: int = 0
    read_error: str | None = None
    step_key: str | None = None
    aliases: dict[str, str] = {}
    with_numbers: set[str] = set()
    """Those of the keys with aliases that have held a finite value."""

    def numbers(self) -> dict[str, int]:
        """`series`, with the canonical names added."""
        return self.series | {canonical: self.series[key] for canonical, key in self.aliases.items()}

    def number(self, key: str) -> int | None:
        return self.series.get(self.aliases.get(key, key))

    def data_bytes(self) -> int:
        return sum(stamp[1] for stamp in stamps_of(self.path, READERS[self.reader].data_files) if stamp)

    def can_be_stored(self) -> bool:
        """A path that is not valid Unicode cannot be encoded."""
        return self.path == clean_text(self.path)

    def has_new_data(self) -> bool:
        return stamps_of(self.path, READERS[self.reader].data_files) != self.data_stamps

    def has_new_description(self) -> bool:
        return stamps_of(self.path, READERS[self.reader].described_by) != self.description_stamps

    def describe(self) -> bool:
        """Whether the description changed."""
        reader, before = READERS[self.reader], self.description
        self.description_stamps = stamps_of(self.path, reader.described_by)
        self.description = reader.describe(Path(self.path))
        return self.description != before

    def read(self, points: PointStore) -> Batch | None:
        """Takes in what is new. Returns the last batch, with `restart` set if any points were taken back."""
        reader = READERS[self.reader]
        stamps = stamps_of(self.path, reader.data_files)
        batches = reader.read(Path(self.path), self.cursor)
        last, replaced, rescore = None, False, False
        self.read_error = None
        while True:
            try:
                batch = next(batches, None)
            except OSError as error:
                self.read_error = (
                    f"{os.path.basename(error.filename or 'a file')} could not be read: {error.strerror}"
                )
                break
            if batch is None:
                break
            self._apply(batch, points)
            last = batch
            replaced |= batch.restart or batch.rewind_to is not None
            rescore |= any(self.aliases.get(key, key) in batch.series for key in SCORED_KEYS)
        if replaced or rescore:
            scored = {key: number for key in SCORED_KEYS if (number := self.number(key)) is not None}
            self.summary = summarise_run(dict(zip(scored, points.read(list(scored.values())), strict=True)))
        self.data_stamps = stamps
        if last:
            last.restart = replaced
            last.series |= {
                name: last.series[key] for name, key in self.aliases.items() if key in last.series
            }
        return last

    def _apply(self, batch: Batch, points: PointStore) -> None:
        if batch.restart or batch.rewind_to is not None:
            kept: dict[str, Series] = {}
            if batch.restart:
                self.warnings, self.warnings_left_out = [], 0
            elif batch.rewind_to is not None:
                earlier = zip(self.series, points.read(list(self.series.values())), strict=True)
                kept = {key: series.between(None, batch.rewind_to - 1) for key, series in earlier}
            points.drop(self.series.values())
            self.series, self.step, self.with_numbers = {}, 0, set()
            self._append(kept, points)
        self._append(batch.series, points)
        self.step_key = batch.step_key
        self.aliases = choose_aliases(self.series, self.with_numbers, self.step_key)
        room = MOST_WARNINGS - len(self.warnings)
        self.warnings = self.warnings + batch.warnings[:room]
        self.warnings_left_out += len(batch.warnings[room:])
        self.cursor = batch.cursor

    def _append(self, series: dict[str, Series], points: PointStore) -> None:
        for key, new in series.items():
            if len(new.step):
                if key not in self.series:
                    self.series[key] = points.create()
                points.append(self.series[key], new)
                self.step = max(self.step, int(new.step[-1]))
                if key in ALIASED_KEYS and key not in self.with_numbers and np.isfinite(new.value).any():
                    self.with_numbers.add(key)

    def to_run(self, run_id: str, annotation: dict[str, Any]) -> Run:
        about, best = self.description, self.description.best
        warnings = [*about.warnings, *self.warnings]
        if self.warnings_left_out:
            warnings.append(f"{self.warnings_left_out:,} more lines were skipped")
        if self.read_error:
            warnings.append(self.read_error)
        if self.summary.diverged:
            warnings.append("it diverged: its returns stopped being finite")
        elif self.summary.metric is None and about.state in ("finished", "unknown"):
            warnings.append("it logged no return, so it is not ranked" if self.series else "it has no rows")
        fields: dict[str, Any] = msgspec.structs.asdict(about) | {
            "id": run_id,
            "group": group_id(run_id, about),
            "step": self.step,
            "metric": self.summary.metric,
            "scores": self.summary.scores,
            "keys": sorted({*self.series, *self.aliases}),
            "aliases": self.aliases,
            "best": best and Weights(best.step, best.eval_return, best.validation_return, best.test_return),
            "path": clean_text(self.path),
            "warnings": warnings,
        }
        return Run(**fields | annotation)
