"""Ranking algorithms over several environments by the interquartile mean of their normalised scores."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby
from typing import Any

import msgspec
import numpy as np

from rlboard.app.analytics.aggregate.competitors import (
    UNKNOWN,
    AggregateBy,
    Competitor,
    competitors_of,
    has_result,
    widest_envs,
)
from rlboard.app.analytics.aggregate.improvements import pair_verdicts
from rlboard.app.analytics.filters.selection import SelectedTask, select_tasks
from rlboard.app.analytics.leaderboard import warnings_for
from rlboard.app.analytics.projects import mixing_warnings
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.rescoring import check_metric
from rlboard.app.analytics.stats import bootstrap
from rlboard.app.analytics.stats.bootstrap import Array, ByEnv
from rlboard.app.index.grouping.groups import Group
from rlboard.app.index.snapshot import Snapshot
from rlboard.errors import InvalidInput
from rlboard.queries import Normalize, RunQuery, Scoring, default_normalize
from rlboard.wording import count, some_of

Baselines = Mapping[str, tuple[float, float]]
"""For each environment, the scores that become 0 and 1."""

MOST_ROWS = 100
_ROWS_COMPARED = 8
_LARGEST = 1e300
_THRESHOLDS = 51


@dataclass(frozen=True)
class Profile:
    """A performance profile: the share of scores above each threshold, with its 95% interval."""

    threshold: list[float]
    share: list[float]
    low: list[float] | None
    high: list[float] | None


@dataclass(frozen=True, kw_only=True)
class AggregateRow:
    """An algorithm, model or configuration. If it lacks an environment, it has no rank and no statistics."""

    rank: int | None = None
    label: str
    iqm: float | None = None
    iqm_low: float | None = None
    iqm_high: float | None = None
    mean: float | None = None
    median: float | None = None
    optimality_gap: float | None = None
    n: int
    failed: int
    provisional: bool
    """Whether on some environment none of its seeds has finished."""
    envs: list[str]
    missing: list[str]
    configurations: dict[str, str]
    """For each environment, the label of the configuration that stands for it."""
    profile: Profile | None = None


@dataclass(frozen=True)
class Improvement:
    """How likely a run of `a` is to beat a run of `b`, averaged over the environments."""

    a: str
    b: str
    probability: float
    low: float | None
    high: float | None
    verdict: str


@dataclass(frozen=True)
class Aggregate:
    """A ranking over several environments."""

    rows: list[AggregateRow]
    improvements: list[Improvement]
    envs: list[str]
    """The environments that the rows are ranked on."""
    warnings: list[str]


def parse_baselines(text: str | None) -> Baselines:
    """Parse `{"ENV": [low, high]}`, the scores that normalise to 0 and 1. A single number is `high`."""
    try:
        given = msgspec.json.decode(text or "{}", type=dict[str, float | tuple[float, float]])
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise InvalidInput(
            "baselines", f'should be JSON such as {{"CartPole-v1": [22, 500]}}: {error}'
        ) from error
    return {env: pair if isinstance(pair, tuple) else (0.0, pair) for env, pair in given.items()}


def _one_task(tasks: Sequence[SelectedTask]) -> SelectedTask:
    """Of an environment's tasks, the plain one with its newest code; or else the one with the most runs."""
    scored = [task for task in tasks if any(group.preferred_return for group in task.ranked_groups)] or tasks
    current = [task for task in scored if not task.task.superseded] or scored
    if not current[0].task.env_kwargs:
        return current[0]
    return max(current, key=lambda task: sum(len(group.members) for group in task.ranked_groups))


def _boards(
    snapshot: Snapshot, query: RunQuery, scoring: Scoring, envs: Collection[str], warnings: list[str]
) -> dict[str, Board]:
    """The board of one task for each environment. What is left out is added to `warnings`."""
    boards = {}
    selected = [
        task for task in select_tasks(snapshot, query, scoring.played_on) if task.groups or query.fresh
    ]
    for env, found in groupby(selected, key=lambda task: task.task.env):
        if env is None and not envs:
            warnings.append("Runs that do not say their environment are left out.")
        if env is None or (envs and env not in envs):
            continue
        tasks = list(found)
        chosen = _one_task(tasks)
        if len(tasks) > 1:
            is_plain = not (chosen.task.env_kwargs or chosen.task.superseded)
            which = "the plain one" if is_plain else chosen.task.label
            warnings.append(f"{env} has {len(tasks):,} tasks, and only {which} counts here.")
        board = Board(snapshot, chosen.task, chosen.ranked_groups, scoring, follows_runs=False)
        warnings += [f"{env}: {warning}" for warning in warnings_for(board)]
        if unscored := [board.label(row) for row in board.rows if not has_result(row)]:
            lacking = f"a finished seed with {board.metric}"
            warnings.append(f"{env}: {some_of(unscored)} left out, for lack of {lacking}.")
        huge = {
            row.key: board.label(row)
            for row in board.rows
            if any(abs(score) >= _LARGEST for score in row.scores.values())
        }
        if huge:
            labels = some_of(huge.values())
            warnings.append(f"{env}: left out, since the scores are too large to compute with: {labels}.")
            groups = [group for group in board.groups if group.id not in huge]
            board = Board(snapshot, board.task, groups, scoring, follows_runs=False)
        boards[env] = board
    return boards


