"""`envs/normalize.py` as kernels."""

import math

from rlboard.trainer.constants import NORMALIZE_CLIP, NORMALIZE_EPSILON
from rlboard.trainer.kernels.compiling import Doubles, Flags, Matrix, Vector, inlined, kernel


@inlined
def _merge(
    mean: float, variance: float, count: float, total: float, squares: float, size: int
) -> tuple[float, float]:
    """The mean and variance with a batch added. `total` and `squares` sum its distances from `mean`."""
    shift = total / (count + size)
    return mean + shift, (variance * count + squares) / (count + size) - shift * shift


@inlined
def _scale_and_clip(value: float, variance: float) -> float:
    scaled = value / math.sqrt(variance + NORMALIZE_EPSILON)
    if scaled > NORMALIZE_CLIP:
        return NORMALIZE_CLIP
    return -NORMALIZE_CLIP if scaled < -NORMALIZE_CLIP else scaled


@kernel
def update_moments(
    observations: Matrix, present: Flags, mean: Doubles, variance: Doubles, count: float
) -> float:
    """Adds the observations of the rows that are present to the running moments. Returns the new count."""
    size = 0
    for column in range(len(mean)):
        total, squares, size = 0.0, 0.0, 0
        for row in range(len(observations)):
            if present[row]:
                distance = observations[row, column] - mean[column]
                total, squares, size = total + distance, squares + distance * distance, size + 1
        mean[column], variance[column] = _merge(mean[column], variance[column], count, total, squares, size)
    return count + size


@kernel
def standardise(observations: Matrix, mean: Doubles, variance: Doubles) -> None:
    for row in range(len(observations)):
        for column in range(len(mean)):
            centred = observations[row, column] - mean[column]
            observations[row, column] = _scale_and_clip(centred, variance[column])


@kernel
def scale_rewards(
    reward: Vector,
    terminated: Flags,
    truncated: Flags,
    present: Flags,
    returns: Doubles,
    mean: Doubles,
    variance: Doubles,
    gamma: float,
    count: float,
) -> float:
    """`mean`, `variance` and `count` are the moments of the discounted `returns`. Returns the new count."""
    total, squares, size = 0.0, 0.0, 0
    for row in range(len(reward)):
        returns[row] = returns[row] * gamma + reward[row]
        if present[row]:
            distance = returns[row] - mean[0]
            total, squares, size = total + distance, squares + distance * distance, size + 1
    mean[0], variance[0] = _merge(mean[0], variance[0], count, total, squares, size)
    for row in range(len(reward)):
        reward[row] = _scale_and_clip(reward[row], variance[0])
        if terminated[row] or truncated[row]:
            returns[row] = 0
    return count + size
