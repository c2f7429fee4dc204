"""Places a figure's panels, legend and notes, from the top down.

The width is fixed and the height grows with the content, so text is never cut off and never covers data.
All lengths are in points, from the top left corner.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import matplotlib.figure
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D

from rlboard.figures.axes import draw_intervals, draw_lines
from rlboard.figures.figure import Figure, IntervalPanel, LinePanel
from rlboard.figures.lettering import Lettering
from rlboard.figures.styles import INK, MUTED, NORMAL, SMALL, level_style, line_style
from rlboard.wording import number

_INCH = 72
_MARGIN, _GAP = 2, 7
_LEADING = 1.25
_NARROWEST_PANEL = 2.2 * _INCH
_TICK_LABELS = 14
"""The height that an x axis' ticks and their labels take."""
_SAMPLE = 24
"""The length of a line in the legend."""
_SCALES = {"log": " (log scale)", "symlog": " (symlog scale)"}
_CODES_NOTE = "[U+…] is a character that no installed font has. The SVG keeps it."


def _numbered(labels: Iterable[str]) -> dict[str, int]:
    return {label: place for place, label in enumerate(dict.fromkeys(labels))}


class _Sheet:
    """A matplotlib figure whose height is not yet known. `top` is where the next thing goes."""

    def __init__(self, width: float, lettering: Lettering) -> None:
        self.width, self.lettering = width, lettering
        self.top: float = _MARGIN
        self._drawing = matplotlib.figure.Figure(dpi=_INCH)
        self._to_inches = Affine2D()
        self._transform = self._to_inches + self._drawing.dpi_scale_trans
        self._places: list[tuple[Axes, float, float, float, float]] = []

    def new_axes(self) -> Axes:
        return self._drawing.add_axes((0, 0, 1, 1))

    def place(self, axes: Axes, left: float, top: float, width: float, height: float) -> None:
        self._places.append((axes, left, top, width, height))

    def text(self, line: str, x: float, baseline: float, size: float, **style: Any) -> None:
        font = self.lettering.font(size)
        self._drawing.text(x, baseline, line, fontproperties=font, transform=self._transform, **style)

    def write(self, lines: Sequence[str], x: float, top: float, size: float, **style: Any) -> float:
        """Write lines under one another, and return where they end."""
        for line in lines:
            self.text(line, x, top + size * 0.95, size, **style)
            top += size * _LEADING
        return top

    def sample(self, left: float, y: float, style: Mapping[str, Any]) -> None:
        """Draw a piece of a line for the legend."""
        xs = [left, left + _SAMPLE / 2, left + _SAMPLE]
        self._drawing.add_artist(Line2D(xs, [y] * 3, **style, markevery=[1], transform=self._transform))

    def finish(self) -> matplotlib.figure.Figure:
        height = self.top + _MARGIN
        self._drawing.set_size_inches(self.width / _INCH, height / _INCH)
        self._to_inches.scale(1, -1).translate(0, height).scale(1 / _INCH)
        for axes, left, top, wide, high in self._places:
            axes.set_position(
                (left / self.width, 1 - (top + high) / height, wide / self.width, high / height)
            )
        return self._drawing


def _overhang(sheet: _Sheet, axes: Axes) -> float:
    """How far the last label of the x axis may reach beyond the axis."""
    return max(
        (sheet.lettering.width(label.get_text(), SMALL) / 2 for label in axes.get_xticklabels()), default=0
    )


def _x_label(sheet: _Sheet, label: str, middle: float, room: float, bottom: float) -> float:
    lines = sheet.lettering.wrap(label, NORMAL, room)
    return sheet.write(lines, middle, bottom + _TICK_LABELS, NORMAL, ha="center")


def _line_panel(
    sheet: _Sheet, panel: LinePanel, left: float, top: float, width: float, legend: "_Legend"
) -> float:
    """Draw a panel without its title, and return where it ends."""
    height = min(max(width * 0.56, 90), 190)
    axes = sheet.new_axes()
    draw_lines(axes, panel, legend.lines, legend.levels, width - 45)
    y_label = sheet.lettering.wrap(panel.y_label + _SCALES.get(axes.get_yscale(), ""), NORMAL, height)
    for place, line in enumerate(y_label):
        x = left + NORMAL * (0.85 + place * _LEADING)
        sheet.text(line, x, top + height / 2, NORMAL, ha="center", rotation=90, rotation_mode="anchor")
    ticks = max(
        (sheet.lettering.width(label.get_text(), SMALL) for label in axes.get_yticklabels()), default=0
    )
    indent = len(y_label) * NORMAL * _LEADING + max(ticks, 14) + 8
    inner = max(width - indent - _overhang(sheet, axes), 20)
    sheet.place(axes, left + indent, top, inner, height)
    return _x_label(sheet, panel.x_label, left + indent + inner / 2, inner, top + height)