def _normalisation_range(
    board: Board, env: str, ranked: Sequence[Competitor], normalize: Normalize, baselines: Baselines
) -> tuple[float, float]:
    """The scores that become 0 and 1."""
    sign = board.scoring.sign
    if normalize == "none":
        return 0.0, 1.0
    if normalize == "minmax":
        scores = {sign * score for row in board.rows if not row.provisional for score in row.scores.values()}
        if len(scores) < 2:
            # Seeds that are still training set the scale only until finished ones can.
            rows = [competitor.rows[env] for competitor in ranked]
            scores |= {sign * score for row in rows for score in row.scores.values()}
        return sign * min(scores), sign * max(scores)
    low, high = baselines[env]
    if not sign * low < sign * high:
        side = "above" if sign > 0 else "below"
        problem = f"for {env}, the score for 1 ({high:g}) should be {side} that for 0 ({low:g})"
        raise InvalidInput("baselines", problem)
    return low, high


def _normalised(
    competitors: Sequence[Competitor], boards: Mapping[str, Board], normalize: Normalize, baselines: Baselines
) -> list[ByEnv]:
    """Each competitor's normalised scores, by environment."""
    if normalize == "baselines" and (missing := boards.keys() - baselines.keys()):
        advice = 'give the scores for 0 and 1, as {"CartPole-v1": [22, 500]}'
        raise InvalidInput("baselines", f"none for {some_of(missing)}; {advice}")
    samples: list[dict[str, Array]] = [{} for _ in competitors]
    for env, board in boards.items():
        low, high = _normalisation_range(board, env, competitors, normalize, baselines)
        for competitor, sample in zip(competitors, samples, strict=True):
            # Sorted, so that the bootstrap does not depend on the order in which folders were found.
            scores = np.sort(list(competitor.rows[env].scores.values()))
            # Where every run has the same score, each has reached the best that was seen.
            sample[env] = (scores - low) / (high - low) if high != low else np.ones_like(scores)
            if not (np.abs(sample[env]) < _LARGEST).all():
                raise InvalidInput("baselines", f"those of {env} are too close together for its scores")
    return list(samples)


def _common_fields(competitor: Competitor, boards: Mapping[str, Board]) -> dict[str, Any]:
    """The fields that a row has whether or not it is ranked."""
    own = {env: competitor.rows[env] for env in boards if env in competitor.rows}
    return {
        "label": competitor.label,
        "n": sum(len(row.scores) for row in own.values()),
        "failed": sum(len(row.failed) for row in own.values()),
        "provisional": any(row.provisional for row in own.values()),
        "envs": list(own),
        "missing": [env for env in boards if env not in own],
        "configurations": {env: boards[env].label(row) for env, row in own.items()},
    }


def _estimate(
    competitors: Sequence[Competitor],
    samples: Sequence[ByEnv],
    boards: Mapping[str, Board],
    sign: int,
    whole_runs: bool,
) -> tuple[list[AggregateRow], list[Improvement]]:
    """Compute the ranked rows and the pairs' probabilities of improvement, with bootstrap intervals."""
    everything = np.concatenate([values for scores in samples for values in scores.values()])
    thresholds = np.unique(np.linspace(min(0.0, everything.min()), everything.max(), _THRESHOLDS))
    pairs = list(combinations(range(len(samples[:_ROWS_COMPARED])), 2))

    iqms = [bootstrap.interquartile_mean(scores, whole_runs) for scores in samples]
    profiles = [bootstrap.shares_above(scores, thresholds) for scores in samples]
    probabilities = {(a, b): bootstrap.probability_of_improvement(samples[a], samples[b]) for a, b in pairs}

    def measure(weights: list[Array]) -> list[Array]:
        """Each entrant's IQM, then each one's profile, then each pair's probability."""
        return [
            *(iqm(own) for iqm, own in zip(iqms, weights, strict=True)),
            *(profile(own) for profile, own in zip(profiles, weights, strict=True)),
            *(probability(weights[a], weights[b]) for (a, b), probability in probabilities.items()),
        ]

    exact = [values[0] for values in measure([bootstrap.unit_weights(scores) for scores in samples])]
    resampled = list(zip(*map(measure, bootstrap.resample(samples)), strict=True))

    def estimate(place: int, *of: ByEnv, is_share: bool = True) -> list[Any]:
        """The value, and the ends of its interval."""
        ends = bootstrap.interval(exact[place], resampled[place], of)
        if ends is None or np.allclose(ends[0], ends[1], rtol=1e-12, atol=0):
            return [exact[place].tolist(), None, None]
        return [exact[place].tolist(), *(ends.clip(0, 1) if is_share else ends).tolist()]

    rows = []
    for place, (competitor, scores) in enumerate(zip(competitors, samples, strict=True)):
        means = [values.mean() for values in scores.values()]
        gaps = [np.maximum(0, 1 - values).mean() for values in scores.values()]
        iqm, low, high = estimate(place, scores, is_share=False)
        rows.append(
            AggregateRow(
                rank=place + 1,
                iqm=iqm,
                iqm_low=low,
                iqm_high=high,
                mean=float(np.mean(means)),
                median=float(np.median(means)),
                optimality_gap=float(np.mean(gaps)),
                profile=Profile(thresholds.tolist(), *estimate(len(competitors) + place, scores)),
                **_common_fields(competitor, boards),
            )
        )
    verdicts = pair_verdicts(boards, [(competitors[a], competitors[b]) for a, b in pairs], sign)
    improvements = []
    for place, ((a, b), verdict) in enumerate(zip(pairs, verdicts, strict=True), 2 * len(competitors)):
        probability, low, high = estimate(place, samples[a], samples[b])
        labels = competitors[a].label, competitors[b].label
        improvements.append(Improvement(*labels, probability, low, high, verdict))
    return rows, improvements


