"""Keeping a run's `metrics.jsonl` equal to the series that have been read from its script's logs."""

import heapq
import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from rlboard.rundir.atomic import replacing, sync
from rlboard.rundir.layout import METRICS
from rlboard.series import EMPTY_SERIES, Series

_Point = tuple[int, int, str, float, float]
"""A step, how many earlier points its metric has at that step, the metric, the value and the time."""
_BLOCK_POINTS = 4096


def _points(key: str, series: Series) -> Iterator[_Point]:
    repeats = np.arange(len(series.step)) - np.searchsorted(series.step, series.step)
    for start in range(0, len(series.step), _BLOCK_POINTS):
        block = slice(start, start + _BLOCK_POINTS)
        steps, times, values = (column[block].tolist() for column in series)
        yield from zip(steps, repeats[block].tolist(), itertools.repeat(key), values, times)


def _lines(metrics: Mapping[str, Series]) -> Iterator[str]:
    """A line for each step, in order. A metric with several points at one step makes several lines."""
    points = heapq.merge(*itertools.starmap(_points, metrics.items()))
    for (step, _), together in itertools.groupby(points, lambda point: point[:2]):
        row: dict[str, float] = {"step": step}
        for _, _, key, value, time in together:
            if "time" not in row and math.isfinite(time):
                row["time"] = round(time, 3)
            row[key] = value
        yield json.dumps(row, separators=(",", ":")) + "\n"


def _continues(series: Series, written: Series) -> bool:
    start = series.select(slice(len(written.step)))
    return series is written or (
        np.array_equal(start.step, written.step)
        and np.array_equal(start.value, written.value, equal_nan=True)
    )


class MetricsCopy:
    """Appends new points. If earlier ones have changed, as when a log is rewritten, it replaces the file."""

    def __init__(self, folder: Path, fence: Callable[[], None]) -> None:
        """`fence` is called before each change, and may raise to prevent it."""
        self._path, self._fence = folder / METRICS, fence
        self._written: Mapping[str, Series] = {}

    def write(self, metrics: Mapping[str, Series]) -> None:
        """Bring the file up to date with the whole of these series, each in order of step."""
        if all(_continues(metrics.get(key, EMPTY_SERIES), old) for key, old in self._written.items()):
            counts = {key: len(old.step) for key, old in self._written.items()}
            new = {key: series.select(slice(counts.get(key), None)) for key, series in metrics.items()}
            self._fence()
            with self._path.open("a") as file:
                file.writelines(_lines(new))
        else:
            with replacing(self._path) as temporary:
                with temporary.open("w") as file:
                    file.writelines(_lines(metrics))
                self._fence()
        self._written = metrics

    def sync(self) -> None:
        sync(self._path)
