"""What a user can choose about a figure, checked in the same way for routes and commands."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from rlboard.errors import InvalidInput

FigureFormat = Literal["svg", "pdf"]
Scale = Literal["linear", "log"]

COLUMN_WIDTH = 3.3
"""In inches: one column of a two-column paper."""
PANELS_HEADER = "X-Panels"
"""The header in which a route says how many panels its figure has. With 0, it shows only the reason."""
NOTHING_DRAWN = "no file was written, since there is nothing to draw"
_NARROWEST, _WIDEST = 2, 16
LARGEST_VALUE = 1e150
"""Larger values overflow in the arithmetic of an axis."""


@dataclass(frozen=True)
class CurveStyle:
    """How curves are drawn. The fields are the API's parameters of the same names."""

    y: Scale = "linear"
    y_min: float | None = None
    y_max: float | None = None
    seeds: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    """Names for the legend, by the id of a run or a group."""

    def __post_init__(self) -> None:
        for name, end in (("y_min", self.y_min), ("y_max", self.y_max)):
            if end is not None and not abs(end) <= LARGEST_VALUE:
                raise InvalidInput(name, f"should be a number within ±{LARGEST_VALUE:g}, got {end}")
        if self.y_min is not None and self.y_max is not None and self.y_min >= self.y_max:
            raise InvalidInput("y_max", f"should be above y_min ({self.y_min:g}), got {self.y_max:g}")


def parse_labels(pairs: Iterable[str]) -> dict[str, str]:
    """Parse values of the form `ID=NAME`."""
    labels = {}
    for pair in pairs:
        id_, _, name = pair.partition("=")
        if not id_ or not name.strip():
            raise InvalidInput("label", f"should be ID=NAME, for a run or a group, got {pair[:100]!r}")
        labels[id_] = name
    return labels


def checked_width(width: float) -> float:
    if math.isnan(width) or not _NARROWEST <= width <= _WIDEST:
        raise InvalidInput("width", f"should be from {_NARROWEST} to {_WIDEST} inches, got {width:g}")
    return width


def figure_format(target: str | os.PathLike[str], wanted: str | None) -> FigureFormat:
    """The format to write: the one that is asked for, or else the one that the file's name implies."""
    path = Path(target)
    if path.is_dir() or os.fspath(target).endswith(os.sep):
        raise InvalidInput("output", f"{os.fspath(target)} is a folder; name a file")
    formats: dict[str, FigureFormat] = {name: name for name in get_args(FigureFormat)}
    suffix = path.suffix.lower().removeprefix(".")
    if wanted is None and suffix not in formats:
        raise InvalidInput("output", f"should end in .svg or .pdf, got {path.name}")
    if wanted is not None and wanted not in formats:
        raise InvalidInput("format", f"should be svg or pdf, got {wanted!r}")
    if wanted and suffix and suffix != wanted:
        raise InvalidInput("format", f"is {wanted}, but the file is named {path.name}")
    return formats[wanted or suffix]
