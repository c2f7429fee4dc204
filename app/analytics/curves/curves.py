"""Learning curves of runs, and of groups over their seeds, thinned for drawing without hiding a spike."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlboard.app.analytics.baselines.rows import last_step_of_task, level_key
from rlboard.app.analytics.curves.batches import in_batches
from rlboard.app.analytics.curves.wall_time import beginnings, by_time, milliseconds
from rlboard.app.analytics.ranking.seeds import seeds_of
from rlboard.app.index.grouping.groups import Group, GroupMember
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.readers.protocol import Series
from rlboard.scores import finite_only
from rlboard.spec.measures import measure_of_metric
from rlboard.stats.confidence_intervals import t_quantile

Values = list[float | None]
Axis = Literal["steps", "time"]

SEEDS_FOR_AN_INTERVAL = 5
"""With fewer seeds a band shows their range, since their confidence interval would fill the chart."""
MOST_POINTS = 10_000
_MOST_POINTS_REMEMBERED = 1000


class CurveOptions(NamedTuple):
    """Which metric to draw, over which range, and in how much detail."""

    key: str | None = None
    """The metric, or None for the one that is ranked on."""
    points: int = 500
    start: int | None = None
    end: int | None = None
    smoothing: float = 0.0
    x: Axis = "steps"
    neighbours: bool = False
    """Whether to add the nearest point before `start` and after `end`, so that a line reaches both edges."""
    every_point: bool = False
    """Whether to give all of a run's points, whatever `points` says. It does not apply to groups."""


class Buckets(NamedTuple):
    """A thinned series: the last step, the mean and the extremes of each bucket of consecutive points."""

    step: NDArray[np.int64]
    mean: NDArray[np.float64]
    min: NDArray[np.float64]
    max: NDArray[np.float64]


class Band(NamedTuple):
    """The mean over `n` seeds at each step, with its band from `low` to `high`."""

    step: NDArray[np.int64]
    mean: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    n: NDArray[np.int64]
    min: NDArray[np.float64]
    max: NDArray[np.float64]


@dataclass(frozen=True)
class Curve:
    """A run's curve, in buckets of consecutive points: each one's last step, mean and exact extremes."""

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
    """The wall time since the run began, for a curve against time."""
    step_unit: str = field(kw_only=True)


@dataclass(frozen=True)
class GroupCurve:
    """A group's curve: at each step, the mean of the `n` seeds that have reached it.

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
    """`min` and `max` are the exact extremes since the step before, where the grid passes over points."""
    max: Values
    smoothed: Values | None
    """The mean of the seeds' moving averages."""
    seconds: list[float] | None = None
    """The times, for a curve against time. Seeds are averaged at each time, and `step` is their mean step."""
    step_unit: str = field(kw_only=True)
    """What the steps count. If the seeds count different things, those are joined by ` or `."""


class _Logged(NamedTuple):
    """One run's whole metric. Against time, its series have milliseconds in place of steps."""

    raw: Series
    smoothed: Series | None


Columns = dict[str, NDArray[Any]]
"""The fields of a curve that have a value for each point."""


def even_edges(count: int, points: int) -> NDArray[np.int64]:
    """Where each of at most `points` buckets starts, and then `count`."""
    buckets = min(count, points)
    return np.arange(buckets + 1) * count // max(buckets, 1)


def thin(series: Series, edges: NDArray[np.int64]) -> Buckets:
    """Reduce a series to buckets. A bucket with no finite value is a gap, and others ignore such values."""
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


def _span(series: Series, options: CurveOptions) -> tuple[int, int]:
    """The place of the first point in view, and of the one after the last."""
    start, end = options.start, options.end
    first = 0 if start is None else int(np.searchsorted(series.step, start, "left"))
    stop = len(series.step) if end is None else int(np.searchsorted(series.step, end, "right"))
    return first, max(first, stop)


def _grid(seeds: Sequence[Series], options: CurveOptions) -> NDArray[np.int64]:
    """The steps that were logged, if there are few enough; otherwise evenly spaced ones."""
    logged = [step for seed in seeds if len(step := seed.between(options.start, options.end).step)]
    if not logged:
        return np.empty(0, np.int64)
    if max(map(len, logged)) <= options.points:
        steps = np.unique(np.concatenate(logged))
        if len(steps) <= options.points:
            return steps
    first, last = min(step[0] for step in logged), max(step[-1] for step in logged)
    return np.unique(np.linspace(last, first, options.points).round().astype(np.int64))


