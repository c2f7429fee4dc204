"""PB2's model of the change in return: a time-varying Gaussian process (Parker-Holder et al. 2020, 2021)."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

Array = NDArray[np.float64]


class Inputs(NamedTuple):
    """Points at which the process is observed or predicted, one in each row."""

    numbers: Array
    """The continuous inputs, each scaled to about 0 to 1."""
    categories: Array
    time: Array
    """Counted in intervals. If it were scaled to end at 1, the model would forget ever less of the past."""

    def joined(self, other: Self) -> "Inputs":
        return Inputs._make(np.concatenate(pair) for pair in zip(self, other, strict=True))


class Kernel(NamedTuple):
    """The covariance: a squared exponential, mixed with the overlap of categories, decaying in time."""

    variance: float
    length: float
    forgetting: float
    noise: float

    def __call__(self, a: Inputs, b: Inputs) -> Array:
        similarity = np.exp(-cdist(a.numbers, b.numbers, "sqeuclidean") / self.length)
        if a.categories.shape[1]:
            overlap = 1 - cdist(a.categories, b.categories, "hamming")
            similarity = similarity + overlap + similarity * overlap
        time_decay = (1 - self.forgetting) ** (np.abs(a.time[:, np.newaxis] - b.time) / 2)
        return np.asarray(self.variance * similarity * time_decay)

    def factor(self, known: Inputs) -> Array:
        """The Cholesky factor of the covariance of noisy observations at `known`."""
        covariance = self(known, known) + self.noise * np.eye(len(known.time))
        return np.asarray(np.linalg.cholesky(covariance), np.float64)


_LOWEST, _HIGHEST = Kernel(0.01, 0.05, 0.001, 0.001), Kernel(10, 20, 0.9, 2)
_STARTS = (Kernel(0.3, 0.5, 0.1, 0.3), Kernel(1, 3, 0.02, 0.02))


def fit_kernel(known: Inputs, values: Array) -> Kernel:
    """Choose the kernel's parameters by maximum marginal likelihood. The values must be standardised."""

    def cost(logs: Array) -> float:
        factor = Kernel(*np.exp(logs)).factor(known)
        return float(values @ cho_solve((factor, True), values) / 2 + np.log(factor.diagonal()).sum())

    bounds = np.log([_LOWEST, _HIGHEST]).T
    fits = (minimize(cost, np.log(start), bounds=bounds, options={"maxfun": 100}) for start in _STARTS)
    return Kernel(*np.exp(min(fits, key=lambda fit: fit.fun).x))


def beta(observations: int) -> float:
    """UCB's weight on the variance, which grows with the number of observations."""
    return 0.2 + max(0.0, math.log(0.4 * observations))


def upper_bound(kernel: Kernel, known: Inputs, values: Array, pending: Inputs, wanted: Inputs) -> Array:
    """The upper confidence bound at `wanted`.

    The `pending` points have no value yet, but soon will, so they already reduce the uncertainty.
    """
    mean = kernel(wanted, known) @ cho_solve((kernel.factor(known), True), values)
    tried = known.joined(pending)
    explained = solve_triangular(kernel.factor(tried), kernel(tried, wanted), lower=True)
    one = Inputs._make(column[:1] for column in wanted)
    variance = kernel(one, one).item() - (explained**2).sum(axis=0)
    return np.asarray(mean + math.sqrt(beta(len(values))) * np.sqrt(variance.clip(0)))
