"""Points of a search space: drawing them, listing them, and laying their ranges out from 0 to 1."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from numpy.random import Generator

from rlboard.spec.sweep import Dimension, Space

Point = dict[str, Any]


def to_unit(dimension: Dimension, value: float) -> float:
    assert dimension.bounds
    warp = math.log if dimension.log_uniform else float
    low, high = map(warp, dimension.bounds)
    return (warp(value) - low) / (high - low)


def within(dimension: Dimension, value: float) -> float:
    """The nearest value that it allows, in four significant digits where its range is wide enough."""
    assert dimension.bounds
    low, high = dimension.bounds
    short = float(f"{value:.4g}")
    if dimension.int_uniform:
        value = round(value)
    elif abs(short - value) < (high - low) / 1000:
        value = short
    return min(max(value, low), high)


def from_unit(dimension: Dimension, share: float) -> float:
    assert dimension.bounds
    low, high = dimension.bounds
    if dimension.log_uniform:
        return within(dimension, math.exp((1 - share) * math.log(low) + share * math.log(high)))
    return within(dimension, low + share * (high - low))


def draw(dimension: Dimension, random: Generator) -> Any:
    if dimension.choice:
        return dimension.choice[random.integers(len(dimension.choice))]
    if dimension.int_uniform:
        return int(random.integers(*dimension.int_uniform, endpoint=True))
    return from_unit(dimension, random.random())


def draw_point(space: Space, random: Generator) -> Point:
    """In the order of the names, so that it does not depend on how the space was written."""
    drawn = {name: draw(space[name], random) for name in sorted(space)}
    return {name: drawn[name] for name in space}


def count_points(space: Space) -> float:
    def count(each: Dimension) -> float:
        if each.int_uniform:
            return each.int_uniform[1] - each.int_uniform[0] + 1
        return len(each.choice) if each.choice else math.inf

    return math.prod(map(count, space.values()))


def distinct_points(space: Space, count: int, random: Generator) -> list[Point]:
    """Fewer, if the space has no more."""
    points: dict[str, Point] = {}
    for _ in range(100 * count):
        if len(points) < min(count, count_points(space)):
            points.setdefault(repr(point := draw_point(space, random)), point)
    return list(points.values())


def grid_points(space: Space) -> Iterator[Point]:
    columns = (
        range(each.int_uniform[0], each.int_uniform[1] + 1) if each.int_uniform else each.choice or ()
        for each in space.values()
    )
    return (dict(zip(space, values, strict=True)) for values in itertools.product(*columns))
