"""Curves against wall time. Milliseconds stand in for steps, so the same thinning and averaging serve."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np

from rlboard.app.analytics.curves.batches import in_batches
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.readers.protocol import Series
from rlboard.app.readers.values import to_time
from rlboard.scores import RETURNS

_LONGEST = 2**53


def milliseconds(seconds: int | None) -> int | None:
    return None if seconds is None else max(-_LONGEST, min(seconds * 1000, _LONGEST))


def beginnings(snapshot: Snapshot, runs: Sequence[Run]) -> Iterator[float]:
    """When each run started if it says so, or else when it first logged a return. Infinite if unknown."""
    returns = in_batches(snapshot.series, [(run.id, key) for run in runs for key in RETURNS])
    for run in runs:
        first_returns = [float(np.fmin.reduce(next(returns).time, initial=math.inf)) for _ in RETURNS]
        started = to_time(run.started_at)
        yield min(datetime.fromisoformat(started).timestamp() if started else math.inf, *first_returns)


def by_time(series: Series, began: float) -> Series:
    """Swap a series' `step` and `time`. Points with no time are left out, and time never runs back."""
    step, time, value = series.select(np.isfinite(series.time))
    with np.errstate(over="ignore"):
        elapsed = (np.maximum.accumulate(time) - min([began, *time[:1]])) * 1000
    return Series(elapsed.clip(0, _LONGEST).round().astype(np.int64), step.astype(float), value)
