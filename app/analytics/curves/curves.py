"""Curves small enough to draw, which hide nothing: for single runs, and for groups over their seeds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlboard.app.analytics.curves import wall_time
from rlboard.app.analytics.curves.batches import in_batches
from rlboard.app.analytics.ranking.seeds import seeds_of
from rlboard.app.analytics.stats.confidence_intervals import t_quantile
from rlboard.app.index.grouping.groups import Group, GroupMember
from rlboard.app.index.scores import finite_only
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.readers.protocol import Series

Values = list[float | None]
Axis = Literal["steps", "time"]

SEEDS_FOR_AN_INTERVAL = 5
"""With fewer, a band is the seeds' range, since their interval would fill the chart."""
MOST_POINTS = 10_000
_MOST_POINTS_REMEMBERED = 1000


class CurveOptions(NamedTuple):
    key: str | None = None
    """None for the metric that is ranked on."""
    points: int = 500
    start: int | None = None
    end: int | None = None
    smoothing: float = 0.0
    x: Axis = "steps"
    neighbours: bool = False
    """Whether to add the nearest point before `start` and after `end`, so that a line reaches both edges."""
    every_point: bool = False
    """In place of `points`, and only for runs."""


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
    """The moving average of all the run's points, as it stood at that step."""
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
    """The mean of the seeds' moving averages."""
    seconds: list[float] | None = None
    """Only against time. The seeds are then averaged at each time, and `step` is their mean step."""
    step_unit: str = field(kw_only=True)
    """Where the seeds count different things, each of those, joined by ` or `."""


class _Logged(NamedTuple):
    """One run's whole metric. Against time, its series have milliseconds in place of steps."""

    raw: Series
    smoothed: Series | None


Columns = dict[str, NDArray[Any]]
"""Those of a curve's fields that have a value for each point."""


def even_edges(count: int, points: int) -> NDArray[np.int64]:
    """Where each of at most `points` buckets starts, and then `count`."""
    buckets = min(count, points)
    return np.arange(buckets + 1) * count // max(buckets, 1)


def thin(series: Series, edges: NDArray[np.int64]) -> Buckets:
    """A bucket with no finite value is a gap. In any other, the values that are not finite are ignored."""
    step, _, value = series
    if len(edges) > len(step):
        return Buckets(step, value, value, value)
    starts = edges[:-1]
    low, high = np.fmin.reduceat(value, starts), np.fmax.reduceat(value, starts)
    sizes, gaps = np.diff(edges), np.isnan(value)
    if gaps.any():
        value, sizes = np.where(gaps, 0, value), sizes - np.add.reduceat(gaps, starts, dtype=int)
    with np.errstate(invalid="ignore", over="ignore"):
        # Rounding can put the mean of equal values a hair outside them.
        mean = (np.add.reduceat(value, starts) / sizes).clip(low, high)
    return Buckets(step[edges[1:] - 1], mean, low, high)


def smooth(values: NDArray[np.float64], weight: float) -> NDArray[np.float64]:
    """An exponential moving average, debiased so that it starts at the first value. It steps over gaps."""
    # Imported here, since it takes a second and most charts are not smoothed.
    from scipy.signal import lfilter

    smoothed, finite = np.full(len(values), np.nan), np.isfinite(values)
    if finite.any():
        total, mass = lfilter([1 - weight], [1, -weight], [values[finite], np.ones(finite.sum())])
        with np.errstate(over="ignore"):
            smoothed[finite] = total / mass
    return smoothed


def _span(series: Series, view: CurveOptions) -> tuple[int, int]:
    """The place of the first point in view, and of the one after the last."""
    first = 0 if view.start is None else int(np.searchsorted(series.step, view.start, "left"))
    stop = len(series.step) if view.end is None else int(np.searchsorted(series.step, view.end, "right"))
    return first, max(first, stop)


def _grid(seeds: Sequence[Series], view: CurveOptions) -> NDArray[np.int64]:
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


