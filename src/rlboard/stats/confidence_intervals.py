"""The confidence interval of some seeds' mean score, and tests of the difference between two means.

They use Student's t, because with 3 to 10 seeds the normal approximation and the bootstrap both cover the
true mean far less often than they claim.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

ALPHA = 0.05
"""The most often that a board, or a table of pairs, may name a winner among equals."""

# Scores that differ by less than this share of their size differ only through rounding.
_ROUNDING = 1e-12


class Sample(NamedTuple):
    """The size, mean and variance of some seeds' scores."""

    n: int
    mean: float
    variance: float | None
    """The unbiased variance, or None for one value."""

    @classmethod
    def of(cls, values: Iterable[float]) -> "Sample":
        # Sorted, so that the rounding does not depend on the order in which the runs were found.
        values = sorted(values)
        n = len(values)
        # Measured from the first value, so that equal values have exactly their own mean and no variance.
        mean = values[0] + sum(value / n - values[0] / n for value in values)
        mean = mean if math.isfinite(mean) else sum(value / n for value in values)
        variance = sum((value - mean) * (value - mean) for value in values) / (n - 1) if n > 1 else math.nan
        if math.sqrt(variance) <= _ROUNDING * abs(mean):
            variance = 0.0
        return cls(n, mean, variance if math.isfinite(variance) else None)


@lru_cache(maxsize=4096)
def t_quantile(degrees: float, alpha: float = ALPHA) -> float:
    """The factor of a two-sided interval, 95% by default, by Student's t with these degrees of freedom."""
    # Imported on first use, because it would add a quarter of a second to every start.
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 1 - alpha / 2))


def mean_interval(sample: Sample, alpha: float = ALPHA) -> tuple[float, float] | None:
    """The interval of a mean. None for one seed, and for equal ones, which show no variation."""
    if not sample.variance:
        return None
    half = t_quantile(sample.n - 1, alpha) * math.sqrt(sample.variance / sample.n)
    return sample.mean - half, sample.mean + half


def _welch(a: Sample, b: Sample) -> tuple[float, float] | None:
    """The standard error of the difference of the means, and its degrees of freedom."""
    if a.variance is None or b.variance is None:
        return None
    squared_error = a.variance / a.n + b.variance / b.n
    if squared_error == 0:
        return None
    share = a.variance / a.n / squared_error
    return math.sqrt(squared_error), 1 / (share**2 / (a.n - 1) + (1 - share) ** 2 / (b.n - 1))


def welch_interval(a: Sample, b: Sample, alpha: float = ALPHA) -> tuple[float, float] | None:
    """The interval of a's mean minus b's, without assuming that their variances are equal."""
    if (found := _welch(a, b)) is None:
        return None
    error, degrees = found
    half = t_quantile(degrees, alpha) * error
    return a.mean - b.mean - half, a.mean - b.mean + half


@lru_cache(maxsize=8192)
def p_value(a: Sample, b: Sample) -> float:
    """The two-sided p-value of Welch's test, or if neither varies, of an exact permutation test.

    It is 1 if either has one seed.
    """
    from scipy.special import stdtr

    if a.variance is None or b.variance is None or math.isclose(a.mean, b.mean, rel_tol=_ROUNDING):
        return 1.0
    if found := _welch(a, b):
        error, degrees = found
        return float(2 * stdtr(degrees, -abs(a.mean - b.mean) / error))
    # Of all ways to deal the values, one gives this difference, and with equal sizes one gives its opposite.
    return (2 if a.n == b.n else 1) / math.comb(a.n + b.n, a.n)


def holm_level(p_values: Sequence[float]) -> float:
    """The level up to which these p-values are significant by Holm's correction."""
    for passed, p in enumerate(sorted(p_values)):
        if p > (level := ALPHA / (len(p_values) - passed)):
            return level
    return ALPHA


def missed_failure_rate(seeds: int) -> float:
    """The highest rate of failure that this many seeds would all escape one time in twenty."""
    return float(1 - ALPHA ** (1 / seeds))
