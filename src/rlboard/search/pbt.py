"""PBT's explore step (Jaderberg et al. 2017): perturb or resample each of the donor's parameters."""

import math
from typing import Any

from numpy.random import Generator

from rlboard.search.space import Point, clamp, draw
from rlboard.spec.sweep import Dimension, Space

RESAMPLE_PROBABILITY = 0.25
FACTORS = (0.8, 1.2)


def _perturb(dimension: Dimension, value: Any, random: Generator) -> Any:
    if random.random() < RESAMPLE_PROBABILITY:
        return draw(dimension, random)
    if dimension.choice:
        return value
    moved = value * FACTORS[random.integers(2)]
    if dimension.int_uniform:
        # Round away from the old value, or a small one would never move.
        moved = math.ceil(moved) if moved > value else math.floor(moved)
    return clamp(dimension, moved)


def explore(space: Space, donor: Point, random: Generator) -> Point:
    """New parameters for a member that has just copied `donor`."""
    return donor | {name: _perturb(space[name], donor[name], random) for name in sorted(space)}
