"""Cautious pruning: the evaluations that a trial must reach on the way, or else stop.

The bars are set when the trial is chosen, from the same finished trials that chose it, and its worker
compares its own evaluations with them. So pruning does not depend on what else is training at the time.
"""

import math
import statistics
from collections.abc import Sequence

from rlboard.rundir.trials import TrialResult
from rlboard.spec.pruning import PRUNING_SHARES

LEAST_FINISHED = 5
_LEAST_LEADERS = 3


def pruning_bars(results: Sequence[TrialResult], sign: int) -> list[float | None]:
    """The bar at each of `PRUNING_SHARES`. There are none until enough trials have finished.

    A bar is the median of what finished trials had reached by then. It is lowered to what the slowest of
    their top quarter had reached, so where good settings start slowly, slow starters are spared.
    """
    finished = [result for result in results if result.state == "finished" and result.best_so_far]
    if len(finished) < LEAST_FINISHED:
        return []
    finished.sort(key=lambda result: -sign * (result.score or 0.0))
    leaders = max(_LEAST_LEADERS, math.ceil(len(finished) / 4))
    bars: list[float | None] = []
    for place in range(len(PRUNING_SHARES)):
        values = (result.best_so_far[place] for result in finished)
        reached = [-math.inf if value is None else sign * value for value in values]
        bar = min(statistics.median(reached), *reached[:leaders])
        bars.append(sign * bar if math.isfinite(bar) else None)
    return bars
