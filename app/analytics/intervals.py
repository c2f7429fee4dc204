"""95% intervals over seeds.

They are Student's t, because with 3 to 10 seeds the normal approximation and the bootstrap both cover
the true mean far less often than they claim.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple


class Sample(NamedTuple):
    n: int
    mean: float
    variance: float | None
    """Unbiased; None for one value."""

    @classmethod
    def of(cls, values: Sequence[float]) -> "Sample":
        n = len(values)
        # Measured from the first value, so that equal values have exactly their own mean and no variance.
        mean = values[0] + sum(value / n - values[0] / n for value in values)
        mean = mean if math.isfinite(mean) else sum(value / n for value in values)
        variance = sum((value - mean) * (value - mean) for value in values) / (n - 1) if n > 1 else math.nan
        return cls(n, mean, variance if math.isfinite(variance) else None)


@lru_cache(maxsize=4096)
def t_quantile(degrees: float) -> float:
    # Imported on first use, because it would add a quarter of a second to every start.
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))


def mean_interval(sample: Sample) -> tuple[float, float] | None:
    if sample.variance is None:
        return None
    half = t_quantile(sample.n - 1) * math.sqrt(sample.variance / sample.n)
    return sample.mean - half, sample.mean + half


def welch_interval(a: Sample, b: Sample) -> tuple[float, float] | None:
    """For a's mean minus b's, without assuming that their variances are equal."""
    if a.variance is None or b.variance is None:
        return None
    difference, squared_error = a.mean - b.mean, a.variance / a.n + b.variance / b.n
    if squared_error == 0:
        return difference, difference
    share = a.variance / a.n / squared_error
    degrees = 1 / (share**2 / (a.n - 1) + (1 - share) ** 2 / (b.n - 1))
    half = t_quantile(degrees) * math.sqrt(squared_error)
    return difference - half, difference + half


def too_close_to_call(a: Sample, b: Sample) -> bool:
    interval = welch_interval(a, b)
    return interval is None or interval[0] <= 0 <= interval[1]
