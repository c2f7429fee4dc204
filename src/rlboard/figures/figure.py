"""`Figure`: what a figure shows, with nothing of how it is drawn. All of its text is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

Values = Sequence[float | None]
"""None and NaN are gaps."""
Range = tuple[float | None, float | None]
"""The ends of an axis. An end that is None follows the data."""


@dataclass(frozen=True)
class Line:
    """A curve. Lines with the same label look the same in every panel, and share an entry of the legend."""

    label: str
    x: Sequence[float]
    y: Values
    band: tuple[Values, Values] | None = None
    """The lower and the upper edge of a shaded band."""
    faint: bool = False
    """Whether it is thin and behind the others, as a single seed is behind the mean."""


class Level(NamedTuple):
    """A horizontal line, such as a baseline's score."""

    label: str
    value: float


@dataclass(frozen=True, kw_only=True)
class LinePanel:
    """Lines on one pair of axes."""

    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    levels: Sequence[Level] = ()
    events: Sequence[float] = ()
    """Where vertical lines are drawn. The figure's notes say what they are."""
    log: bool = False
    x_range: Range = (None, None)
    y_range: Range = (None, None)


class Estimate(NamedTuple):
    """A value with its interval, if it has one. It has the colour and marker of the line of its label."""

    label: str
    value: float
    low: float | None
    high: float | None
    remark: str = ""


@dataclass(frozen=True, kw_only=True)
class IntervalPanel:
    """Estimates, one under another, on one axis."""

    title: str
    x_label: str
    estimates: Sequence[Estimate]
    x_range: Range = (None, None)
    reference: float | None = None
    """Where a vertical line is drawn, such as at even odds."""


Panel = LinePanel | IntervalPanel


@dataclass(frozen=True)
class Figure:
    """Panels, and the sentences under them. With no panels, the warnings say why there is nothing to draw."""

    title: str
    """For screen readers and the file's properties. It is not drawn, since a paper has its own caption."""
    panels: Sequence[Panel]
    notes: Sequence[str] = ()
    """What the lines and the bands are."""
    warnings: Sequence[str] = ()
    """What was left out, or may mislead."""

    def without_notes(self) -> "Figure":
        """The figure for a paper that has its own caption. An empty one still says why it is empty."""
        return Figure(self.title, self.panels) if self.panels else self
