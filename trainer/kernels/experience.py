"""Experience as rows of floats: four flags and numbers, the observation, the action, the next observation."""

import math

import numpy as np

from rlboard.trainer.envs.normalize import CLIP, EPSILON
from rlboard.trainer.kernels.compiling import Doubles, Indices, Matrix, Vector, inlined, kernel

REWARD, TERMINATED, TRUNCATED, PRESENT, OBSERVATION = range(5)

F, U = np.float32, np.uint64


@inlined
def _scramble(x: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64 (Steele et al. 2014)."""
    x = (x ^ (x >> U(30))) * U(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> U(27))) * U(0x94D049BB133111EB)
    return x ^ (x >> U(31))


@kernel
def pick(picks: Indices, seed: int, update: int, size: int) -> None:
    """Uniform, with replacement, and settled by the seed and the number of the update alone."""
    state = _scramble(_scramble(U(seed)) + U(update))
    for i in range(len(picks)):
        state += U(0x9E3779B97F4A7C15)
        picks[i] = (_scramble(state) >> U(32)) * U(size) >> U(32)


@kernel
def append(ring: Matrix, rows: Matrix, added: int) -> int:
    """Adds the rows that are present to the `added` so far, and returns the new count."""
    for i in range(len(rows)):
        if rows[i, PRESENT]:
            slot = added % len(ring)
            for column in range(rows.shape[1]):
                ring[slot, column] = rows[i, column]
            added += 1
    return added


@kernel
def pick_present(rows: Matrix, picks: Indices, filled: int) -> int:
    """Lists those of the first `filled` rows that are present, and returns their count."""
    count = 0
    for i in range(filled):
        if rows[i, PRESENT]:
            picks[count] = i
            count += 1
    return count


@kernel
def gather(
    rows: Matrix, picks: Indices, into: Matrix, first: int, width: int, start: int, count: int
) -> None:
    """`width` columns from `first` on, of the rows that `count` picks from `start` on name."""
    for i in range(count):
        row = rows[picks[start + i], first:]
        for column in range(width):
            into[i, column] = row[column]


@inlined
def argmax(values: Vector) -> int:
    """As NumPy's, where the first NaN wins. To load a kernel that calls NumPy's, numba imports SciPy."""
    best = 0
    for each in range(len(values)):
        if math.isnan(values[each]):
            return each
        if values[each] > values[best]:
            best = each
    return best


@inlined
def bellman_target(row: Vector, next_value: np.float32, gamma: float) -> np.float32:
    """A time limit is not an ending, so only `terminated` stops the bootstrap."""
    return F(row[REWARD] if row[TERMINATED] else row[REWARD] + F(gamma) * next_value)


@kernel
def generalised_advantages(
    rollout: Matrix,
    value: Vector,
    next_value: Vector,
    advantage: Vector,
    rows: int,
    gamma: float,
    lam: float,
    count: int,
) -> None:
    """Each step of the rollout is `rows` rows."""
    for i in range(count - 1, -1, -1):
        advantage[i] = bellman_target(rollout[i], next_value[i], gamma) - value[i]
        if i + rows < count and not (rollout[i, TERMINATED] or rollout[i, TRUNCATED]):
            advantage[i] += F(gamma * lam) * advantage[i + rows]


@inlined
def _merge(
    mean: float, variance: float, count: float, total: float, squares: float, size: int
) -> tuple[float, float]:
    """`total` and `squares` sum a batch's distances from `mean`."""
    shift = total / (count + size)
    return mean + shift, (variance * count + squares) / (count + size) - shift * shift


@inlined
def _clipped(value: float, variance: float) -> float:
    scaled = value / math.sqrt(variance + EPSILON)
    return CLIP if scaled > CLIP else -CLIP if scaled < -CLIP else scaled


@kernel
def update_moments(rows: Matrix, mean: Doubles, variance: Doubles, count: float) -> float:
    """Takes in the observations of those who were present at the last step. Returns the new count."""
    size = 0
    for column in range(len(mean)):
        total, squares, size = 0.0, 0.0, 0
        for row in range(len(rows)):
            if rows[row, PRESENT]:
                distance = rows[row, OBSERVATION + column] - mean[column]
                total, squares, size = total + distance, squares + distance * distance, size + 1
        mean[column], variance[column] = _merge(mean[column], variance[column], count, total, squares, size)
    return count + size


@kernel
def standardise(rows: Matrix, mean: Doubles, variance: Doubles, first: int) -> None:
    for row in range(len(rows)):
        for column in range(len(mean)):
            rows[row, first + column] = _clipped(rows[row, first + column] - mean[column], variance[column])


@kernel
def scale_rewards(rows: Matrix, returns: Doubles, moments: Doubles, gamma: float) -> None:
    """`moments` holds the mean, the variance and the count of the discounted `returns`."""
    total, squares, size = 0.0, 0.0, 0
    for row in range(len(rows)):
        returns[row] = returns[row] * gamma + rows[row, REWARD]
        if rows[row, PRESENT]:
            distance = returns[row] - moments[0]
            total, squares, size = total + distance, squares + distance * distance, size + 1
    moments[0], moments[1] = _merge(moments[0], moments[1], moments[2], total, squares, size)
    moments[2] += size
    for row in range(len(rows)):
        rows[row, REWARD] = _clipped(rows[row, REWARD], moments[1])
        if rows[row, TERMINATED] or rows[row, TRUNCATED]:
            returns[row] = 0
