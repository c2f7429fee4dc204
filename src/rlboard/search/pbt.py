"""How PBT explores (Jaderberg et al. 2017): the donor's parameters, a little changed."""

import math
from typing import Any

from numpy.random import Generator

from rlboard.search.space import Point, draw, within
from rlboard.spec.sweep import Dimension, Space

RESAMPLE_CHANCE = 0.25
FACTORS = (0.8, 1.2)


def _perturb(dimension: Dimension, value: Any, random: Generator) -> Any:
    if random.random() < RESAMPLE_CHANCE:
        return draw(dimension, random)
    if dimension.choice:
        return value
    moved = value * FACTORS[random.integers(2)]
    if dimension.int_uniform:
        # Away from the old value, or a small one would never move.
        moved = math.ceil(moved) if moved > value else math.floor(moved)
    return within(dimension, moved)


def explore(space: Space, donor: Point, random: Generator) -> Point:
    return donor | {name: _perturb(space[name], donor[name], random) for name in sorted(space)}
