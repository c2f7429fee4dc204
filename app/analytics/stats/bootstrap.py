"""Statistics over several environments (Agarwal et al. 2021), with a stratified bootstrap.

A resample is held as weights: how many times each run was drawn. Each statistic is then a running sum, and
weights of 1 give that of the sample itself. A row of weights has the runs of all environments side by side,
so that the work on resamples has no loop over environments.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rlboard.stats.confidence_intervals import t_quantile

Array = NDArray[np.float64]
ByEnv = Mapping[str, Array]
Statistic = Callable[[Array], Array]
"""Gives a value for each row of weights. What does not depend on them was computed beforehand."""

RESAMPLES = 2000
ENOUGH_SEEDS = 10
"""The seeds needed in each environment, for the percentile interval."""
_WEIGHTS_AT_ONCE = 1_000_000


def _sizes(scores: ByEnv) -> NDArray[np.int64]:
    return np.array([len(values) for values in scores.values()])


def unit_weights(scores: ByEnv) -> Array:
    """The weights that give a statistic of the sample itself."""
    return np.ones((1, _sizes(scores).sum()))


def resample(samples: Sequence[ByEnv]) -> Iterator[list[Array]]:
    """Yield chunks of weights for each sample. Runs are drawn within each environment, from a fixed seed."""
    random = np.random.default_rng(0)
    sizes = [_sizes(scores) for scores in samples]
    # For each run: where its environment's runs start, and how many they are.
    strata = [(np.repeat(counts.cumsum() - counts, counts), np.repeat(counts, counts)) for counts in sizes]
    chunk = max(1, _WEIGHTS_AT_ONCE // max(1, sum(len(starts) for starts, _ in strata)))

    def draw(starts: NDArray[np.int64], size: NDArray[np.int64], count: int) -> Array:
        runs = len(starts)
        drawn = (random.random((count, runs)) * size).astype(np.int64)
        drawn += starts + runs * np.arange(count)[:, np.newaxis]
        return np.bincount(drawn.ravel(), minlength=count * runs).reshape(count, runs).astype(np.float64)

    for done in range(0, RESAMPLES, chunk):
        yield [draw(starts, size, min(chunk, RESAMPLES - done)) for starts, size in strata]


def interval(estimate: Array, resampled: Sequence[Array], samples: Sequence[ByEnv]) -> Array | None:
    """The low and the high end of a 95% interval, for a statistic of these samples.

    It is the percentile interval. With few seeds that is too narrow, so there Student's interval is
    taken on the bootstrap's standard error. None if a sample has one run in every environment.
    """
    runs = [sum(map(len, scores.values())) for scores in samples]
    degrees, total = min((count - len(scores), count) for count, scores in zip(runs, samples, strict=True))
    if degrees == 0:
        return None
    draws = np.concatenate(resampled)
    if all(len(values) >= ENOUGH_SEEDS for scores in samples for values in scores.values()):
        return np.asarray(np.percentile(draws, [2.5, 97.5], axis=0))
    # A resample's variance has the divisor n where the unbiased one has n - 1.
    half = t_quantile(degrees) * math.sqrt(total / degrees) * (draws - estimate).std(axis=0)
    return np.array([estimate - half, estimate + half])


def _running(weights: Array) -> Array:
    """For each resample, how much weight lies before each run, and in all."""
    before = np.zeros((len(weights), weights.shape[1] + 1))
    np.cumsum(weights, axis=1, out=before[:, 1:])
    return before


def _pooled(scores: ByEnv) -> tuple[Array, Statistic]:
    """The sorted scores, and what gives the running weights in that order.

    Each environment weighs the same however many runs it has. The weights add up to the number of runs.
    """
    values, sizes = np.concatenate(list(scores.values())), _sizes(scores)
    order = np.argsort(values, kind="stable")
    shares = np.repeat(len(values) / len(sizes) / sizes, sizes)[order]
    return values[order], lambda weights: _running(weights.take(order, axis=1) * shares)


def interquartile_mean(scores: ByEnv, whole_runs: bool) -> Statistic:
    """The mean without the lowest and the highest quarter. `whole_runs` rounds those down."""
    values, running = _pooled(scores)
    cut = len(values) // 4 if whole_runs else len(values) / 4

    def statistic(weights: Array) -> Array:
        kept = np.diff(running(weights).clip(cut, len(values) - cut), axis=1)
        return np.asarray(kept @ values / kept.sum(axis=1))

    return statistic


def shares_above(scores: ByEnv, thresholds: Array) -> Statistic:
    """The performance profile."""
    values, running = _pooled(scores)
    places = np.searchsorted(values, thresholds, "right")

    def statistic(weights: Array) -> Array:
        before = running(weights)
        return np.asarray(1 - before[:, places] / before[:, -1:])

    return statistic


def probability_of_improvement(a: ByEnv, b: ByEnv) -> Callable[[Array, Array], Array]:
    """P(a > b) + P(a = b) / 2, averaged over the environments, which both have in the same order."""
    a_sizes, b_sizes = _sizes(a), _sizes(b)
    starts = b_sizes.cumsum() - b_sizes
    order = np.concatenate([start + np.argsort(b[env]) for env, start in zip(a, starts, strict=True)])
    # For each run of a, the places in that order of b's first equal run and of its first higher one.
    own_start = np.repeat(starts, a_sizes)
    below, up_to = (
        own_start + np.concatenate([np.searchsorted(np.sort(b[env]), a[env], side) for env in a])
        for side in ("left", "right")
    )

    def statistic(a_weights: Array, b_weights: Array) -> Array:
        before = _running(b_weights.take(order, axis=1))
        # The weights of each environment add up to its number of runs, so those before it are constant.
        beaten = (before.take(below, axis=1) + before.take(up_to, axis=1)) / 2 - own_start
        wins = np.add.reduceat(a_weights * beaten, a_sizes.cumsum() - a_sizes, axis=1)
        return np.asarray((wins / (a_sizes * b_sizes)).mean(axis=1))

    return statistic
