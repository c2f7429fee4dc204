"""Verdicts on pairs of competitors over several environments, by the rules that a board's verdicts follow."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from rlboard.app.analytics.aggregate.competitors import Competitor
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.headline import PROVISIONAL, TOO_CLOSE
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.analytics.ranking.verdicts import at_equal_length, took_longer
from rlboard.stats.confidence_intervals import holm_level

ENOUGH_RUNS = 10
"""The runs needed on each side, for the normal approximation of the test."""

Stratum = tuple[Sequence[float], Sequence[float]]
"""Two competitors' scores on one environment."""


def stratified_z(strata: Iterable[Stratum]) -> float:
    """Mann and Whitney's statistic, summed over environments of equal weight, in standard errors.

    It is positive where the first competitor's scores are the higher.
    """
    excess = variance = 0.0
    for ours, theirs in strata:
        n, m = len(ours), len(theirs)
        if not (n and m):
            continue
        below, up_to = (np.searchsorted(np.sort(theirs), ours, side) for side in ("left", "right"))
        excess += float((below + up_to).sum()) / (2 * n * m) - 0.5
        ties = np.unique([*ours, *theirs], return_counts=True)[1].astype(float)
        tie_correction = float((ties**3 - ties).sum()) / ((n + m) * (n + m - 1))
        variance += (n + m + 1 - tie_correction) / (12 * n * m)
    return excess / math.sqrt(variance) if variance > 0 else 0.0


def _p_value(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def _survivors(row: RowResult) -> list[float]:
    return [seed.score for seed in row.counted]


class _Pair:
    """The stratified test of two competitors."""

    def __init__(self, boards: Mapping[str, Board], a: Competitor, b: Competitor) -> None:
        self._rows = [(board, a.rows[env], b.rows[env]) for env, board in boards.items()]
        fewest_runs = min(sum(len(side.rows[env].scores) for env in boards) for side in (a, b))
        self.has_enough_runs = fewest_runs >= ENOUGH_RUNS
        self.z = stratified_z((list(a.scores.values()), list(b.scores.values())) for _, a, b in self._rows)

    def _holds(self, z: float, level: float) -> bool:
        return z * self.z > 0 and _p_value(z) <= level

    def _at_equal_lengths(self, is_a_ahead: bool) -> Iterable[Stratum]:
        for board, a, b in self._rows:
            if is_a_ahead and took_longer(a, b):
                yield at_equal_length(board, a, b)
            elif not is_a_ahead and took_longer(b, a):
                theirs, ours = at_equal_length(board, b, a)
                yield ours, theirs
            else:
                yield _survivors(a), _survivors(b)

    def verdict(self, level: float, sign: int) -> str:
        if any(a.provisional or b.provisional for _, a, b in self._rows):
            return PROVISIONAL
        if not self.has_enough_runs:
            return "too few seeds to call"
        if _p_value(self.z) > level:
            return TOO_CLOSE
        is_a_ahead = sign * self.z > 0
        if not self._holds(stratified_z((_survivors(a), _survivors(b)) for _, a, b in self._rows), level):
            return f"{'ahead' if is_a_ahead else 'behind'} only with failures counted"
        if not self._holds(stratified_z(self._at_equal_lengths(is_a_ahead)), level):
            return "ahead only after more steps" if is_a_ahead else "trails longer runs: no verdict"
        return f"{'more' if is_a_ahead else 'less'} often than not"


def pair_verdicts(
    boards: Mapping[str, Board], pairs: Sequence[tuple[Competitor, Competitor]], sign: int
) -> list[str]:
    """Whether a run of the first beats a run of the second, with Holm's correction over the pairs."""
    tested = [_Pair(boards, *pair) for pair in pairs]
    level = holm_level([_p_value(test.z) for test in tested if test.has_enough_runs])
    return [test.verdict(level, sign) for test in tested]
