"""The exact permutation test of the difference between two means, for a few seeds on each side."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_ROUNDING = 1e-12


def _sums_by_size(values: Sequence[float]) -> list[NDArray[np.float64]]:
    """For each size, the sums of all subsets of that size."""
    sums, sizes = np.zeros(1), np.zeros(1, dtype=np.int64)
    for value in values:
        sums, sizes = np.concatenate([sums, sums + value]), np.concatenate([sizes, sizes + 1])
    return [sums[sizes == size] for size in range(len(values) + 1)]


def permutation_p_value(a: Sequence[float], b: Sequence[float]) -> float:
    """The share of all ways to deal the values into two equal halves that part the means at least as far.

    It holds whatever the shape of the scores. Its cost doubles with each seed.
    """
    if len(a) != len(b):
        raise ValueError("the two sides must have as many values")
    higher, lower = (a, b) if math.fsum(a) >= math.fsum(b) else (b, a)
    tie = _ROUNDING * max(map(abs, [*a, *b]))
    # Each deal swaps some values of one side for as many of the other. Count those that keep the lead.
    as_far = sum(
        int(np.searchsorted(np.sort(given), taken + tie, side="right").sum())
        for given, taken in zip(_sums_by_size(higher), _sums_by_size(lower), strict=True)
    )
    return min(2 * as_far / math.comb(2 * len(a), len(a)), 1.0)
