"""The test between two variants at one look, and how many seeds it would need."""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlboard.stats.confidence_intervals import Sample, p_value, welch_interval
from rlboard.stats.paired import PairedDifference
from rlboard.stats.permutation import permutation_p_value
from rlboard.study.decision import Pair
from rlboard.study.design import MOST_SEEDS, Design
from rlboard.study.entrants import Entrant

_ROUNDING = 1e-12
_POWER = 0.8
"""How often the number from `seeds_to_settle` should be enough."""
_ENOUGH_FOR_WELCH = 10
"""From this many seeds on, Welch's test needs no second opinion."""


class Side(NamedTuple):
    """A variant's judged seeds, with the failed ones filled in."""

    entrant: Entrant
    scores: list[float]
    sample: Sample
    table: NDArray[np.float64] | None
    """A row for each seed and a column for each episode. Only a study with a baseline has it."""


def _paired(a: Side, b: Side) -> PairedDifference | None:
    """The difference episode by episode, if either is a baseline."""
    if a.table is None or b.table is None or not (a.entrant.is_baseline or b.entrant.is_baseline):
        return None
    return PairedDifference.of(a.table - b.table)


def _is_steady_lead_clear(a: Side, b: Side, found: PairedDifference, level: float) -> bool:
    """Whether a difference counts that is the same on every seed and episode, and so has no interval."""
    if a.entrant.is_baseline and b.entrant.is_baseline:
        return found.episodes > 1 or (a.entrant.is_exact and b.entrant.is_exact)
    # A baseline would score the same on as many seeds, so this is the test between two constant variants.
    return 2 / math.comb(2 * found.seeds, found.seeds) < level


def _is_doubtful(a: Side, b: Side, design: Design) -> bool:
    """Whether a lead on few seeds rests on their being normal.

    With two peaks or many ties, a few seeds often show too little variance, and Welch's test errs more often
    than it claims. So an exact test must agree, unless no score of one side reaches any of the other: that
    is the most that so few seeds can show.
    """
    if a.sample.n >= _ENOUGH_FOR_WELCH or min(a.scores) > max(b.scores) or min(b.scores) > max(a.scores):
        return False
    return permutation_p_value(a.scores, b.scores) >= design.look_level


def compare(a: Side, b: Side, design: Design, level: float) -> Pair:
    """Test two variants at a two-sided level."""
    test: Literal["welch", "permutation", "paired"]
    if found := _paired(a, b):
        test, p, difference, interval = "paired", None, found.mean, found.interval(level)
        is_clear = (
            interval[0] > 0 or interval[1] < 0 if interval else _is_steady_lead_clear(a, b, found, level)
        )
    else:
        difference, interval = a.sample.mean - b.sample.mean, welch_interval(a.sample, b.sample, level)
        test, p = "welch" if interval else "permutation", p_value(a.sample, b.sample)
        is_clear = p < level
    doubted = is_clear and test == "welch" and _is_doubtful(a, b, design)
    is_level = abs(difference) <= _ROUNDING * max(abs(a.sample.mean), abs(b.sample.mean))
    furthest = max(map(abs, interval or [difference]))
    leader = a if design.sign * difference > 0 else b
    return Pair(
        a=a.entrant.name,
        b=b.entrant.name,
        difference=difference,
        low=interval[0] if interval else None,
        high=interval[1] if interval else None,
        p=p,
        ahead=leader.entrant.name if is_clear and not doubted and not is_level else None,
        equivalent=(is_level and not interval) or (design.margin is not None and furthest < design.margin),
        test=test,
        doubted=doubted,
    )


def _half_width(a: Side, b: Side, found: PairedDifference | None, seeds: int, level: float) -> float:
    """Half the width that the difference's interval would have with this many seeds of each."""
    if found is None:
        interval = welch_interval(a.sample._replace(n=seeds), b.sample._replace(n=seeds), level)
        return (interval[1] - interval[0]) / 2 if interval else 0.0
    # Every seed plays the same episodes, so the episodes' part of the variance stays as it is.
    seed_variance = found.seed_variance * found.seeds / seeds
    return found._replace(seeds=seeds, seed_variance=seed_variance).half_width(level)


def _fewest(is_enough: Callable[[int], bool]) -> int | None:
    seeds = bisect_left(range(MOST_SEEDS + 1), True, lo=2, key=is_enough)
    return seeds if seeds <= MOST_SEEDS else None


def seeds_to_settle(a: Side, b: Side, margin: float | None, level: float) -> int | None:
    """The seeds of each with which one look would probably part the two, or show them equivalent.

    It takes the difference and the variances to be as they seem now. None if no number would do.
    """
    if a.entrant.is_baseline and b.entrant.is_baseline:
        return None
    found = _paired(a, b)
    gap = abs(found.mean if found else a.sample.mean - b.sample.mean)

    def is_enough(seeds: int) -> bool:
        half = _half_width(a, b, found, seeds, level)
        if not half:
            return not gap or 2 / math.comb(2 * min(seeds, 20), min(seeds, 20)) < level
        # Bad luck on one side can hide a lead, and bad luck on either side can hide an equivalence.
        if half + _half_width(a, b, found, seeds, 2 * (1 - _POWER)) <= gap:
            return True
        return margin is not None and gap + half + _half_width(a, b, found, seeds, 1 - _POWER) <= margin

    return _fewest(is_enough)
