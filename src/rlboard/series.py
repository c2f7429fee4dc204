"""One metric of one run, as arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Series(NamedTuple):
    """One metric of one run. NaN is a gap, or an unknown time. The index returns it sorted by step."""

    step: NDArray[np.int64]
    time: NDArray[np.float64]
    value: NDArray[np.float64]

    def select(self, which: slice | NDArray[Any]) -> "Series":
        return Series(self.step[which], self.time[which], self.value[which])

    def between(self, first: int | None, last: int | None) -> "Series":
        """Return the points from step `first` to step `last`, both included."""
        start = None if first is None else np.searchsorted(self.step, first, "left")
        stop = None if last is None else np.searchsorted(self.step, last, "right")
        return self.select(slice(start, stop))


EMPTY_SERIES = Series(np.empty(0, np.int64), np.empty(0), np.empty(0))
