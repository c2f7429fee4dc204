"""One round of selection in PBT or PB2: members that are behind copy members that lead, and explore.

The result depends only on the sweep's seed and the scores so far, and not on which member finished first.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from rlboard.rundir.sweeps import Copy, Round
from rlboard.search import exploit, pbt
from rlboard.search.history import current_params
from rlboard.search.space import Point
from rlboard.spec.sweep import SweepSpec


def select(
    spec: SweepSpec, initial: Sequence[Point], earlier: Sequence[Round], ended: Round, horizon: int
) -> Round:
    """The round `ended`, with its copies or the reason for none. `horizon` is the number of intervals."""
    random = np.random.default_rng([spec.seed, len(earlier) + 1])
    pairs, reason = exploit.choose(spec, [*earlier, ended], horizon, random)
    if spec.method == "pb2" and pairs:
        # Imported here, since SciPy is slow to load.
        from rlboard.search import pb2

        points = pb2.explore(spec.space, initial, [*earlier, ended], pairs, horizon, random)
    else:
        params = current_params(initial, earlier)
        points = [pbt.explore(spec.space, params[donor], random) for _, donor in pairs]
    copies = [Copy(ended.step, *pair, point) for pair, point in zip(pairs, points, strict=True)]
    return msgspec.structs.replace(ended, copies=copies, reason=reason)
