"""One run of a folder as it has been read: its series, which of them are its returns, and their scores."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from rlboard.app.index.ingest.run_parts import Part, RunParts
from rlboard.app.index.scores import RETURNS, SCORED_KEYS, ScoreSummary, summarise_run, usable_returns
from rlboard.app.index.storage.point_store import PointStore
from rlboard.app.readers.description import Description
from rlboard.app.readers.formats.tables.layout import find_key
from rlboard.app.readers.protocol import Facts, Keys, Series
from rlboard.app.readers.values import clean_text
from rlboard.naming.conventions import Unit
from rlboard.naming.names import PLAIN_STEP_KEYS, simple
from rlboard.queries import Scoring

_FEWEST_TO_TELL_A_COUNTER = 10


class RunMetrics(msgspec.Struct, omit_defaults=True, gc=False):
    """Once the index has published it, it does not change."""

    labels: dict[str, str] = {}
    earlier_launch: int | None = None
    is_only: bool = True
    facts: Facts | None = None
    keys: Keys = Keys()
    files: list[str] = []
    numbers: dict[str, int] = {}
    """Each key's series, canonical ones too. Where two sources have a key, the preferred one's."""
    aliases: dict[str, str] = {}
    derived: int | None = None
    """A series that was worked out from others, and so is in no source."""
    last_step: int = 0
    step_key: str | None = None
    step_unit: Unit = "steps"
    summary: ScoreSummary = ScoreSummary()
    problems: list[str] = []
    has_columns: bool = False
    """It has rows, though perhaps no step."""
    first_write: float | None = None
    last_write: float | None = None
    writing_until: float = 0.0
    """For a run with no state: the time until which it is taken to be training, unless it writes again."""

    def scored(self, points: PointStore) -> dict[str, Series]:
        numbers = {key: self.numbers[key] for key in SCORED_KEYS if key in self.numbers}
        return dict(zip(numbers, points.read(list(numbers.values())), strict=True))

    def summarise(
        self, points: PointStore, is_own: bool, until: int | None = None, since: int | None = None
    ) -> ScoreSummary:
        """Of its points after the step `since`, up to `until`."""
        series = self.scored(points)
        if until is not None or since is not None:
            first = None if since is None else since + 1
            parts = {key: each.between(first, until) for key, each in series.items()}
            series = {key: part for key, part in parts.items() if len(part.step)}
        # Another tool's other metrics may count something else, such as updates.
        returns = usable_returns(series, (until or self.last_step) if is_own else 0)
        return summarise_run(series, Scoring(), returns)

    def warnings(self, about: Description) -> list[str]:
        warnings = [*about.warnings, *self.problems]
        if self.summary.stuck:
            warnings.append(
                "all of its returns have the same step; if that key is not the step, name another"
            )
        if self.summary.diverged and (self.summary.metric or about.state != "running"):
            warnings.append("it diverged: its returns stopped being finite, or never were")
        elif self.summary.metric is None and not (about.own_format and about.state != "finished"):
            advice = "; name its key with --return-key, or on the run's page"
            if self.numbers:
                unranked = "it has no known return, so it is not ranked"
                warnings.append(unranked + advice if about.can.choose_return else unranked)
            elif not self.has_columns:
                warnings.append("it has no rows")
        return warnings


class _Choice(NamedTuple):
    part: Part
    key: str

    @property
    def number(self) -> int:
        return self.part.share.series[self.key]

    @property
    def has_numbers(self) -> bool:
        return self.part.share.candidates.get(self.key, True)


def _candidates(parts: list[Part]) -> dict[str, list[_Choice]]:
    """For each canonical name, best first. The preferred source decides, and within it the best name."""
    found: dict[str, list[_Choice]] = {}
    for part in parts:
        meanings = {key: meaning for key in part.share.candidates if (meaning := part.track.meaning(key))}
        for key in sorted(meanings, key=lambda key: meanings[key].rank):
            found.setdefault(meanings[key].canonical, []).append(_Choice(part, key))
    return found


def _named_return(parts: list[Part], wanted: str | None) -> _Choice | None:
    for part in parts:
        name = wanted or part.track.source.keys.returns
        prefixed = name and part.track.source.prefix + name
        if key := find_key(part.share.series, name) or find_key(part.share.series, prefixed):
            return _Choice(part, key)
    return None


def _choose(
    parts: list[Part], candidates: Mapping[str, list[_Choice]], returns: str | None
) -> dict[str, _Choice]:
    """The first that holds a number stands for each canonical name, unless the user has named the return."""
    chosen = {
        canonical: next((choice for choice in choices if choice.has_numbers), choices[0])
        for canonical, choices in candidates.items()
    }
    # RLlib logs NaN for evaluations that it never ran. Returns with no number count only if all are so.
    if any(chosen[name].has_numbers for name in RETURNS if name in chosen):
        chosen = {name: each for name, each in chosen.items() if name not in RETURNS or each.has_numbers}
    name = returns or next(filter(None, (part.track.source.keys.returns for part in parts)), "")
    wanted = _named_return(parts, returns) or chosen.get(name.lower())
    if wanted is None or ("eval_return" in chosen and wanted.number == chosen["eval_return"].number):
        return chosen
    # It is to be ranked on, which an evaluation under its canonical name would prevent.
    chosen.pop("eval_return", None)
    return chosen | {"train_return": wanted}


def _final_test(chosen: Mapping[str, _Choice], points: PointStore) -> Series | None:
    """CleanRL plays some episodes once it has trained, and logs their returns at steps 0, 1, 2 and so on."""
    if "test_return" in chosen or not all(name in chosen for name in RETURNS):
        return None
    evaluation, training = (chosen[name] for name in RETURNS)
    last_episode = evaluation.part.share.last_steps[evaluation.key]
    if (
        evaluation.part.track.source.format != "events"
        or 2 * last_episode >= training.part.share.last_steps[training.key]
    ):
        return None
    episodes, curve = points.read([evaluation.number, training.number])
    if not np.array_equal(episodes.step, np.arange(last_episode + 1)) or episodes.time[0] < curve.time[-1]:
        return None
    if len(episodes.step) == 1 and not episodes.time[0] > curve.time[-1]:
        return None
    return Series(curve.step[-1:], episodes.time[-1:], episodes.value.mean(keepdims=True))


def _last_step(parts: list[Part]) -> int:
    """Keys that are logged against another step than their source's count only if there is no other."""
    steps = [
        (key not in track.other_step_keys, step)
        for track, share in parts
        for key, step in share.last_steps.items()
    ]
    return max(steps, default=(False, 0))[1]


