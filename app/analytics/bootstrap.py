"""Statistics over several environments (Agarwal et al. 2021), with a stratified bootstrap.

A resample is held as weights: how many times each run was drawn. Scores are then sorted only once, and
each statistic is a running sum. Weights of 1 give the statistic of the sample itself.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
ByEnv = Mapping[str, Array]

RESAMPLES = 2000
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


def percentile_interval(chunks: Sequence[Array]) -> Array:
    return np.asarray(np.percentile(np.concatenate(chunks), [2.5, 97.5], axis=0))


def _running(values: Array, weights: Array) -> tuple[Array, Array]:
    """The sorted values; and for each resample, how much weight lies before each, and in all."""
    order = np.argsort(values, kind="stable")
    return values[order], np.pad(weights[:, order].cumsum(axis=1), ((0, 0), (1, 0)))


def _pooled(scores: ByEnv, weights: ByEnv) -> tuple[Array, Array]:
    return _running(np.concatenate(list(scores.values())), np.hstack([weights[env] for env in scores]))


def interquartile_mean(scores: ByEnv, weights: ByEnv) -> Array:
    """The mean of all scores but the lowest and the highest quarter, each rounded down."""
    values, before = _pooled(scores, weights)
    cut = len(values) // 4
    return np.asarray(np.diff(before.clip(cut, len(values) - cut), axis=1) @ values / (len(values) - 2 * cut))


def shares_above(scores: ByEnv, weights: ByEnv, thresholds: Array) -> Array:
    """The performance profile."""
    values, before = _pooled(scores, weights)
    return np.asarray(1 - before[:, np.searchsorted(values, thresholds, "right")] / len(values))


def probability_of_improvement(a: ByEnv, a_weights: ByEnv, b: ByEnv, b_weights: ByEnv) -> Array:
    """P(a > b) + P(a = b) / 2, averaged over the environments that both have."""
    chances = []
    for env in (env for env in a if env in b):
        values, before = _running(b[env], b_weights[env])
        below, up_to = (before[:, np.searchsorted(values, a[env], side)] for side in ("left", "right"))
        chances.append((a_weights[env] * (below + up_to) / 2).sum(axis=1) / (len(a[env]) * len(values)))
    return np.asarray(np.mean(chances, axis=0))
