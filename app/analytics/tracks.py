"""One source of a run, such as a file or a set of monitor files, followed into the point store."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rlboard.app.analytics.points import PointStore
from rlboard.app.readers.aliases import ALIASED_KEYS, candidates
from rlboard.app.readers.formats import FORMATS
from rlboard.app.readers.formats.table import MAX_KEYS, TOO_MANY_KEYS
from rlboard.app.readers.plain import clean_text
from rlboard.app.readers.protocol import Batch, Keys, Series, Source
from rlboard.errors import summarise

log = logging.getLogger("rlboard")

MOST_WARNINGS = 20
_MOST_COLUMNS_NAMED = 30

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


class Growth(msgspec.Struct):
    """What one reading added."""

    newest: dict[int, Series] = {}
    """The last points of each series that grew, by its number."""
    replaced: bool = False


class Track(msgspec.Struct, omit_defaults=True, gc=False):
    source: Source
    stamps: list[Stamp] = []
    cursor: dict[str, Any] = {}
    series: dict[str, int] = {}
    """Each key's number in the point store."""
    last_steps: dict[str, int] = {}
    step_key: str | None = None
    columns: list[str] = []
    """The keys that it has, for as long as none is known to be the step."""
    aliases: dict[str, str] = {}
    by_lower_case: dict[str, str] = {}
    """Those of its keys that may stand for a canonical one."""
    with_numbers: set[str] = set()
    skipped: list[str] = []
    more_skipped: int = 0
    notes: list[str] = []
    too_many_keys: bool = False
    seeds: set[float] = set()
    """Up to two of the values in a column named seed."""

    def candidates(self, canonical: str) -> list[str]:
        own = [key for key in [self.aliases.get(canonical)] if key and key in self.series]
        return own + list(candidates(canonical, self.by_lower_case, self.step_key))

    def warnings(self) -> list[str]:
        name = clean_text(self.source.files[0])
        if self.step_key is None and self.columns:
            advice = f"name one of {', '.join(self.columns)} with --step-key, or on the run's page"
            return [f"{name}: no key is known to be the step; {advice}"]
        more = [f"{name}: {self.more_skipped:,} more problems are not listed"] if self.more_skipped else []
        limit = [f"{name} has {TOO_MANY_KEYS}"] if self.too_many_keys else []
        mixed = (
            [f"{name} mixes several seeds into one curve; give each a folder"] if len(self.seeds) > 1 else []
        )
        return [*self.skipped, *more, *self.notes, *limit, *mixed]

    def read(self, folder: str, keys: Keys, points: PointStore, growth: Growth) -> None:
        stamps = stamps_of(folder, self.source.files)
        if stamps == self.stamps:
            return
        batches = FORMATS[self.source.format](
            [Path(folder, name) for name in self.source.files], self.cursor, keys
        )
        while True:
            try:
                batch = next(batches, None)
            except Exception as error:
                # Whatever one file does to a parser, the other runs must still show.
                if not isinstance(error, OSError):
                    log.exception("%s could not be read", os.path.join(folder, self.source.files[0]))
                cause = error.strerror if isinstance(error, OSError) else summarise(error)
                self.notes = [clean_text(f"{self.source.files[0]} could not be read: {cause}")]
                break
            if batch is None:
                break
            self._apply(batch, points, growth)
        self.stamps = stamps

    def _apply(self, batch: Batch, points: PointStore, growth: Growth) -> None:
        prefix, ignore, self.aliases = self.source.prefix, self.source.ignore, batch.aliases
        if batch.restart:
            growth.replaced, self.seeds = growth.replaced or bool(self.series), set()
            self._cut(dict.fromkeys(self.series), points)
            self.skipped, self.more_skipped, self.columns, self.too_many_keys = [], 0, [], False
        rewinds = (
            dict.fromkeys(self.series, batch.rewind_to) if batch.rewind_to is not None else batch.rewinds
        )
        if cuts := {key: step for key, step in rewinds.items() if self.last_steps.get(key, step - 1) >= step}:
            growth.replaced = True
            self._cut(dict(cuts), points)
        for key, new in batch.series.items():
            if not key.startswith(ignore) and (number := self._append(prefix + key, new, points)) is not None:
                growth.newest[number] = new
        self.cursor, self.step_key = batch.cursor, batch.step_key
        self.columns = (
            [] if batch.step_key else list(dict.fromkeys(self.columns + batch.columns))[:_MOST_COLUMNS_NAMED]
        )
        room = MOST_WARNINGS - len(self.skipped)
        self.skipped = self.skipped + [clean_text(warning) for warning in batch.warnings[:room]]
        self.more_skipped += len(batch.warnings[room:])
        self.notes = [clean_text(note) for note in batch.notes]

    def _cut(self, steps: dict[str, int | None], points: PointStore) -> None:
        """Takes back each key's points from that step on, or all of them."""
        partly = {key: step for key, step in steps.items() if step is not None}
        earlier = points.read([self.series[key] for key in partly])
        for key in steps:
            points.drop([self.series.pop(key)])
            del self.last_steps[key]
            self.with_numbers.discard(key)
            self.by_lower_case.pop(key.lower(), None)
        for (key, step), series in zip(partly.items(), earlier, strict=True):
            self._append(key, series.between(None, step - 1), points)

    def _append(self, key: str, new: Series, points: PointStore) -> int | None:
        if not len(new.step):
            return None
        if key not in self.series:
            if len(self.series) >= MAX_KEYS:
                self.too_many_keys = True
                return None
            self.series[key] = points.create()
        points.append(self.series[key], new)
        if key.lower() == "seed" and len(self.seeds) < 2:
            self.seeds.update(np.unique(new.value)[:2].tolist())
        self.last_steps[key] = int(new.step[-1])
        if key not in self.with_numbers and (key.lower() in ALIASED_KEYS or key in self.aliases.values()):
            self.by_lower_case.setdefault(key.lower(), key)
            if np.isfinite(new.value).any():
                self.with_numbers.add(key)
        return self.series[key]
