"""The metrics of one run: its series, which of them are its returns, and their scores."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from rlboard.app.index.ingest.read_new_metrics import RunSeries, SourceState
from rlboard.app.index.ingest.run_parts import RunParts, SourcePart
from rlboard.app.index.storage.point_store import PointStore
from rlboard.app.readers.description import Description
from rlboard.app.readers.formats.tables.layout import find_key
from rlboard.app.readers.protocol import Facts, Keys, Series
from rlboard.app.readers.values import clean_text
from rlboard.naming.conventions import Unit
from rlboard.naming.names import PLAIN_STEP_KEYS, simple
from rlboard.queries import Scoring
from rlboard.scores import RETURNS, SCORED_KEYS, ScoreSummary, summarise_run, usable_returns

_FEWEST_TO_TELL_A_COUNTER = 10


class RunMetrics(msgspec.Struct, omit_defaults=True, gc=False):
    """What has been read of one run's metrics. Once the index has published it, it does not change."""

    labels: dict[str, str] = {}
    earlier_launch: int | None = None
    is_only: bool = True
    facts: Facts | None = None
    keys: Keys = Keys()
    files: list[str] = []
    series_ids: dict[str, int] = {}
    """The id of each key's series, canonical keys included. Of two sources with a key, the preferred wins."""
    aliases: dict[str, str] = {}
    """For each canonical key, the key that was logged, where the two differ."""
    derived: int | None = None
    """The id of a series that was computed from others, and so is in no source."""
    last_step: int = 0
    step_key: str | None = None
    step_unit: Unit = "steps"
    summary: ScoreSummary = ScoreSummary()
    problems: list[str] = []
    has_columns: bool = False
    """Whether it has rows, though perhaps no step."""
    first_write: float | None = None
    last_write: float | None = None
    writing_until: float = 0.0
    """For a run with no state, the time until which it counts as training, unless it writes again."""

    def summarise(
        self, points: PointStore, is_own: bool, until: int | None = None, since: int | None = None
    ) -> ScoreSummary:
        """Score the points after the step `since`, up to the step `until`."""
        keys = [key for key in SCORED_KEYS if key in self.series_ids]
        series = dict(zip(keys, points.read([self.series_ids[key] for key in keys]), strict=True))
        if until is not None or since is not None:
            first = None if since is None else since + 1
            parts = {key: whole.between(first, until) for key, whole in series.items()}
            series = {key: part for key, part in parts.items() if len(part.step)}
        # Another tool's other metrics may count something else, such as updates.
        returns = usable_returns(series, (until or self.last_step) if is_own else 0)
        return summarise_run(series, Scoring(), returns)

    def warnings(self, description: Description) -> list[str]:
        warnings = [*description.warnings, *self.problems]
        if self.summary.stuck:
            advice = "if that key is not the step, name another"
            warnings.append(f"all of its returns have the same step; {advice}")
        if self.summary.diverged and (self.summary.metric or description.state != "running"):
            warnings.append("it diverged: its returns stopped being finite, or never were")
        elif self.summary.metric is None and not (description.own_format and description.state != "finished"):
            advice = "; name its key with --return-key, or on the run's page"
            if self.series_ids:
                unranked = "it has no known return, so it is not ranked"
                warnings.append(unranked + advice if description.can.choose_return else unranked)
            elif not self.has_columns:
                warnings.append("it has no rows")
        return warnings


class _Choice(NamedTuple):
    """A key in one of a run's sources, as a candidate for a canonical metric such as `train_return`."""

    state: SourceState
    series: RunSeries
    key: str

    @property
    def series_id(self) -> int:
        return self.series.ids[self.key]

    @property
    def last_step(self) -> int:
        return self.series.last_steps[self.key]

    @property
    def has_values(self) -> bool:
        return self.series.candidates.get(self.key, True)


def _candidates(parts: list[SourcePart]) -> dict[str, list[_Choice]]:
    """The candidates for each canonical key, best first: by the preferred source, and then the best name."""
    found: dict[str, list[_Choice]] = {}
    for part in parts:
        meanings = {key: meaning for key in part.series.candidates if (meaning := part.state.meaning(key))}
        for key in sorted(meanings, key=lambda key: meanings[key].rank):
            found.setdefault(meanings[key].canonical, []).append(_Choice(*part, key))
    return found


def _named_return(parts: list[SourcePart], wanted: str | None) -> _Choice | None:
    """Find the key that the user, or else a source, has named as the return."""
    for part in parts:
        name = wanted or part.state.source.keys.returns
        prefixed = name and part.state.source.prefix + name
        if key := find_key(part.series.ids, name) or find_key(part.series.ids, prefixed):
            return _Choice(*part, key)
    return None


def _choose(
    parts: list[SourcePart], candidates: Mapping[str, list[_Choice]], returns: str | None
) -> dict[str, _Choice]:
    """Choose a key for each canonical one: the first that has values, unless the user named the return."""
    chosen = {
        canonical: next((choice for choice in choices if choice.has_values), choices[0])
        for canonical, choices in candidates.items()
    }
    # RLlib logs NaN for evaluations that it never ran. Returns with no number count only if all are so.
    if any(chosen[name].has_values for name in RETURNS if name in chosen):
        chosen = {name: choice for name, choice in chosen.items() if name not in RETURNS or choice.has_values}
    name = returns or next(filter(None, (part.state.source.keys.returns for part in parts)), "")
    wanted = _named_return(parts, returns) or chosen.get(name.lower())
    if wanted is None or ("eval_return" in chosen and wanted.series_id == chosen["eval_return"].series_id):
        return chosen
    # It is to be ranked on, which an evaluation under its canonical name would prevent.
    chosen.pop("eval_return", None)
    return chosen | {"train_return": wanted}