def _with_neighbours(
    grid: NDArray[np.int64], seeds: Sequence[Series], view: CurveOptions
) -> NDArray[np.int64]:
    before, after = [], []
    for seed in seeds:
        first, stop = _span(seed, view)
        before += seed.step[:first][-1:].tolist()
        after += seed.step[stop:][:1].tolist()
    return np.array([*sorted(before)[-1:], *grid, *sorted(after)[:1]], np.int64)


def _interpolated(seeds: Sequence[Series], grid: NDArray[np.int64]) -> NDArray[np.float64]:
    """A row for each seed, which is NaN past the seed's ends."""
    values = np.full((len(seeds), len(grid)), np.nan)
    for row, seed in zip(values, map(finite_only, seeds), strict=True):
        if len(seed.step):
            row[:] = np.interp(grid, seed.step, seed.value, left=np.nan, right=np.nan)
    return values


def _extremes(seeds: Sequence[Series], grid: NDArray[np.int64], view: CurveOptions) -> NDArray[np.float64]:
    low, high = extremes = np.full((2, len(grid)), np.nan)
    shown = [seed.between(view.start, view.end) for seed in seeds]
    if any(len(seed.step) > len(grid) or not np.isin(seed.step, grid).all() for seed in shown):
        for step, _, value in shown:
            edges = np.concatenate(([0], np.searchsorted(step, grid, "right")))
            if len(cells := np.flatnonzero(np.diff(edges))):
                low[cells] = np.fmin(low[cells], np.minimum.reduceat(value, edges[cells]))
                high[cells] = np.fmax(high[cells], np.maximum.reduceat(value, edges[cells]))
    return extremes


def band(seeds: Sequence[Series], view: CurveOptions) -> Band:
    """Each seed is interpolated onto one grid, and never past its ends.

    Averaging rows as they were logged would zigzag between the seeds whenever their steps differ.
    """
    seeds = [finite for seed in seeds if len((finite := finite_only(seed)).step)]
    grid = _grid(seeds, view)
    if view.neighbours:
        grid = _with_neighbours(grid, seeds, view)
    values = _interpolated(seeds, grid)
    n = np.isfinite(values).sum(axis=0)
    quantiles = np.array([math.nan, math.nan, *map(t_quantile, range(1, len(seeds)))])
    with np.errstate(all="ignore"):
        mean = np.nansum(values, axis=0) / n
        half = quantiles[n] * np.sqrt(np.nansum((values - mean) ** 2, axis=0) / (n - 1) / n)
        is_range = (n > 1) & (n < SEEDS_FOR_AN_INTERVAL)
        low = np.where(is_range, np.fmin.reduce(values, axis=0, initial=math.inf), mean - half)
        high = np.where(is_range, np.fmax.reduce(values, axis=0, initial=-math.inf), mean + half)
        return Band(grid, mean, low, high, n, *_extremes(seeds, grid, view))


def _edges(series: Series, view: CurveOptions) -> NDArray[np.int64]:
    """The bounds of a run's buckets, as places in its whole series. A neighbour is a bucket of its own."""
    first, stop = _span(series, view)
    edges = first + even_edges(stop - first, stop - first if view.every_point else view.points)
    if view.neighbours:
        edges = np.union1d(edges, [max(first - 1, 0), min(stop + 1, len(series.step))])
    return edges


def _last_of_each(values: NDArray[np.float64], edges: NDArray[np.int64]) -> NDArray[np.float64]:
    """Each bucket's last value that is not a gap; or NaN, where it has none."""
    places = np.where(np.isnan(values), -1, np.arange(len(values)))
    last = np.maximum.accumulate(places)[edges[1:] - 1]
    return np.where(last >= edges[:-1], values[last], np.nan)


