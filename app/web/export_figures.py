"""Sends curves and aggregates as SVG or PDF downloads, and takes the parameters of a figure."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Query, Response

from rlboard.app.web.export import ResponseFormat
from rlboard.app.web.parameters import BLANK_IS_NONE
from rlboard.app.web.project_hints import WARNING_HEADER, as_header
from rlboard.errors import InvalidInput
from rlboard.figures.figure import Figure
from rlboard.figures.options import (
    COLUMN_WIDTH,
    PANELS_HEADER,
    CurveStyle,
    FigureFormat,
    Scale,
    checked_width,
    parse_labels,
)
from rlboard.figures.render import render

_MEDIA_TYPES = {"svg": "image/svg+xml", "pdf": "application/pdf"}
_LONGEST_HEADER = 2000
_ONLY_FOR_FIGURES = "goes with format=svg or format=pdf"

Number = Annotated[float | None, BLANK_IS_NONE]
Width = Annotated[Number, Query(description=f"A figure's width in inches; {COLUMN_WIDTH} by default.")]
Note = Annotated[bool, Query(description="Whether a figure says, under its legend, what it shows.")]


@dataclass(frozen=True)
class FigureExport:
    """A request for a figure."""

    format: FigureFormat
    width: float
    note: bool

    def respond(self, figure: Figure, filename: str) -> Response:
        """Send the figure as a download, with its warnings in a header too."""
        headers = {"Content-Disposition": f'attachment; filename="{filename}.{self.format}"'}
        headers[PANELS_HEADER] = str(len(figure.panels))
        if figure.warnings:
            text = " ".join(figure.warnings)
            while len(as_header(text)) > _LONGEST_HEADER:
                text = f"{text[: len(text) * 3 // 4]}…"
            headers[WARNING_HEADER] = as_header(text)
        content = render(figure if self.note else figure.without_notes(), self.format, self.width)
        return Response(content, headers=headers, media_type=_MEDIA_TYPES[self.format])


async def _figure_or_other_format(
    format: Annotated[
        Literal["json", "csv", "markdown", "latex", "svg", "pdf"],
        Query(description="Markdown and LaTeX are for tables, and are refused for the points of curves."),
    ] = "json",
    width: Width = None,
    note: Note = True,
) -> ResponseFormat | FigureExport:
    """The request for a figure, or for any other format, which takes none of a figure's parameters."""
    if format == "svg" or format == "pdf":
        return FigureExport(format, COLUMN_WIDTH if width is None else checked_width(width), note)
    if width is not None or not note:
        raise InvalidInput("note" if width is None else "width", _ONLY_FOR_FIGURES)
    return ResponseFormat(format)


FigureFormatQuery = Annotated[ResponseFormat | FigureExport, Depends(_figure_or_other_format)]


async def _curve_style(
    export: FigureFormatQuery,
    y: Annotated[Scale, Query(description="The scale of a figure's y axis.")] = "linear",
    y_min: Annotated[Number, Query(description="The bottom of a figure's y axis.")] = None,
    y_max: Annotated[Number, Query(description="The top of a figure's y axis.")] = None,
    seeds: Annotated[bool, Query(description="Whether a figure has each seed behind the mean.")] = False,
    label: Annotated[
        list[str] | None, Query(description="`ID=NAME` renames a run or a group in a figure. Repeatable.")
    ] = None,
) -> CurveStyle:
    style = CurveStyle(y, y_min, y_max, seeds, parse_labels(filter(None, label or ())))
    if not isinstance(export, FigureExport):
        for field in dataclasses.fields(style):
            if getattr(style, field.name) != getattr(CurveStyle(), field.name):
                raise InvalidInput("label" if field.name == "labels" else field.name, _ONLY_FOR_FIGURES)
    return style


CurveStyleQuery = Annotated[CurveStyle, Depends(_curve_style)]
