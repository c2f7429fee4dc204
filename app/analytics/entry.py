"""What the index knows of one run folder, and how that is brought up to date."""

import logging
import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from rlboard.app.analytics.points import PointStore
from rlboard.app.analytics.scores import RETURNS, SCORED_KEYS, Summary, summarise_run, usable_returns
from rlboard.app.analytics.tracks import Growth, Stamp, Track, stamps_of
from rlboard.app.readers import READERS
from rlboard.app.readers.aliases import ALIASES
from rlboard.app.readers.plain import clean_text
from rlboard.app.readers.protocol import Description, Keys, Series, Survey
from rlboard.errors import summarise
from rlboard.queries import Scoring

log = logging.getLogger("rlboard")

_LEAST_SILENCE_SECONDS, _MOST_SILENCE_SECONDS = 60.0, 600.0
# Files that were all written within this time have been copied or exported, and are not being trained.
_ONE_GO_SECONDS = 2.0


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    path: str
    reader: str
    survey: Survey
    keys: Keys
    """The user's choice of step and return."""
    description: Description | None = None
    description_stamps: list[Stamp] | None = None
    tracks: list[Track] = []
    aliases: dict[str, str] = {}
    canonical: dict[str, int] = {}
    """The series that each canonical name stands for."""
    summary: Summary = Summary()
    index_error: str | None = None
    first_write: float | None = None
    last_write: float | None = None
    writing_until: float = 0.0
    """For a run with no state: the time until which it is taken to be training, unless it writes again."""

    def __post_init__(self) -> None:
        self.tracks = self.tracks or [Track(source) for source in self.survey.sources]

    def blank(self) -> "Entry":
        return Entry(self.path, self.reader, self.survey, self.keys)

    def carried_over(self, blank: "Entry", points: PointStore) -> "Entry":
        """This entry, for its folder as that now is. Sources that are as they were are not read again."""
        if (self.reader, self.survey, self.keys) == (blank.reader, blank.survey, blank.keys):
            return self
        same = {track.source: track for track in self.tracks if self.keys == blank.keys}
        blank.tracks = [same.get(track.source, track) for track in blank.tracks]
        points.drop(set(self.stored_series()) - set(blank.stored_series()))
        return blank

    def stored_series(self) -> list[int]:
        return [number for track in self.tracks for number in track.series.values()]

    def numbers(self) -> dict[str, int]:
        """Each key's series. Where two sources have a key, the preferred one's."""
        return {
            key: number for track in reversed(self.tracks) for key, number in track.series.items()
        } | self.canonical

    def number(self, key: str) -> int | None:
        found = (
            series[key]
            for series in (self.canonical, *(each.series for each in self.tracks))
            if key in series
        )
        return next(found, None)

    def data_bytes(self) -> int:
        files = [name for source in self.survey.sources if not source.copy_of for name in source.files]
        return sum(stamp[1] for stamp in stamps_of(self.path, files) if stamp)

    def can_be_stored(self) -> bool:
        """A name that is not valid Unicode cannot be encoded."""
        try:
            return bool(msgspec.msgpack.encode([self.path, self.survey]))
        except UnicodeEncodeError:
            return False

    def is_gone(self) -> bool:
        stamps = [stamp for track in self.tracks for stamp in track.stamps]
        return bool(stamps) and not any(stamps)

    def has_new_data(self) -> bool:
        return any(stamps_of(self.path, track.source.files) != track.stamps for track in self.tracks)

    def _description_stamps(self) -> list[Stamp]:
        return stamps_of(self.path, self.survey.config + self.survey.described_by)

    def has_new_description(self) -> bool:
        return self._description_stamps() != self.description_stamps

    @property
    def is_provisional(self) -> bool:
        return self.description is None or self.description.provisional

    def describe(self) -> bool:
        """Whether the description changed."""
        folder, before = Path(self.path), self.description
        self.description_stamps = self._description_stamps()
        try:
            self.description = READERS[self.reader].describe(folder, self.survey)
        except Exception as error:
            # Whatever one folder does to a reader, the other runs must still show.
            log.exception("%s could not be described", folder)
            warning = clean_text(f"its settings could not be read: {summarise(error)}")
            self.description = Description(
                source=self.reader, name=clean_text(folder.name), warnings=[warning], alone=True
            )
        return self.description != before

    def read(self, points: PointStore) -> Growth:
        growth = Growth()
        filled: set[str] = set()
        keys = self._keys_in_use()
        for place, track in enumerate(self.tracks):
            if filled.isdisjoint(track.source.copy_of):
                track.read(self.path, keys, points, growth)
            else:
                growth.replaced |= bool(track.series)
                points.drop(track.series.values())
                track = self.tracks[place] = Track(track.source, stamps_of(self.path, track.source.files))
            if track.series and (self.reader == "ray" or any(map(track.candidates, RETURNS))):
                filled.update(track.source.files)
        before, self.index_error = self.canonical, None
        self._choose_aliases(keys.returns)
        scores_grew = not growth.newest.keys().isdisjoint(map(self.canonical.get, SCORED_KEYS))
        if growth.replaced or before != self.canonical or scores_grew or "train_return" not in self.canonical:
            self.summary = self.summarise(points)
        if self.description and self.description.state == "unknown":
            self._note_write()
        return growth

    @property
    def last_step(self) -> int:
        return max((step for track in self.tracks for step in track.last_steps.values()), default=0)

    @property
    def is_writing(self) -> bool:
        return time.time() < self.writing_until

    def summarise(self, points: PointStore, until: int | None = None, since: int | None = None) -> Summary:
        """Of its points after the step `since`, up to `until`."""
        numbers = {key: self.canonical[key] for key in SCORED_KEYS if key in self.canonical}
        series = dict(zip(numbers, points.read(list(numbers.values())), strict=True))
        if until is not None or since is not None:
            parts = {
                key: each.between(None if since is None else since + 1, until) for key, each in series.items()
            }
            series = {key: part for key, part in parts.items() if len(part.step)}
        # Another tool's other metrics may count something else, such as updates.
        is_own = self.description and self.description.own_format
        returns = usable_returns(series, (until or self.last_step) if is_own else 0)
        return summarise_run(series, Scoring(), returns)

    def _keys_in_use(self) -> Keys:
        """rlboard writes the step of its own runs, and the returns of those that it trains."""
        if self.description is None or not self.description.own_format:
            return self.keys
        return Keys("step", None if self.description.source == "rlboard" else self.keys.returns)

    def _modified(self, names: list[str]) -> list[float]:
        times = []
        for name in names:
            with suppress(OSError):
                times.append(os.stat(f"{self.path}/{name}").st_mtime)
        return times

    def _note_write(self) -> None:
        """A run has gone quiet after three of its pauses between writes, from one to ten minutes."""
        writes = self._modified([name for source in self.survey.sources for name in source.files])
        before, self.last_write, self.writing_until = self.last_write, max(writes, default=0.0), 0.0
        if time.time() - self.last_write > _MOST_SILENCE_SECONDS:
            return
        earlier = self._modified([".", *self.survey.config])
        self.first_write = min([*writes, *earlier, self.first_write or self.last_write])
        if self.last_write - self.first_write > _ONE_GO_SECONDS:
            pause = self.last_write - (before or self.last_write)
            silence = min(max(3 * pause, _LEAST_SILENCE_SECONDS), _MOST_SILENCE_SECONDS)
            self.writing_until = self.last_write + silence

    def _choose_aliases(self, returns: str | None) -> None:
        """The preferred source decides, and within it the first alias that holds a number."""
        chosen: dict[str, tuple[Track, str]] = {}
        for canonical in ALIASES:
            found = [(track, key) for track in self.tracks for key in track.candidates(canonical)]
            if found:
                chosen[canonical] = next(
                    (each for each in found if each[1] in each[0].with_numbers), found[0]
                )
        # RLlib logs NaN for evaluations that it never ran. Returns with no number count only if all are so.
        empty = [
            name for name in RETURNS if name in chosen and chosen[name][1] not in chosen[name][0].with_numbers
        ]
        if len(empty) < len(chosen.keys() & RETURNS):
            chosen = {name: each for name, each in chosen.items() if name not in empty}
        named = (
            (track, key)
            for track in self.tracks
            for key in track.series
            if returns and key.lower() == returns.lower()
        )
        wanted = next(named, None) or chosen.get((returns or "").lower())
        if wanted and wanted != chosen.get("eval_return"):
            # It is to be ranked on, which an evaluation under its canonical name would prevent.
            chosen = {name: each for name, each in chosen.items() if name != "eval_return"} | {
                "train_return": wanted
            }
        self.aliases = {canonical: key for canonical, (_, key) in chosen.items() if key != canonical}
        self.canonical = {canonical: track.series[key] for canonical, (track, key) in chosen.items()}

    def new_points(self, growth: Growth) -> dict[str, Series]:
        return {
            key: growth.newest[number] for key, number in self.numbers().items() if number in growth.newest
        }

    def warnings(self, about: Description) -> list[str]:
        warnings = [*about.warnings, *(warning for track in self.tracks for warning in track.warnings())]
        logs = [each for each in self.tracks if self.reader == "script" and each.candidates("train_return")]
        if len(logs) > 1:
            unused = clean_text(", ".join(each.source.files[0] for each in logs[1:]))
            warnings.append(
                f"a folder is one run, so the returns in {unused} are not used; give each a folder"
            )
        if self.summary.stuck:
            warnings.append(
                "all of its returns have the same step; if that key is not the step, name another"
            )
        if self.index_error:
            warnings.append(self.index_error)
        if self.summary.diverged and (self.summary.metric or about.state != "running"):
            warnings.append("it diverged: its returns stopped being finite, or never were")
        elif self.summary.metric is None and not (about.own_format and about.state != "finished"):
            advice = (
                "" if about.source == "rlboard" else "; name its key with --return-key, or on the run's page"
            )
            if any(track.series for track in self.tracks):
                warnings.append(f"it has no known return, so it is not ranked{advice}")
            elif not any(track.columns for track in self.tracks):
                warnings.append("it has no rows")
        return warnings

    def step_key(self) -> str | None:
        """Of the source that has the ranked metric."""
        ranked = self.canonical.get(self.summary.metric or "")
        tracks = sorted(
            self.tracks, key=lambda track: (ranked not in track.series.values(), not track.series)
        )
        return tracks[0].step_key if tracks else None