def _run_columns(logged: _Logged, view: CurveOptions) -> Columns:
    edges = _edges(logged.raw, view)
    in_view, edges = slice(edges[0], edges[-1]), edges - edges[0]
    shown = logged.raw.select(in_view)
    buckets = thin(shown, edges)
    columns: Columns = {"step": buckets.step, "value": buckets.mean, "min": buckets.min, "max": buckets.max}
    if logged.smoothed:
        columns["smoothed"] = _last_of_each(logged.smoothed.value[in_view], edges)
    if view.x == "time":
        columns |= {"step": shown.time[edges[1:] - 1].astype(np.int64), "seconds": buckets.step / 1000}
    return columns


def _group_columns(seeds: Sequence[_Logged], view: CurveOptions) -> Columns:
    raw = [seed.raw for seed in seeds]
    means = band(raw, view)
    columns: Columns = means._asdict()
    columns["value"] = columns.pop("mean")
    if view.smoothing:
        smoothed = _interpolated([seed.smoothed for seed in seeds if seed.smoothed], means.step)
        with np.errstate(all="ignore"):
            columns["smoothed"] = np.nansum(smoothed, axis=0) / means.n
    if view.x == "time":
        columns |= {"step": wall_time.mean_steps(means.step, raw), "seconds": means.step / 1000}
    return columns


def _as_lists(columns: Columns, part: slice = slice(None)) -> dict[str, Any]:
    return {"smoothed": None} | {name: column[part].tolist() for name, column in columns.items()}


def _along_its_axis(view: CurveOptions) -> CurveOptions:
    """Against time, with its ends in milliseconds, as the series have them."""
    if view.x == "steps":
        return view
    start, end = (None if edge is None else wall_time.milliseconds(edge) for edge in (view.start, view.end))
    return view._replace(start=start, end=end)


def _read(
    snapshot: Snapshot, wanted: Sequence[tuple[GroupMember, str]], view: CurveOptions
) -> Iterator[_Logged]:
    """Smoothing comes before any zoom or thinning, so that neither changes its value at a step."""
    began = wall_time.beginnings(snapshot, [member.run for member, _ in wanted] if view.x == "time" else [])
    for raw in in_batches(snapshot.curves, wanted):
        smoothed = raw._replace(value=smooth(raw.value, view.smoothing)) if view.smoothing else None
        if view.x == "time":
            start = next(began)
            raw, smoothed = wall_time.by_time(raw, start), smoothed and wall_time.by_time(smoothed, start)
        yield _Logged(raw, smoothed)


def run_curves(snapshot: Snapshot, members: Sequence[GroupMember], view: CurveOptions) -> Iterator[Curve]:
    """One for each member. With `every_point`, a long one comes as several, each going on from the last."""
    wanted = [(member, view.key or member.run.metric or "train_return") for member in members]
    for (member, key), logged in zip(wanted, _read(snapshot, wanted, view), strict=True):
        run, columns = member.run, _run_columns(logged, _along_its_axis(view))
        about = run.id, run.group, snapshot.label(run), run.seed, key
        parts = [slice(None)]
        if view.every_point:
            starts = range(0, len(columns["step"]), MOST_POINTS)
            parts = [slice(start, start + MOST_POINTS) for start in starts]
        for part in parts:
            yield Curve(*about, **_as_lists(columns, part), step_unit=run.step_unit)


def group_curve(snapshot: Snapshot, group: Group, view: CurveOptions) -> GroupCurve:
    key = view.key or group.preferred_return or "train_return"

    def average() -> Columns:
        seeds, _ = seeds_of(group.members.values())
        logged = _read(snapshot, [(seed.member, key) for seed in seeds], view)
        return _group_columns(list(logged), _along_its_axis(view))

    columns = group.remember(view, average) if view.points <= _MOST_POINTS_REMEMBERED else average()
    units = {each.run.step_unit for each in group.members.values() if key in each.run.keys}
    unit = " or ".join(sorted(units)) or group.first.run.step_unit
    return GroupCurve(group.id, snapshot.label(group.first.run), key, **_as_lists(columns), step_unit=unit)
