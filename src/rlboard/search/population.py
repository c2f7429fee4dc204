"""One round of selection in PBT or PB2: the worst quarter copy members of the best quarter, and explore.

The result depends only on the sweep's seed and the scores so far, and not on which member finished first.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.random import Generator

from rlboard.rundir.sweeps import Copy, Round
from rlboard.search import pbt
from rlboard.search.history import current_params
from rlboard.search.space import Point
from rlboard.spec.sweep import SweepSpec


def choose_pairs(scores: Sequence[float | None], random: Generator) -> list[tuple[int, int]]:
    """The exploit step: pairs of a member and its donor. Ties break at random, so no member always loses."""
    ranked = [int(member) for member in random.permutation(len(scores)) if scores[member] is not None]
    ranked.sort(key=lambda member: scores[member] or 0.0)
    if len(ranked) < 2:
        return []
    quarter = max(1, len(ranked) // 4)
    return [(member, ranked[-1 - random.integers(quarter)]) for member in sorted(ranked[:quarter])]


def select(
    spec: SweepSpec, initial: Sequence[Point], earlier: Sequence[Round], ended: Round, horizon: int
) -> Round:
    """The round `ended`, with its copies filled in. `horizon` is the number of intervals in all."""
    random = np.random.default_rng([spec.seed, len(earlier) + 1])
    pairs = choose_pairs(ended.scores, random)
    if spec.method == "pb2" and pairs:
        # Imported here, since SciPy is slow to load.
        from rlboard.search import pb2

        points = pb2.explore(spec.space, initial, [*earlier, ended], pairs, horizon, random)
    else:
        params = current_params(initial, earlier)
        points = [pbt.explore(spec.space, params[donor], random) for _, donor in pairs]
    copies = [Copy(ended.step, *pair, point) for pair, point in zip(pairs, points, strict=True)]
    return msgspec.structs.replace(ended, copies=copies)
