"""Curves small enough to draw, which hide nothing: for single runs, and for groups over their seeds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlboard.app.analytics import clock
from rlboard.app.analytics.groups import Group, Member
from rlboard.app.analytics.intervals import t_quantile
from rlboard.app.analytics.scores import finite_only
from rlboard.app.analytics.seeds import seeds_of
from rlboard.app.analytics.snapshot import Snapshot
from rlboard.app.readers.protocol import Series

Values = list[float | None]
Axis = Literal["steps", "time"]

SEEDS_FOR_AN_INTERVAL = 5
"""With fewer, a band is the seeds' range, since their interval would fill the chart."""


class View(NamedTuple):
    key: str | None = None
    """None for the metric that is ranked on."""
    points: int = 500
    start: int | None = None
    end: int | None = None
    smoothing: float = 0.0
    x: Axis = "steps"


class Buckets(NamedTuple):
    step: NDArray[np.int64]
    mean: NDArray[np.float64]
    min: NDArray[np.float64]
    max: NDArray[np.float64]


class Band(NamedTuple):
    step: NDArray[np.int64]
    mean: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    n: NDArray[np.int64]
    min: NDArray[np.float64]
    max: NDArray[np.float64]


@dataclass(frozen=True)
class Curve:
    """Buckets of consecutive points: the last step of each, its mean, and its exact extremes."""

    run: str
    group: str
    label: str
    seed: int | str | None
    key: str
    step: list[int]
    value: Values
    min: Values
    max: Values
    smoothed: Values | None
    seconds: list[float] | None = None
    """Only against time: the wall time since the run began."""
    step_unit: str = field(kw_only=True)


@dataclass(frozen=True)
class GroupCurve:
    """At each step, the mean of the `n` seeds that have reached it.

    `low` and `high` are its 95% interval, or under five seeds the lowest and the highest of them.
    """

    group: str
    label: str
    key: str
    step: list[int]
    value: Values
    low: Values
    high: Values
    n: list[int]
    min: Values
    """With `max`, the exact extremes of the points since the step before, where the grid passes over some."""
    max: Values
    smoothed: Values | None
    seconds: list[float] | None = None
    """Only against time. The seeds are then averaged at each time, and `step` is their mean step."""
    step_unit: str = field(kw_only=True)
    """Where the seeds count different things, each of those, joined by ` or `."""


def thin(series: Series, points: int) -> Buckets:
    """A bucket with no finite value is a gap. In any other, the values that are not finite are ignored."""
    step, _, value = series
    if len(step) <= points:
        return Buckets(step, value, value, value)
    edges = np.arange(points + 1) * len(step) // points
    starts = edges[:-1]
    low, high = np.fmin.reduceat(value, starts), np.fmax.reduceat(value, starts)
    sizes, gaps = np.diff(edges), np.isnan(value)
    if gaps.any():
        value, sizes = np.where(gaps, 0, value), sizes - np.add.reduceat(gaps, starts, dtype=int)
    with np.errstate(invalid="ignore", over="ignore"):
        # Rounding can put the mean of equal values a hair outside them.
        mean = (np.add.reduceat(value, starts) / sizes).clip(low, high)
    return Buckets(step[edges[1:] - 1], mean, low, high)


def smooth(values: Iterable[float], weight: float) -> Values:
    """An exponential moving average, debiased so that it starts at the first value. It steps over gaps."""
    smoothed: Values = []
    total = mass = 0.0
    for value in values:
        if math.isfinite(value):
            total, mass = weight * total + (1 - weight) * value, weight * mass + (1 - weight)
        smoothed.append(total / mass if math.isfinite(value) else None)
    return smoothed


def _grid(seeds: Sequence[Series], view: View) -> NDArray[np.int64]:
    """The steps that were logged, if there are few enough; otherwise evenly spaced ones."""
    logged = [step for seed in seeds if len(step := seed.between(view.start, view.end).step)]
    if not logged:
        return np.empty(0, np.int64)
    if (
        max(map(len, logged)) <= view.points
        and len(steps := np.unique(np.concatenate(logged))) <= view.points
    ):
        return steps
    first, last = min(step[0] for step in logged), max(step[-1] for step in logged)
    return np.unique(np.linspace(last, first, view.points).round().astype(np.int64))