def _check_choices(scoring: Scoring, normalize: Normalize, baselines: Baselines) -> None:
    if baselines and normalize != "baselines":
        raise InvalidInput("baselines", f"go with normalize=baselines, not with {normalize}")
    if normalize == "none" and scoring.goal == "min":
        reason = "since these statistics take 1 as the best"
        raise InvalidInput("normalize", f"none cannot go with goal=min, {reason}")


@np.errstate(over="ignore", invalid="ignore")
def aggregate(
    snapshot: Snapshot,
    query: RunQuery,
    scoring: Scoring,
    by: AggregateBy = "algorithm",
    normalize: Normalize | None = None,
    baselines: Baselines | None = None,
    envs: Collection[str] = (),
    name_of: Callable[[Group], str] | None = None,
) -> Aggregate:
    """Rank over `envs`, or over the set that covers the most runs. Any `baselines` normalise the scores.

    `name_of` matches groups across environments, as a study's variants are, whose presets may differ.
    """
    normalize = normalize or default_normalize(bool(baselines))
    _check_choices(scoring, normalize, baselines or {})
    check_metric(snapshot, scoring)
    warnings: list[str] = []
    boards = _boards(snapshot, query, scoring, envs, warnings)
    competitors = competitors_of(boards, by, name_of)
    scored = {env for competitor in competitors for env in competitor.rows}
    if absent := set(envs) - scored:
        warnings.append(f"No run has a score on {some_of(absent)}.")
    boards = {env: boards[env] for env in (sorted(scored) if envs else widest_envs(competitors))}
    if passed_over := scored - boards.keys():
        warnings.append(f"Left out, since too few rows were trained there: {some_of(passed_over)}.")
    if len(boards) > 1 and not query.project:
        warnings += mixing_warnings([group for board in boards.values() for group in board.groups])
    if normalize == "none" and len(boards) > 1:
        warnings.append("Scores are not normalised, so the environments with the largest returns decide.")

    complete = [competitor for competitor in competitors if competitor.rows.keys() >= boards.keys()]
    if by != "config" and len(boards) > 1 and any(competitor.label == UNKNOWN for competitor in complete):
        warnings.append(f"The row {UNKNOWN} joins runs that do not say their {by}, so it may be a mixture.")
    samples = _normalised(complete, boards, normalize, baselines or {})
    whole_runs = len(boards) == 1 or len({len(values) for own in samples for values in own.values()}) == 1
    iqms = [bootstrap.interquartile_mean(own, whole_runs)(bootstrap.unit_weights(own))[0] for own in samples]
    order = sorted(range(len(complete)), key=lambda place: -_without_rounding_noise(iqms[place]))[:MOST_ROWS]
    rows: list[AggregateRow] = []
    improvements: list[Improvement] = []
    if order:
        top, top_samples = [complete[place] for place in order], [samples[place] for place in order]
        rows, improvements = _estimate(top, top_samples, boards, scoring.sign, whole_runs)
    incomplete = [competitor for competitor in competitors if not competitor.rows.keys() >= boards.keys()]
    rows += [
        AggregateRow(**_common_fields(competitor, boards))
        for competitor in incomplete[: MOST_ROWS - len(rows)]
    ]
    if len(competitors) > MOST_ROWS:
        warnings.append(f"Only the top {MOST_ROWS} of {count(len(competitors), by)} are shown.")
    return Aggregate(rows, improvements, list(boards), warnings)


def _without_rounding_noise(value: float) -> float:
    return float(f"{value:.12g}") if math.isfinite(value) else value