def _with_neighbours(
    grid: NDArray[np.int64], seeds: Sequence[Series], options: CurveOptions
) -> NDArray[np.int64]:
    before, after = [], []
    for seed in seeds:
        first, stop = _span(seed, options)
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


def _extremes(seeds: Sequence[Series], grid: NDArray[np.int64], options: CurveOptions) -> NDArray[np.float64]:
    low, high = extremes = np.full((2, len(grid)), np.nan)
    shown = [seed.between(options.start, options.end) for seed in seeds]
    if any(len(seed.step) > len(grid) or not np.isin(seed.step, grid).all() for seed in shown):
        for step, _, value in shown:
            edges = np.concatenate(([0], np.searchsorted(step, grid, "right")))
            if len(cells := np.flatnonzero(np.diff(edges))):
                low[cells] = np.fmin(low[cells], np.minimum.reduceat(value, edges[cells]))
                high[cells] = np.fmax(high[cells], np.maximum.reduceat(value, edges[cells]))
    return extremes


def band(seeds: Sequence[Series], options: CurveOptions) -> Band:
    """Average seeds, after interpolating each onto one grid of steps, and never past its ends.

    Averaging rows as they were logged would zigzag between the seeds whenever their steps differ.
    """
    seeds = [finite for seed in seeds if len((finite := finite_only(seed)).step)]
    grid = _grid(seeds, options)
    if options.neighbours:
        grid = _with_neighbours(grid, seeds, options)
    values = _interpolated(seeds, grid)
    n = np.isfinite(values).sum(axis=0)
    quantiles = np.array([math.nan, math.nan, *map(t_quantile, range(1, len(seeds)))])
    with np.errstate(all="ignore"):
        mean = np.nansum(values, axis=0) / n
        half = quantiles[n] * np.sqrt(np.nansum((values - mean) ** 2, axis=0) / (n - 1) / n)
        is_range = (n > 1) & (n < SEEDS_FOR_AN_INTERVAL)
        low = np.where(is_range, np.fmin.reduce(values, axis=0, initial=math.inf), mean - half)
        high = np.where(is_range, np.fmax.reduce(values, axis=0, initial=-math.inf), mean + half)
        return Band(grid, mean, low, high, n, *_extremes(seeds, grid, options))


def _edges(series: Series, options: CurveOptions) -> NDArray[np.int64]:
    """The bounds of a run's buckets, as places in its whole series. A neighbour is a bucket of its own."""
    first, stop = _span(series, options)
    edges = first + even_edges(stop - first, stop - first if options.every_point else options.points)
    if options.neighbours:
        edges = np.union1d(edges, [max(first - 1, 0), min(stop + 1, len(series.step))])
    return edges


def _last_of_each(values: NDArray[np.float64], edges: NDArray[np.int64]) -> NDArray[np.float64]:
    """Each bucket's last value that is not a gap; or NaN, where it has none."""
    places = np.where(np.isnan(values), -1, np.arange(len(values)))
    last = np.maximum.accumulate(places)[edges[1:] - 1]
    return np.where(last >= edges[:-1], values[last], np.nan)


def _run_columns(logged: _Logged, options: CurveOptions) -> Columns:
    edges = _edges(logged.raw, options)
    in_view, edges = slice(edges[0], edges[-1]), edges - edges[0]
    shown = logged.raw.select(in_view)
    buckets = thin(shown, edges)
    columns: Columns = {"step": buckets.step, "value": buckets.mean, "min": buckets.min, "max": buckets.max}
    if logged.smoothed:
        columns["smoothed"] = _last_of_each(logged.smoothed.value[in_view], edges)
    if options.x == "time":
        columns |= {"step": shown.time[edges[1:] - 1].astype(np.int64), "seconds": buckets.step / 1000}
    return columns


