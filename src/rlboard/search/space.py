"""Points of a search space: drawing them, listing them, and scaling their values to and from 0 to 1."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

from numpy.random import Generator

from rlboard.spec.sweep import Dimension, Space

Point = dict[str, Any]


def to_unit(dimension: Dimension, value: float) -> float:
    """Where a value lies in its range, from 0 to 1. A `log_uniform` range is measured in logarithms."""
    assert dimension.bounds
    scale = math.log if dimension.log_uniform else float
    low, high = map(scale, dimension.bounds)
    return (scale(value) - low) / (high - low)


def clamp(dimension: Dimension, value: float) -> float:
    """The nearest allowed value, rounded to four significant digits if the range is wide enough."""
    assert dimension.bounds
    low, high = dimension.bounds
    short = float(f"{value:.4g}")
    if dimension.int_uniform:
        value = round(value)
    elif abs(short - value) < (high - low) / 1000:
        value = short
    return min(max(value, low), high)


def from_unit(dimension: Dimension, fraction: float) -> float:
    """The inverse of `to_unit`."""
    assert dimension.bounds
    low, high = dimension.bounds
    if dimension.log_uniform:
        return clamp(dimension, math.exp((1 - fraction) * math.log(low) + fraction * math.log(high)))
    return clamp(dimension, low + fraction * (high - low))


def draw(dimension: Dimension, random: Generator) -> Any:
    if dimension.choice:
        return dimension.choice[random.integers(len(dimension.choice))]
    if dimension.int_uniform:
        return int(random.integers(*dimension.int_uniform, endpoint=True))
    return from_unit(dimension, random.random())


def draw_point(space: Space, random: Generator) -> Point:
    """Draw a random point. Names are drawn in sorted order, so the order in the spec makes no difference."""
    drawn = {name: draw(space[name], random) for name in sorted(space)}
    return {name: drawn[name] for name in space}


def count_points(space: Space) -> float:
    """The number of points in the space, which is infinite if it has a continuous range."""

    def count(dimension: Dimension) -> float:
        if dimension.int_uniform:
            return dimension.int_uniform[1] - dimension.int_uniform[0] + 1
        return len(dimension.choice) if dimension.choice else math.inf

    return math.prod(map(count, space.values()))


def distinct_points(space: Space, count: int, random: Generator) -> list[Point]:
    """Draw `count` different points, or fewer if the space has no more."""
    points: dict[str, Point] = {}
    for _ in range(100 * count):
        if len(points) < min(count, count_points(space)):
            points.setdefault(repr(point := draw_point(space, random)), point)
    return list(points.values())


def grid_points(space: Space) -> Iterator[Point]:
    """Every combination of the space's values."""

    def values_of(dimension: Dimension) -> Iterable[Any]:
        if dimension.int_uniform:
            return range(dimension.int_uniform[0], dimension.int_uniform[1] + 1)
        return dimension.choice or ()

    columns = map(values_of, space.values())
    return (dict(zip(space, values, strict=True)) for values in itertools.product(*columns))
