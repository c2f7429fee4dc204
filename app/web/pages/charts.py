"""What the pages with charts share: which metrics they draw, and in what colours and on what scale."""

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
from rlboard.app.index.scores import RETURNS
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import RunQuery, Scoring
from rlboard.spec.metrics import METRICS

COLOURS = 8
"""How many the style sheet has."""
_MOST_METRICS = 500
_MOST_TAGS = 200


def _logged(runs: Iterable[Run]) -> list[str]:
    """The known metrics in their usual order, and then the rest."""
    logged = {key for run in runs for key in run.keys} - {""}
    return [*(key for key in METRICS if key in logged), *sorted(logged - METRICS.keys())]


def metric_choices(runs: Iterable[Run], chosen: str | None) -> dict[str, str]:
    return {"": "returns"} | {key: key for key in (*_logged(runs)[:_MOST_METRICS], chosen) if key}


def band_note(snapshot: Snapshot, runs: Iterable[Run]) -> str:
    """What a chart of these runs' means says of its bands. A seed that has logged nothing is in none."""
    groups: dict[str, list[GroupMember]] = defaultdict(list)
    for run in runs:
        groups[run.group].append(snapshot.member(run))
    counts = (sum(bool(seed.member.run.keys) for seed in seeds_of(each)[0]) for each in groups.values())
    kinds = {count >= SEEDS_FOR_AN_INTERVAL for count in counts if count > 1}
    if kinds == {False}:
        return "mean over seeds, with their range"
    if kinds == {True}:
        return "mean over seeds, with its 95% interval"
    return "mean over seeds" + (", with its 95% interval, or under five seeds their range" if kinds else "")


def keys_to_draw(runs: Iterable[Run], chosen: str | None, *beside_returns: str) -> list[str]:
    """With none chosen, the returns; or the first two metrics, of runs that have no returns."""
    logged = _logged(runs)
    if chosen:
        return [chosen] if chosen in logged else []
    return [key for key in (*RETURNS, *beside_returns) if key in logged] or logged[:2]


def scale_for(
    rows: Sequence[tuple[float | None, float | None, float | None]], seeds: Iterable[float] = ()
) -> tuple[float, float]:
    """The ends of an axis for drawn intervals, each given as its score, its low end and its high end.

    Every seed is on it. An interval that is far wider than the rest, as from two seeds, is cut off rather
    than let it squeeze them.
    """
    points = [*(score for score, _, _ in rows if score is not None), *seeds] or [0.0]
    intervals = [(low, high) for _, low, high in rows if low is not None and high is not None]
    ends = [*points, *(end for interval in intervals for end in interval)]
    usual = median_low([(high - low) / 2 for low, high in intervals if low < high] or [0.0])
    room = max((max(points) - min(points)) / 2, usual * 1.25)
    return max(min(ends), min(points) - room), min(max(ends), max(points) + room)


def scale_of_board(rows: Sequence[Row]) -> tuple[float, float]:
    seeds = [score for row in rows for score in row.seed_scores]
    return scale_for([(row.score, row.low, row.high) for row in rows], seeds)


def filter_values(runs: Collection[Run], query: RunQuery, scoring: Scoring) -> dict[str, Any]:
    """`runs` are those whose tags and metrics can be chosen."""
    tags = sorted({tag for run in runs for tag in run.tags})[:_MOST_TAGS]
    return {
        "filters": query.given(),
        # A chart names its groups, so it needs only the filters that choose among a group's runs.
        "curve_filters": dataclasses.replace(query, env=None, no_env=False, task=None).given(),
        "scoring": scoring,
        "selection": query.given() | scoring.given(),
        "tags": {"": "any"} | {tag: tag for tag in (*tags, query.tag) if tag},
        "rankings": metric_choices(runs, scoring.rank_by) | {"": "the return"},
    }
