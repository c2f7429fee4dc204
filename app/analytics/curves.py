"""Curves small enough to draw, which hide nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rlboard.app.analytics.index import Index
from rlboard.app.readers.protocol import Series


@dataclass(frozen=True)
class Curve:
    """Buckets of consecutive points: the last step of each, its mean, and its exact extremes."""

    run: str
    step: list[int]
    value: list[float | None]
    min: list[float | None]
    max: list[float | None]


def thin(run_id: str, series: Series, points: int) -> Curve:
    """A bucket with no finite value is a gap. In any other, the values that are not finite are ignored."""
    step, _, value = series
    if len(step) <= points:
        values = value.tolist()
        return Curve(run_id, step.tolist(), values, values, values)
    edges = np.arange(points + 1) * len(step) // points
    starts = edges[:-1]
    finite = ~np.isnan(value)
    low, high = np.fmin.reduceat(value, starts), np.fmax.reduceat(value, starts)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = np.add.reduceat(np.where(finite, value, 0), starts) / np.add.reduceat(
            finite, starts, dtype=int
        )
    # Rounding can put the mean of equal values a hair outside them.
    return Curve(
        run_id, step[edges[1:] - 1].tolist(), mean.clip(low, high).tolist(), low.tolist(), high.tolist()
    )


def run_curves(
    index: Index, run_ids: Sequence[str], key: str | None, points: int, start: int | None, end: int | None
) -> list[Curve]:
    """With no key, each run gives the metric that it is ranked on."""
    runs = [index.run(run_id) for run_id in run_ids]
    found = index.series([(run.id, key or run.metric or "train_return") for run in runs])
    return [thin(run.id, series.between(start, end), points) for run, series in zip(runs, found, strict=True)]