def _final_test(chosen: Mapping[str, _Choice], points: PointStore) -> Series | None:
    """CleanRL's test as one point, or None.

    It plays some episodes once it has trained, and logs their returns at steps 0, 1, 2 and so on.
    """
    if "test_return" in chosen or not all(name in chosen for name in RETURNS):
        return None
    evaluation, training = (chosen[name] for name in RETURNS)
    last_episode = evaluation.last_step
    if evaluation.state.source.format != "events" or 2 * last_episode >= training.last_step:
        return None
    episodes, curve = points.read([evaluation.series_id, training.series_id])
    if not np.array_equal(episodes.step, np.arange(last_episode + 1)) or episodes.time[0] < curve.time[-1]:
        return None
    if len(episodes.step) == 1 and not episodes.time[0] > curve.time[-1]:
        return None
    return Series(curve.step[-1:], episodes.time[-1:], episodes.value.mean(keepdims=True))


def _last_step(parts: list[SourcePart]) -> int:
    """A run's last step. Keys with another step key than their source's count only if there are no others."""
    steps = [
        (key not in state.other_step_keys, step)
        for state, series in parts
        for key, step in series.last_steps.items()
    ]
    return max(steps, default=(False, 0))[1]


def _unused_returns(candidates: Mapping[str, list[_Choice]], chosen: Mapping[str, _Choice]) -> list[str]:
    """A warning for when two tables of one run have the same return key, since only one is its curve."""
    if (used := chosen.get("train_return")) is None:
        return []
    others = [
        choice.state.source.files[0]
        for choice in candidates.get("train_return", ())
        if choice.key == used.key and choice.state.source.format == used.state.source.format
        if choice.state is not used.state and choice.last_step != used.last_step
    ]
    warning = f"its returns are those in {used.state.source.files[0]}, and not those in {', '.join(others)}"
    return [clean_text(warning)] if others else []


def _step_unit(ranked: _Choice, points: PointStore) -> Unit:
    """What a run's steps count. One that goes up by one for each return counts episodes or iterations."""
    unit = ranked.state.unit_of(ranked.key)
    if unit != "steps" or simple(ranked.state.step_key_of(ranked.key) or "") not in PLAIN_STEP_KEYS:
        return unit
    count = points.count(ranked.series_id)
    if count < _FEWEST_TO_TELL_A_COUNTER or ranked.last_step not in (count - 1, count):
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
    """Put a run's metrics together from its parts, and score them.

    `keys` are the user's choice for this run. `grown` has the ids of the series with new points. If no scored
    series has changed, the scores are taken from `before`.
    """
    parts = run.parts
    candidates = _candidates(parts)
    chosen = _choose(parts, candidates, keys.returns)
    series_ids = {key: series_id for _, series in reversed(parts) for key, series_id in series.ids.items()}
    metrics = RunMetrics(
        labels=run.labels,
        earlier_launch=None if run.is_last_launch else run.launch,
        is_only=run.is_only,
        facts=next(filter(None, (series.facts or state.facts for state, series in parts)), None),
        keys=keys.over(parts[0].state.source.keys) if parts else keys,
        files=[name for state, _ in parts for name in state.source.files],
        last_step=_last_step(parts),
        problems=[warning for state, _ in parts for warning in state.warnings()],
        has_columns=any(state.columns for state, _ in parts),
    )
    metrics.problems += _unused_returns(candidates, chosen)
    if test := _final_test(chosen, points):
        metrics.derived = series_ids["test_return"] = points.create()
        points.append(metrics.derived, test)
        metrics.aliases["test_return"] = chosen.pop("eval_return").key
    # A canonical name that another key has taken, or that holds no number, must not be scored.
    for key in set(RETURNS) - chosen.keys():
        series_ids.pop(key, None)
    metrics.series_ids = series_ids | {name: choice.series_id for name, choice in chosen.items()}
    metrics.aliases |= {name: choice.key for name, choice in chosen.items() if choice.key != name}
    scored = [metrics.series_ids.get(key) for key in SCORED_KEYS]
    is_as_before = before and scored == [before.series_ids.get(key) for key in SCORED_KEYS]
    if before and is_as_before and "train_return" in chosen and grown.keys().isdisjoint(scored):
        metrics.summary = before.summary
    else:
        metrics.summary = metrics.summarise(points, is_own)
    if ranked := chosen.get(metrics.summary.metric or ""):
        metrics.step_key = ranked.state.step_key_of(ranked.key)
        metrics.step_unit = "steps" if is_own else _step_unit(ranked, points)
    elif parts:
        state = next((state for state, series in parts if series.ids), parts[0].state)
        metrics.step_key, metrics.step_unit = state.step_key, state.unit_of(None)
    return metrics
