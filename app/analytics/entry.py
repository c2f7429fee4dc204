"""What the index knows of one run folder, and how that is brought up to date."""

import logging
from pathlib import Path
from typing import Any

import msgspec

from rlboard.app.analytics.points import PointStore
from rlboard.app.analytics.runs import Generalisation, Run, Weights, group_id
from rlboard.app.analytics.scores import RANKED_METRICS, SCORES, Summary, summarise_run
from rlboard.app.analytics.tracks import Growth, Stamp, Track, stamps_of
from rlboard.app.readers import READERS
from rlboard.app.readers.aliases import ALIASES
from rlboard.app.readers.plain import clean_text
from rlboard.app.readers.protocol import Description, Keys, Series, Survey
from rlboard.errors import summarise
from rlboard.rundir.checkpoints import Checkpoint
from rlboard.spec.metrics import pct_oracle

log = logging.getLogger("rlboard")

SCORED_KEYS = (*RANKED_METRICS, "test_return", "oracle_return", "test_oracle_return")
_OWN_KEYS = Keys(step="step")


def _generalisation(best: Checkpoint | None) -> Generalisation | None:
    if best is None or best.seen_return is None or best.test_return is None:
        return None
    return Generalisation(best.seen_return, best.test_return, best.seen_return - best.test_return)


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
    summary: Summary = Summary(scores=dict.fromkeys(SCORES))
    index_error: str | None = None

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
        keys = _OWN_KEYS if self.description and self.description.own_format else self.keys
        for place, track in enumerate(self.tracks):
            if filled.isdisjoint(track.source.copy_of):
                track.read(self.path, keys, points, growth)
            else:
                growth.replaced |= bool(track.series)
                points.drop(track.series.values())
                track = self.tracks[place] = Track(track.source, stamps_of(self.path, track.source.files))
            if track.series and (self.reader == "ray" or any(map(track.candidates, RANKED_METRICS))):
                filled.update(track.source.files)
        before, self.index_error = self.canonical, None
        self._choose_aliases(keys.returns)
        scored = {key: number for key in SCORED_KEYS if (number := self.canonical.get(key)) is not None}
        if (
            growth.replaced
            or before != self.canonical
            or not growth.newest.keys().isdisjoint(scored.values())
        ):
            self.summary = summarise_run(dict(zip(scored, points.read(list(scored.values())), strict=True)))
        return growth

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
            name
            for name in RANKED_METRICS
            if name in chosen and chosen[name][1] not in chosen[name][0].with_numbers
        ]
        if len(empty) < len(chosen.keys() & RANKED_METRICS):
            chosen = {name: each for name, each in chosen.items() if name not in empty}
        named = (
            (track, key)
            for track in self.tracks
            for key in track.series
            if returns and key.lower() == returns.lower()
        )
        if returns and (wanted := next(named, None)) and wanted != chosen.get("eval_return"):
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

    def _warnings(self, about: Description) -> list[str]:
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
            advice = "" if about.own_format else "; name its key with --return-key, or on the run's page"
            if any(track.series for track in self.tracks):
                warnings.append(f"it has no known return, so it is not ranked{advice}")
            elif not any(track.columns for track in self.tracks):
                warnings.append("it has no rows")
        return warnings

    def to_run(self, run_id: str, annotation: dict[str, Any]) -> Run:
        about = self.description or Description(source=self.reader, name="")
        best, ranked = about.best, self.canonical.get(self.summary.metric or "")
        tracks = sorted(
            self.tracks, key=lambda track: (ranked not in track.series.values(), not track.series)
        )
        fields: dict[str, Any] = msgspec.structs.asdict(about) | {
            "id": run_id,
            "group": group_id(run_id, about),
            "step": max((step for track in tracks for step in track.last_steps.values()), default=0),
            "metric": self.summary.metric,
            "scores": self.summary.scores,
            "oracle_return": (oracle := self.summary.oracles.get("final")),
            "pct_oracle": pct_oracle(self.summary.scores["final"], oracle),
            "keys": sorted(self.numbers()),
            "aliases": self.aliases,
            "step_key": tracks[0].step_key if tracks else None,
            "best": best and Weights(best.step, best.eval_return, best.validation_return, best.test_return),
            "generalisation": _generalisation(best),
            "path": clean_text(self.path),
            "warnings": self._warnings(about),
        }
        for internal in ("provisional", "family", "alone"):
            del fields[internal]
        return Run(**fields | annotation)
