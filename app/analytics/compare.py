"""Is one configuration better than another, and how sure is that?"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rlboard.app.analytics.bootstrap import probability_of_improvement, unit_weights
from rlboard.app.analytics.index import Index
from rlboard.app.analytics.intervals import Sample, mean_interval, too_close_to_call, welch_interval
from rlboard.app.analytics.leaderboard import count, warnings_for
from rlboard.app.analytics.standings import Scoring, Standing, standings
from rlboard.errors import InvalidInput, WrongState


@dataclass(frozen=True)
class Side:
    group: str
    label: str
    score: float
    low: float | None
    high: float | None
    n: int
    failed: int
    scores: dict[str, float]
    """Each seed's, by run id."""


@dataclass(frozen=True)
class Comparison:
    env: str | None
    difference: float
    """a's mean minus b's. `low` and `high` are Welch's 95% interval for it."""
    low: float | None
    high: float | None
    probability_of_improvement: float
    verdict: str
    winner: Literal["a", "b"] | None
    config_diff: dict[str, dict[str, Any]]
    a: Side
    b: Side
    warnings: list[str]


def _side(index: Index, standing: Standing, field: str) -> tuple[Side, Sample]:
    label, sample = index.groups.label(standing.group), standing.sample
    if sample is None:
        why = (
            "its runs failed" if standing.failed else "none of its runs has a value for this score and budget"
        )
        raise WrongState(f"{field}: {label} has no score, because {why}")
    low, high = mean_interval(sample) or (None, None)
    return Side(
        standing.group.id, label, sample.mean, low, high, sample.n, standing.failed, standing.scores
    ), sample


def compare(index: Index, a_group: str, b_group: str, scoring: Scoring) -> Comparison:
    with index.lock:
        groups = index.groups.get(a_group, "a"), index.groups.get(b_group, "b")
        if groups[0].env != groups[1].env:
            raise InvalidInput("b", f"is on {groups[1].env}, and a is on {groups[0].env}; see /aggregate")
        board = [standings(index, [group], scoring)[0] for group in groups]
        (a, a_sample), (b, b_sample) = _side(index, board[0], "a"), _side(index, board[1], "b")
    low, high = welch_interval(a_sample, b_sample) or (None, None)
    winner: Literal["a", "b"] | None = None
    if low is None:
        verdict = "too close to call: an interval needs at least two seeds on each side"
    elif too_close_to_call(a_sample, b_sample):
        verdict = "too close to call: the difference may be chance, and more seeds would narrow it"
    else:
        winner = "a" if a.score > b.score else "b"
        verdict = "a is better than b" if winner == "a" else "b is better than a"
    warnings = warnings_for(Counter(standing.basis for standing in board), scoring)
    for name, side in (("a", a), ("b", b)):
        if side.failed:
            warnings.append(
                f"{count(side.failed, 'seed')} of {name} failed or diverged; its mean is of the rest."
            )
    a_scores, b_scores = ({"": np.array(list(side.scores.values()))} for side in (a, b))
    chance = probability_of_improvement(a_scores, unit_weights(a_scores), b_scores, unit_weights(b_scores))
    ours, theirs = (group.settings for group in groups)
    differing = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    return Comparison(
        env=groups[0].env,
        difference=a.score - b.score,
        low=low,
        high=high,
        probability_of_improvement=float(chance[0]),
        verdict=verdict,
        winner=winner,
        config_diff={key: {"a": ours.get(key), "b": theirs.get(key)} for key in differing},
        a=a,
        b=b,
        warnings=warnings,
    )
