"""The figures of `LocalClient`: what the routes do with a query string, done with a command's options."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlboard.app.analytics.curves.curves import CurveOptions
from rlboard.app.analytics.figures.aggregate import aggregate_figure
from rlboard.app.analytics.figures.selecting import figure_of_selection
from rlboard.app.index.snapshot import Snapshot
from rlboard.cli.local_client.tables import aggregate_of
from rlboard.errors import InvalidInput, NotFound
from rlboard.figures.figure import Figure
from rlboard.figures.options import COLUMN_WIDTH, NOTHING_DRAWN, CurveStyle, figure_format
from rlboard.figures.render import render
from rlboard.output_files import write_output
from rlboard.queries import parse_keywords


def _take(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove these names from the options, and return those that have a value."""
    return {name: value for name in names if (value := options.pop(name, None)) is not None}


def figure_of_curves(
    snapshot: Snapshot,
    runs: Sequence[str] = (),
    key: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
    **options: Any,
) -> Figure:
    detail = CurveOptions(**_take(options, "points", "start", "end", "smoothing", "x"))
    if not 0 <= detail.smoothing < 1:
        raise InvalidInput("smoothing", f"should be at least 0 and less than 1, got {detail.smoothing}")
    style = CurveStyle(**_take(options, "y", "y_min", "y_max", "seeds"), labels=labels or {})
    query, scoring, choices = parse_keywords(options, ["by"])
    ids = list(dict.fromkeys(runs)), ()
    return figure_of_selection(snapshot, query, scoring, ids, choices.get("by", "run"), key, detail, style)


def figure_of_aggregate(snapshot: Snapshot, baselines: Mapping[str, Any] | None, **options: Any) -> Figure:
    table = options.pop("table", None)
    result, _ = aggregate_of(snapshot, options | {"baselines": baselines})
    return aggregate_figure(result, table)


def save_figure(
    figure: Figure, path: str | os.PathLike[str], format: str | None, width: float | None, note: bool
) -> Path:
    drawn = figure if note else figure.without_notes()
    content = render(drawn, figure_format(path, format), COLUMN_WIDTH if width is None else width)
    if figure.warnings:
        warnings.warn(" ".join(figure.warnings), stacklevel=3)
    if not figure.panels:
        raise NotFound(NOTHING_DRAWN)
    write_output(Path(path), content)
    return Path(path)
