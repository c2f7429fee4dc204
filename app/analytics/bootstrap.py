"""Statistics over several environments (Agarwal et al. 2021), with a stratified bootstrap.

A resample is held as weights: how many times each run was drawn. Scores are then sorted only once, and
each statistic is a running sum. Weights of 1 give the statistic of the sample itself.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rlboard.app.analytics.intervals import t_quantile

Array = NDArray[np.float64]
ByEnv = Mapping[str, Array]

RESAMPLES = 2000
ENOUGH_SEEDS = 10
"""In each environment, for the percentile interval."""
_WEIGHTS_AT_ONCE = 1_000_000


def unit_weights(scores: ByEnv) -> ByEnv:
    return {env: np.ones((1, len(values))) for env, values in scores.items()}


def resample(samples: Sequence[ByEnv]) -> Iterator[list[ByEnv]]:
    """Chunks of weights for each sample. Runs are drawn within each environment, from a fixed seed."""
    random = np.random.default_rng(0)
    runs = sum(len(values) for scores in samples for values in scores.values())
    chunk = max(1, _WEIGHTS_AT_ONCE // max(1, runs))

    def draw(size: int, count: int) -> Array:
        drawn = random.integers(size, size=(count, size)) + size * np.arange(count)[:, np.newaxis]
        return np.bincount(drawn.ravel(), minlength=count * size).reshape(count, size).astype(np.float64)

    for done in range(0, RESAMPLES, chunk):
        count = min(chunk, RESAMPLES - done)
        yield [{env: draw(len(values), count) for env, values in scores.items()} for scores in samples]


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


def _running(values: Array, weights: Array) -> tuple[Array, Array]:
    """The sorted values; and for each resample, how much weight lies before each, and in all."""
    order = np.argsort(values, kind="stable")
    return values[order], np.pad(weights[:, order].cumsum(axis=1), ((0, 0), (1, 0)))


def _pooled(scores: ByEnv, weights: ByEnv) -> tuple[Array, Array]:
    """Each environment weighs the same however many runs it has. The weights add up to the number of runs."""
    values = np.concatenate(list(scores.values()))
    share = len(values) / len(scores)
    return _running(values, np.hstack([weights[env] * (share / len(scores[env])) for env in scores]))


def interquartile_mean(scores: ByEnv, weights: ByEnv, whole_runs: bool) -> Array:
    """The mean without the lowest and the highest quarter. `whole_runs` rounds those down."""
    values, before = _pooled(scores, weights)
    cut = len(values) // 4 if whole_runs else len(values) / 4
    kept = np.diff(before.clip(cut, len(values) - cut), axis=1)
    return np.asarray(kept @ values / kept.sum(axis=1))


def shares_above(scores: ByEnv, weights: ByEnv, thresholds: Array) -> Array:
    """The performance profile."""
    values, before = _pooled(scores, weights)
    return np.asarray(1 - before[:, np.searchsorted(values, thresholds, "right")] / before[:, -1:])


def probability_of_improvement(a: ByEnv, a_weights: ByEnv, b: ByEnv, b_weights: ByEnv) -> Array:
    """P(a > b) + P(a = b) / 2, averaged over the environments that both have."""
    chances = []
    for env in (env for env in a if env in b):
        values, before = _running(b[env], b_weights[env])
        below, up_to = (before[:, np.searchsorted(values, a[env], side)] for side in ("left", "right"))
        chances.append((a_weights[env] * (below + up_to) / 2).sum(axis=1) / (len(a[env]) * len(values)))
    return np.asarray(np.mean(chances, axis=0))
