"""What the pages with charts share: the metrics to draw, the scale of intervals, and the toolbar's values."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from statistics import median_low
from typing import Any

from rlboard.app.analytics.curves.curves import SEEDS_FOR_AN_INTERVAL
from rlboard.app.analytics.leaderboard import Row
from rlboard.app.analytics.ranking.seeds import seeds_of
from rlboard.app.index.grouping.groups import GroupMember
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import RunQuery, Scoring
from rlboard.scores import RETURNS
from rlboard.spec.evaluations import split_metric
from rlboard.spec.measures import measure_of_metric
from rlboard.spec.metrics import METRICS

COLOURS = 8
"""The number of colours in the style sheet's palette."""
_MOST_METRICS = 500
_MOST_TAGS = 200


def _logged_metrics(runs: Iterable[Run]) -> list[str]:
    """Return the metrics that the runs logged: rlboard's own in their usual order, and then the rest."""
    logged = {key for run in runs for key in run.keys} - {""}
    return [*(key for key in METRICS if key in logged), *sorted(logged - METRICS.keys())]


def metric_choices(runs: Iterable[Run], chosen: str | None) -> dict[str, str]:
    """Return the options of the Metric menu, as value and title."""
    return {"": "returns"} | {key: key for key in (*_logged_metrics(runs)[:_MOST_METRICS], chosen) if key}


def band_note(snapshot: Snapshot, runs: Iterable[Run]) -> str:
    """Return the caption that says what a chart's shaded bands are.

    Seeds that logged nothing do not count.
    """
    groups: dict[str, list[GroupMember]] = defaultdict(list)
    for run in runs:
        groups[run.group].append(snapshot.member(run))
    counts = (sum(bool(seed.member.run.keys) for seed in seeds_of(members)[0]) for members in groups.values())
    has_interval = [count >= SEEDS_FOR_AN_INTERVAL for count in counts if count > 1]
    if not has_interval:
        return "mean over seeds"
    if all(has_interval):
        return "mean over seeds, with its 95% interval"
    if any(has_interval):
        return "mean over seeds, with its 95% interval, or under five seeds their range"
    return "mean over seeds, with their range"


def keys_to_draw(runs: Iterable[Run], chosen: str | None, *beside_returns: str) -> list[str]:
    """Return the metrics to chart: the chosen one, or else the returns, or else the first two logged.

    What the runs choose their weights on comes before the returns. For a test, evaluations are drawn.
    """
    runs = list(runs)
    logged = _logged_metrics(runs)
    named = split_metric(chosen)
    if named and any(run.named_score(named[0]) for run in runs):
        # An evaluation is one value for each run, so the usual curves are drawn.
        chosen = None
    if chosen:
        if chosen.startswith("test_") and (curve := f"eval_{measure_of_metric(chosen)}") in logged:
            return [curve]
        return [chosen] if chosen in logged else []
    own = sorted({run.criterion.metric for run in runs} - {"eval_return"})[:2]
    return [key for key in (*own, *RETURNS, *beside_returns) if key in logged] or logged[:2]


def scale_for(
    rows: Sequence[tuple[float | None, float | None, float | None]], seeds: Iterable[float] = ()
) -> tuple[float, float]:
    """Return the ends of the axis on which intervals are drawn. Each row is `(score, low, high)`.

    Every seed fits on it. An interval far wider than the rest, as from two seeds, is cut off so that it does
    not squeeze the others.
    """
    points = [*(score for score, _, _ in rows if score is not None), *seeds] or [0.0]
    intervals = [(low, high) for _, low, high in rows if low is not None and high is not None]
    ends = [*points, *(end for interval in intervals for end in interval)]
    typical_half_width = median_low([(high - low) / 2 for low, high in intervals if low < high] or [0.0])
    margin = max((max(points) - min(points)) / 2, typical_half_width * 1.25)
    return max(min(ends), min(points) - margin), min(max(ends), max(points) + margin)


def scale_of_board(rows: Sequence[Row]) -> tuple[float, float]:
    """Return the ends of the axis for a leaderboard's intervals."""
    seeds = [score for row in rows for score in row.seed_scores]
    return scale_for([(row.score, row.low, row.high) for row in rows], seeds)


def _rankings(runs: Collection[Run], scoring: Scoring, follows_runs: bool) -> dict[str, str]:
    """Return the options of the Rank by menu. Beside the score `test`, only what a test measures."""
    choices = metric_choices(runs, scoring.rank_by)
    if scoring.score == "test":
        tested = [key for key in choices if key.startswith("test_") and measure_of_metric(key)]
        keys = [*tested, scoring.rank_by] if scoring.rank_by or len(tested) > 1 else []
        choices = {"": ""} | {key: key for key in keys if key}
    have_chosen = follows_runs and any(run.evaluation.get("rank_by") for run in runs)
    return choices | {"": "the runs' choice" if have_chosen else "the return"}


def _goals(runs: Collection[Run], follows_runs: bool) -> dict[str, str]:
    """Return the options of the Best is menu. The first is what a request with no goal gets."""
    have_chosen = follows_runs and any(run.evaluation.get("goal") == "min" for run in runs)
    return ({"": "the runs' choice"} if have_chosen else {}) | {"max": "highest", "min": "lowest"}


def filter_values(
    runs: Collection[Run], query: RunQuery, scoring: Scoring, follows_runs: bool = True
) -> dict[str, Any]:
    """Return what templates need to show the filters and scoring, and to pass them on in links.

    The menus offer the tags and metrics of `runs`, and with `follows_runs`, their own choice.
    """
    tags = sorted({tag for run in runs for tag in run.tags})[:_MOST_TAGS]
    return {
        "filters": query.given(),
        # A chart names its groups, so it needs only the filters that apply within a group.
        "curve_filters": dataclasses.replace(query, env=None, no_env=False, task=None).given(),
        "scoring": scoring,
        "selection": query.given() | scoring.given(),
        "tags": {"": "any"} | {tag: tag for tag in (*tags, query.tag) if tag},
        "rankings": _rankings(runs, scoring, follows_runs),
        "goals": _goals(runs, follows_runs),
    }
