"""Pocock's level: the p-value to ask for at each of several looks, so that all of them err 5% of the time."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from rlboard.stats.confidence_intervals import ALPHA

_KERNEL_REACH = 6.0
"""In standard deviations. A normal step goes further about twice in a billion."""
_PRECISION = 1e-5


def _chance_of_crossing(level: float, looks: int) -> float:
    """How often a test between equals passes this two-sided level at any of some evenly spaced looks.

    The sum of the batches' differences is a random walk with normal steps. Its distribution is kept on a
    grid, and each look removes the part that lies beyond the boundary (Armitage, McPherson and Rowe, 1969).
    """
    boundary = NormalDist().inv_cdf(1 - level / 2)
    # The boundary moves outwards with each look, so many looks need a less fine grid.
    cell = min(0.01 * math.sqrt(looks), 0.1)
    reach = math.ceil(_KERNEL_REACH / cell)
    step = np.exp(-0.5 * np.square(cell * np.arange(-reach, reach + 1)))
    step /= step.sum()
    mass = np.ones(1)
    for look in range(1, looks + 1):
        mass = np.convolve(mass, step)
        cells_from_centre = np.abs(np.arange(len(mass)) - len(mass) // 2)
        share_inside = np.clip(boundary * math.sqrt(look) / cell - cells_from_centre + 0.5, 0, 1)
        mass = (mass * share_inside)[share_inside > 0]
    return 1 - float(mass.sum())


@cache
def pocock_level(looks: int) -> float:
    """The two-sided level for this many looks: 0.05 for one, 0.0294 for two, and 0.0142 for six."""
    if looks == 1:
        return ALPHA
    level = ALPHA / math.sqrt(looks)
    # The chance is nearly proportional to the level, so each correction gains about a digit.
    while abs((correction := ALPHA / _chance_of_crossing(level, looks)) - 1) > _PRECISION:
        level *= correction
    return level * correction