def _line_panels(sheet: _Sheet, panels: Sequence[LinePanel], legend: "_Legend") -> None:
    """Draw panels in rows, with as many side by side as the width allows."""
    room = sheet.width - 2 * _MARGIN
    columns = max(min(int(sheet.width / _NARROWEST_PANEL), len(panels)), 1)
    width = (room - (columns - 1) * _GAP) / columns
    for start in range(0, len(panels), columns):
        row = [
            (_MARGIN + place * (width + _GAP), panel) for place, panel in enumerate(panels[start:][:columns])
        ]
        top = 4 + max(
            sheet.write(sheet.lettering.wrap(panel.title, NORMAL, width), left, sheet.top, NORMAL)
            for left, panel in row
        )
        sheet.top = max(_line_panel(sheet, panel, left, top, width, legend) for left, panel in row) + _GAP


def _interval_panel(sheet: _Sheet, panel: IntervalPanel, legend: "_Legend") -> None:
    """Draw a row for each estimate: its label, its interval, and its value as a number."""
    lettering, room = sheet.lettering, sheet.width - 2 * _MARGIN
    top = bottom = sheet.write(lettering.wrap(panel.title, NORMAL, room), _MARGIN, sheet.top, NORMAL) + 2
    middles, widest_label, widest_value = [], 0.0, 0.0
    for estimate in panel.estimates:
        label, remark = (
            lettering.wrap(text, SMALL, room * 0.42) for text in (estimate.label, estimate.remark)
        )
        end = sheet.write(label or [""], _MARGIN, bottom + 1.5, SMALL)
        end = sheet.write(remark, _MARGIN, end, SMALL, color=MUTED) + 1.5
        middles.append((bottom + end) / 2)
        value = number(estimate.value).replace("-", "\N{MINUS SIGN}")
        sheet.text(value, sheet.width - _MARGIN, middles[-1] + SMALL * 0.35, SMALL, ha="right")
        widest_label = max([widest_label, *(lettering.width(line, SMALL) for line in (*label, *remark))])
        widest_value = max(widest_value, lettering.width(value, SMALL))
        bottom = end
    left, width = _MARGIN + widest_label + _GAP, room - widest_label - widest_value - 2 * _GAP
    axes = sheet.new_axes()
    draw_intervals(axes, panel, middles, legend.lines, width)
    axes.set_ylim(bottom, top)
    sheet.place(axes, left, top, width, bottom - top)
    sheet.top = _x_label(sheet, panel.x_label, left + width / 2, width + 2 * widest_value, bottom) + _GAP


class _Legend:
    """The labels of a figure's lines and levels, each with its place, which decides its look."""

    def __init__(self, panels: Sequence[LinePanel]) -> None:
        self.lines = _numbered(line.label for panel in panels for line in panel.lines)
        self.levels = _numbered(level.label for panel in panels for level in panel.levels)

    def draw(self, sheet: _Sheet) -> None:
        """Draw the entries in columns. A long label takes several, and is wrapped if it needs more."""
        styles = [*map(line_style, self.lines.values()), *map(level_style, self.levels.values())]
        room, indent = sheet.width - 2 * _MARGIN, _SAMPLE + 4
        labels = [sheet.lettering.wrap(label, SMALL, room - indent) for label in (*self.lines, *self.levels)]
        widths = [
            indent + max((sheet.lettering.width(line, SMALL) for line in label), default=0) + _GAP
            for label in labels
        ]
        narrow = [width for width in widths if width <= (room + _GAP) / 2]
        column = max(narrow, default=room + _GAP)
        left, top = 0.0, sheet.top - 3
        sheet.top = top
        for label, style, width in zip(labels, styles, widths, strict=True):
            if len(label) > 1:
                width = room + _GAP
            if left and left + width > room + _GAP:
                left, top = 0, sheet.top
            sheet.sample(_MARGIN + left, top + SMALL * 0.62, style)
            sheet.top = max(sheet.top, sheet.write(label or [""], _MARGIN + left + indent, top, SMALL) + 1)
            left += math.ceil(width / column) * column
        sheet.top += _GAP


def lay_out(figure: Figure, inches: float, lettering: Lettering) -> matplotlib.figure.Figure:
    """Draw a figure that is `inches` wide. Call it, and save the result, under `styles.settings`."""
    sheet = _Sheet(inches * _INCH, lettering)
    legend = _Legend([panel for panel in figure.panels if isinstance(panel, LinePanel)])
    for _, of_one_kind in groupby(figure.panels, type):
        panels = list(of_one_kind)
        if with_lines := [panel for panel in panels if isinstance(panel, LinePanel)]:
            _line_panels(sheet, with_lines, legend)
            legend.draw(sheet)
        for panel in panels:
            if isinstance(panel, IntervalPanel):
                _interval_panel(sheet, panel, legend)

    def paragraph(sentences: Sequence[str], colour: str) -> None:
        lines = lettering.wrap(" ".join(sentences), SMALL, sheet.width - 2 * _MARGIN)
        sheet.top = sheet.write(lines, _MARGIN, sheet.top, SMALL, color=colour)

    paragraph(figure.notes, MUTED)
    paragraph(figure.warnings, INK)
    if lettering.has_written_codes:
        paragraph([_CODES_NOTE], INK)
    return sheet.finish()