def _group_columns(seeds: Sequence[_Logged], options: CurveOptions) -> Columns:
    raw = [seed.raw for seed in seeds]
    means = band(raw, options)
    columns: Columns = means._asdict()
    columns["value"] = columns.pop("mean")
    if options.smoothing:
        smoothed = _interpolated([seed.smoothed for seed in seeds if seed.smoothed], means.step)
        with np.errstate(all="ignore"):
            columns["smoothed"] = np.nansum(smoothed, axis=0) / means.n
    if options.x == "time":
        # Against time, a series has its steps in `time`.
        steps = _interpolated([seed._replace(value=seed.time) for seed in map(finite_only, raw)], means.step)
        mean_steps = np.nansum(steps, axis=0) / np.isfinite(steps).sum(axis=0).clip(1)
        columns |= {"step": mean_steps.round().astype(np.int64), "seconds": means.step / 1000}
    return columns


def _as_lists(columns: Columns, part: slice = slice(None)) -> dict[str, Any]:
    return {"smoothed": None} | {name: column[part].tolist() for name, column in columns.items()}


def _along_its_axis(options: CurveOptions) -> CurveOptions:
    """For a curve against time, turn the range into milliseconds, as the series have them."""
    if options.x == "steps":
        return options
    return options._replace(start=milliseconds(options.start), end=milliseconds(options.end))


def _read(
    snapshot: Snapshot, wanted: Sequence[tuple[GroupMember, str]], options: CurveOptions
) -> Iterator[_Logged]:
    """Read and smooth whole series. Smoothing comes first, so that zoom and thinning do not change it."""
    began = beginnings(snapshot, [member.run for member, _ in wanted] if options.x == "time" else [])
    logged = in_batches(snapshot.curves, [(member, level_key(member, key)) for member, key in wanted])
    for (member, _), raw in zip(wanted, logged, strict=True):
        if member.run.baseline and options.x == "steps":
            raw = _held_until(raw, last_step_of_task(snapshot, member))
        smoothed = raw._replace(value=smooth(raw.value, options.smoothing)) if options.smoothing else None
        if options.x == "time":
            start = next(began)
            raw, smoothed = by_time(raw, start), smoothed and by_time(smoothed, start)
        yield _Logged(raw, smoothed)


def run_curves(snapshot: Snapshot, members: Sequence[GroupMember], options: CurveOptions) -> Iterator[Curve]:
    """A curve for each member. With `every_point`, a long one comes in several consecutive pieces."""
    wanted = [(member, options.key or member.run.metric or "train_return") for member in members]
    for (member, key), logged in zip(wanted, _read(snapshot, wanted, options), strict=True):
        run, columns = member.run, _run_columns(logged, _along_its_axis(options))
        about = run.id, run.group, snapshot.label(run), run.seed, key
        parts = [slice(None)]
        if options.every_point:
            starts = range(0, len(columns["step"]), MOST_POINTS)
            parts = [slice(start, start + MOST_POINTS) for start in starts]
        for part in parts:
            yield Curve(*about, **_as_lists(columns, part), step_unit=run.step_unit)


def _held_until(series: Series, end: int) -> Series:
    """A seed that stopped early keeps its last value, or the mean would fall as the best seeds left it."""
    if not len(series.step) or series.step[-1] >= end:
        return series
    step, time, value = series
    return Series(np.append(step, end), np.append(time, time[-1]), np.append(value, value[-1]))


def group_curve(snapshot: Snapshot, group: Group, options: CurveOptions) -> GroupCurve:
    """The mean curve of a group's seeds, with its band."""
    key = options.key or group.preferred_return or "train_return"

    def average() -> Columns:
        seeds, _ = seeds_of(group.members.values())
        logged = _read(snapshot, [(seed.member, key) for seed in seeds], options)
        curves = list(logged)
        if group.stopped_early and options.x == "steps" and measure_of_metric(key):
            end = max((int(curve.raw.step[-1]) for curve in curves if len(curve.raw.step)), default=0)
            for place, (raw, smoothed) in enumerate(curves):
                if seeds[place].member.run.stop_reason:
                    curves[place] = _Logged(_held_until(raw, end), smoothed and _held_until(smoothed, end))
        return _group_columns(curves, _along_its_axis(options))

    # A baseline's line is as long as the longest run beside it, which may have grown.
    is_kept = options.points <= _MOST_POINTS_REMEMBERED and not group.first.run.baseline
    columns = group.remember(options, average) if is_kept else average()
    units = {member.run.step_unit for member in group.members.values() if key in member.run.keys}
    unit = " or ".join(sorted(units)) or group.first.run.step_unit
    return GroupCurve(group.id, snapshot.label(group.first.run), key, **_as_lists(columns), step_unit=unit)