def _unused_returns(candidates: Mapping[str, list[_Choice]], chosen: Mapping[str, _Choice]) -> list[str]:
    """Where two tables of one run have the very same return, only one can be its curve."""
    used = chosen.get("train_return")
    others = [
        choice.part.track.source.files[0]
        for choice in candidates.get("train_return", ())
        if used and choice.key == used.key and choice.part.track is not used.part.track
        if choice.part.track.source.format == used.part.track.source.format
        if choice.part.share.last_steps[choice.key] != used.part.share.last_steps[used.key]
    ]
    if not used or not others:
        return []
    source = used.part.track.source.files[0]
    return [clean_text(f"its returns are those in {source}, and not those in {', '.join(others)}")]


def _unit(ranked: _Choice, points: PointStore) -> Unit:
    """A `step` that goes up by one for each return counts episodes or iterations, whatever it is called."""
    track, unit = ranked.part.track, ranked.part.track.unit_of(ranked.key)
    if unit != "steps" or simple(track.step_key_of(ranked.key) or "") not in PLAIN_STEP_KEYS:
        return unit
    count = points.count(ranked.number)
    last_step = ranked.part.share.last_steps[ranked.key]
    if count < _FEWEST_TO_TELL_A_COUNTER or last_step not in (count - 1, count):
        return unit
    return "iterations" if any(word in ranked.key.lower() for word in ("mean", "av")) else "episodes"


def build_run_metrics(
    run: RunParts,
    keys: Keys,
    is_own: bool,
    before: RunMetrics | None,
    grown: Mapping[int, object],
    points: PointStore,
) -> RunMetrics:
    """`keys` are the user's choice for this run, and `grown` has the series that have new points."""
    parts = run.parts
    candidates = _candidates(parts)
    chosen = _choose(parts, candidates, keys.returns)
    numbers = {key: number for _, share in reversed(parts) for key, number in share.series.items()}
    log = RunMetrics(
        labels=run.labels,
        earlier_launch=None if run.is_last_launch else run.launch,
        is_only=run.is_only,
        facts=next(filter(None, (share.facts or track.facts for track, share in parts)), None),
        keys=keys.over(parts[0].track.source.keys) if parts else keys,
        files=[name for track, _ in parts for name in track.source.files],
        last_step=_last_step(parts),
        problems=[warning for track, _ in parts for warning in track.warnings()],
        has_columns=any(track.columns for track, _ in parts),
    )
    log.problems += _unused_returns(candidates, chosen)
    if test := _final_test(chosen, points):
        log.derived = numbers["test_return"] = points.create()
        points.append(log.derived, test)
        log.aliases["test_return"] = chosen.pop("eval_return").key
    # A canonical name that another key has taken, or that holds no number, must not be scored.
    numbers = {key: number for key, number in numbers.items() if key not in RETURNS or key in chosen}
    log.numbers = numbers | {canonical: choice.number for canonical, choice in chosen.items()}
    log.aliases |= {canonical: choice.key for canonical, choice in chosen.items() if choice.key != canonical}
    scored = [log.numbers.get(key) for key in SCORED_KEYS]
    is_as_before = before and scored == [before.numbers.get(key) for key in SCORED_KEYS]
    if before and is_as_before and "train_return" in chosen and grown.keys().isdisjoint(scored):
        log.summary = before.summary
    else:
        log.summary = log.summarise(points, is_own)
    if ranked := chosen.get(log.summary.metric or ""):
        log.step_key = ranked.part.track.step_key_of(ranked.key)
        log.step_unit = "steps" if is_own else _unit(ranked, points)
    elif parts:
        track = next((track for track, share in parts if share.series), parts[0].track)
        log.step_key, log.step_unit = track.step_key, track.unit_of(None)
    return log