def _extremes(seeds: Sequence[Series], grid: NDArray[np.int64], view: View) -> NDArray[np.float64]:
    low, high = extremes = np.full((2, len(grid)), np.nan)
    shown = [seed.between(view.start, view.end) for seed in seeds]
    if any(len(seed.step) > len(grid) or not np.isin(seed.step, grid).all() for seed in shown):
        for step, _, value in shown:
            edges = np.concatenate(([0], np.searchsorted(step, grid, "right")))
            if len(cells := np.flatnonzero(np.diff(edges))):
                low[cells] = np.fmin(low[cells], np.minimum.reduceat(value, edges[cells]))
                high[cells] = np.fmax(high[cells], np.maximum.reduceat(value, edges[cells]))
    return extremes


def band(seeds: Sequence[Series], view: View) -> Band:
    """Each seed is interpolated onto one grid, and never past its ends.

    Averaging rows as they were logged would zigzag between the seeds whenever their steps differ.
    """
    seeds = [finite for seed in seeds if len((finite := finite_only(seed)).step)]
    grid = _grid(seeds, view)
    values = np.full((len(seeds), len(grid)), np.nan)
    for row, seed in zip(values, seeds, strict=True):
        row[:] = np.interp(grid, seed.step, seed.value, left=np.nan, right=np.nan)
    n = np.isfinite(values).sum(axis=0)
    quantiles = np.array([math.nan, math.nan, *map(t_quantile, range(1, len(seeds)))])
    with np.errstate(all="ignore"):
        mean = np.nansum(values, axis=0) / n
        half = quantiles[n] * np.sqrt(np.nansum((values - mean) ** 2, axis=0) / (n - 1) / n)
        is_range = (n > 1) & (n < SEEDS_FOR_AN_INTERVAL)
        low = np.where(is_range, np.fmin.reduce(values, axis=0, initial=math.inf), mean - half)
        high = np.where(is_range, np.fmax.reduce(values, axis=0, initial=-math.inf), mean + half)
        return Band(grid, mean, low, high, n, *_extremes(seeds, grid, view))


def _run_columns(series: Series, view: View) -> list[NDArray[Any]]:
    """Against time, the steps go where the milliseconds were, and seconds are added last."""
    shown = series.between(view.start, view.end)
    buckets = thin(shown, view.points)
    if view.x == "steps":
        return list(buckets)
    steps = thin(shown._replace(step=shown.time.astype(np.int64)), view.points).step
    return [steps, *buckets[1:], buckets.step / 1000]


def _group_columns(seeds: Sequence[Series], view: View) -> list[NDArray[Any]]:
    means = band(seeds, view)
    if view.x == "steps":
        return list(means)
    return [clock.mean_steps(means.step, seeds), *means[1:], means.step / 1000]


def _lists(columns: Iterable[NDArray[Any]], view: View) -> list[Any]:
    """A curve's fields from `step` on."""
    lists = [column.tolist() for column in columns]
    seconds = lists.pop() if view.x == "time" else None
    return [*lists, smooth(lists[1], view.smoothing) if view.smoothing else None, seconds]


def _read(snapshot: Snapshot, wanted: Sequence[tuple[Member, str]], view: View) -> tuple[list[Series], View]:
    """Against time, the series and the view have milliseconds in place of steps."""
    found = snapshot.curves(wanted)
    if view.x == "steps":
        return found, view
    start, end = (None if edge is None else clock.milliseconds(edge) for edge in (view.start, view.end))
    began = clock.beginnings(snapshot, [member.run for member, _ in wanted])
    return list(map(clock.by_time, found, began)), view._replace(start=start, end=end)


def run_curves(snapshot: Snapshot, members: Sequence[Member], view: View) -> list[Curve]:
    wanted = [(member, view.key or member.run.metric or "train_return") for member in members]
    found, view = _read(snapshot, wanted, view)
    curves = []
    for (member, key), series in zip(wanted, found, strict=True):
        run, columns = member.run, _lists(_run_columns(series, view), view)
        label = snapshot.label(run)
        curves.append(Curve(run.id, run.group, label, run.seed, key, *columns, step_unit=run.step_unit))
    return curves


def group_curve(snapshot: Snapshot, group: Group, view: View) -> GroupCurve:
    key = view.key or group.preferred_return or "train_return"

    def average() -> list[NDArray[Any]]:
        seeds, _ = seeds_of(group.members.values())
        return _group_columns(*_read(snapshot, [(seed.member, key) for seed in seeds], view))

    columns = _lists(group.remember(view, average), view)
    units = {each.run.step_unit for each in group.members.values() if key in each.run.keys}
    unit = " or ".join(sorted(units)) or group.first.run.step_unit
    return GroupCurve(group.id, snapshot.label(group.first.run), key, *columns, step_unit=unit)
