"""Draws a panel's data on matplotlib's axes, and chooses their ranges and ticks."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray

from rlboard.figures.figure import IntervalPanel, Line, LinePanel, Range, Values
from rlboard.figures.options import LARGEST_VALUE
from rlboard.figures.styles import INK, MUTED, level_style, line_style

Array = NDArray[np.float64]

_MARKERS_ON_A_LINE = 5
_MOST_OUTLINED_BANDS = 8
_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))


def _array(values: Values) -> Array:
    array = np.array(values, dtype=float)
    array[~np.isfinite(array)] = np.nan
    drawable: Array = array.clip(-LARGEST_VALUE, LARGEST_VALUE)
    return drawable


def _finite(columns: Sequence[Values]) -> Array:
    values: Array = np.concatenate([np.empty(0), *map(_array, columns)])
    return values[np.isfinite(values)]


def _limits(values: Array, wanted: Range, margin: float) -> tuple[float, float]:
    """The ends of an axis: those that are wanted, or else a little beyond the values."""
    given = [end for end in wanted if end is not None]
    everything = np.append(values, given) if len(values) or given else np.zeros(1)
    low = float(everything.min()) if wanted[0] is None else wanted[0]
    high = float(everything.max()) if wanted[1] is None else wanted[1]
    if high - low <= max(abs(high) * 1e-12, 1 / LARGEST_VALUE):
        # Around a constant, in proportion to it, or a learning rate would read as zero.
        room = abs(high) / 2 if abs(high) > 1 / LARGEST_VALUE else 1
        return low - room, high + room
    room = (high - low) * margin
    return low - room if wanted[0] is None else low, high + room if wanted[1] is None else high


def _tick_labels(ticks: Sequence[float]) -> list[str]:
    """Write ticks with as few digits as tell them apart, and thousands as `k`."""
    largest = max(map(abs, ticks), default=0)

    def write(tick: float) -> str:
        for size, prefix in _PREFIXES if 1e4 <= largest < 1e15 else ():
            if abs(tick) >= size:
                return f"{tick / size:.13g}{prefix}"
        return f"{tick + 0.0:.13g}"

    return [write(tick).replace("-", "\N{MINUS SIGN}") for tick in ticks]


def _even_ticks(low: float, high: float, most: int) -> list[float]:
    ticks = MaxNLocator(most, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
    slack = (high - low) * 1e-9
    return [
        0.0 if abs(tick) < slack else float(tick) for tick in ticks if low - slack <= tick <= high + slack
    ]


def _set_x_axis(axes: Axes, limits: tuple[float, float], room: float) -> None:
    """Put as many ticks on the axis as have room for their labels in `room` points."""
    for most in range(min(int(room / 28), 8) + 1, 0, -1):
        ticks = _even_ticks(*limits, most)
        labels = _tick_labels(ticks)
        if len(ticks) * (max(map(len, labels), default=0) * 4.5 + 8) <= room:
            break
    axes.set_xticks(ticks, labels)
    axes.set_xlim(limits)


def _set_log_axis(axes: Axes, values: Array, wanted: Range) -> list[float]:
    """Make the y axis logarithmic, and return its ticks. With values of 0 or less, it is linear near 0."""
    values = np.append(values, [end for end in wanted if end is not None])
    sizes = np.abs(values[values != 0]).clip(1 / LARGEST_VALUE)
    top = math.ceil(math.log10(sizes.max()))
    bottom = math.floor(math.log10(sizes.min()))
    if values.min() > 0:
        axes.set_yscale("log")
        values = sizes
    else:
        bottom = max(bottom, top - 4)
        axes.set_yscale("symlog", linthresh=10.0**bottom)
    scale = axes.yaxis.get_transform()
    ends = [None if end is None else float(scale.transform(np.array([end]))[0]) for end in wanted]
    placed = _limits(scale.transform(values), (ends[0], ends[1]), 0.05)
    if values.min() > 0:
        placed = max(placed[0], -300), min(max(placed[1], -299), 300)
    low, high = scale.inverted().transform(np.array(placed))
    axes.set_ylim(low, high)
    axes.yaxis.set_minor_locator(LogLocator(subs="auto") if low > 0 and top - bottom < 8 else NullLocator())
    axes.tick_params(axis="y", which="minor", labelleft=False)
    for digits in ((1,), (1, 2, 5)):
        round_sizes = [float(f"{digit}e{power}") for power in range(bottom, top + 1) for digit in digits]
        ticks = sorted(
            tick for tick in (0.0, *round_sizes, *(-size for size in round_sizes)) if low <= tick <= high
        )
        if len(ticks) >= 3:
            stride = math.ceil(len(ticks) / 8)
            return ticks[ticks.index(0) % stride if 0 in ticks else 0 :: stride]
    return _even_ticks(low, high, 5)


def _set_y_axis(axes: Axes, panel: LinePanel) -> None:
    values = _finite([*(line.y for line in panel.lines), [level.value for level in panel.levels]])
    edges = _finite([edge for line in panel.lines for edge in line.band or ()])
    if panel.log and len(values) and values.min() < values.max():
        if values.min() > 0:
            # An interval may reach below zero, and then runs off the bottom.
            edges = edges[edges > values.min() / 10]
        ticks = _set_log_axis(axes, np.append(values, edges), panel.y_range)
        limits = axes.get_ylim()
    else:
        limits = _limits(np.append(values, edges), panel.y_range, 0.05)
        ticks = _even_ticks(*limits, 6)
    axes.set_yticks(ticks, _tick_labels(ticks))
    axes.set_ylim(limits)


def _marked_points(x: Array, y: Array, limits: tuple[float, float], number: int) -> list[int]:
    """Where a line has markers: at a few points, others than on the next line, and where it is one point."""
    is_drawn = np.isfinite(y)
    padded = np.pad(is_drawn, 1)
    lone = np.flatnonzero(is_drawn & ~padded[:-2] & ~padded[2:])
    in_view = np.flatnonzero(is_drawn & (x >= limits[0]) & (x <= limits[1]))
    if not len(in_view):
        return []
    shift = (0.5 + number * 0.382) % 1
    targets = (
        x[in_view[0]] + np.ptp(x[in_view]) * (np.arange(_MARKERS_ON_A_LINE) + shift) / _MARKERS_ON_A_LINE
    )
    nearest = in_view[np.abs(x[in_view, None] - targets).argmin(axis=0)]
    return sorted({*lone.tolist(), *nearest.tolist()})


def _draw_line(axes: Axes, line: Line, number: int, bands: int) -> None:
    x, y, style = _array(line.x), _array(line.y), line_style(number)
    if line.faint:
        axes.plot(x, y, color=style["color"], linewidth=0.4, alpha=0.4, zorder=1.5)
        return
    if line.band:
        low, high = map(_array, line.band)
        fill = to_rgba(style["color"], min(max(0.4 / bands, 0.04), 0.18))
        axes.fill_between(x, low, high, facecolor=fill, linewidth=0, zorder=1)
        # In grey the fills look alike, so each band's edges have its line's dashes.
        for edge in (low, high) if 1 < bands <= _MOST_OUTLINED_BANDS else ():
            dashes = style["linestyle"]
            if dashes != "solid":
                dashes = (0, tuple(3 * length for length in dashes[1]))
            axes.plot(x, edge, color=style["color"], linestyle=dashes, linewidth=0.35, alpha=0.7, zorder=1.2)
    # The first lines are the best or the first named, and go on top.
    marked = _marked_points(x, y, axes.get_xlim(), number)
    axes.plot(x, y, **style, markevery=marked, zorder=2.4 - number / 1000)


def draw_lines(
    axes: Axes, panel: LinePanel, lines: Mapping[str, int], levels: Mapping[str, int], room: float
) -> None:
    """Draw a panel about `room` points wide. `lines` and `levels` give each label's place in the legend."""
    axes.set_autoscale_on(False)
    _set_x_axis(axes, _limits(_finite([line.x for line in panel.lines]), panel.x_range, 0.02), room)
    _set_y_axis(axes, panel)
    axes.grid(axis="y")
    bands = sum(line.band is not None for line in panel.lines)
    for line in panel.lines:
        _draw_line(axes, line, lines[line.label], bands)
    for level in panel.levels:
        axes.axhline(float(_array([level.value])[0]), **level_style(levels[level.label]), zorder=1.8)
    for event in panel.events:
        axes.axvline(event, color=MUTED, linestyle=(0, (1, 2)), linewidth=0.6, zorder=1.8)


def draw_intervals(
    axes: Axes, panel: IntervalPanel, heights: Sequence[float], lines: Mapping[str, int], room: float
) -> None:
    """Draw each estimate at its height, which is in the units of the y axis."""
    axes.set_autoscale_on(False)
    ends = [_array([estimate.value, estimate.low, estimate.high]) for estimate in panel.estimates]
    _set_x_axis(axes, _limits(_finite([end.tolist() for end in ends]), panel.x_range, 0.06), room)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    if panel.reference is not None:
        axes.axvline(panel.reference, color=MUTED, linestyle=(0, (3, 2)), linewidth=0.6)
    for estimate, (value, low, high), height in zip(panel.estimates, ends, heights, strict=True):
        style: dict[str, Any] = line_style(lines.get(estimate.label, 0))
        style.update(linestyle="none", markersize=4)
        if estimate.label not in lines:
            style.update(color=INK, markerfacecolor=INK)
        axes.plot(
            [low, high], [height, height], color=style["color"], linewidth=1.1, marker="|", clip_on=False
        )
        axes.plot([value], [height], **style, clip_on=False)
