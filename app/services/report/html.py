"""Lays a `Report` out as one HTML file, with `templates/report`."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup, escape

import rlboard
from rlboard.app.services.report.content import Report
from rlboard.credentials import hidden_fields
from rlboard.figures.figure import Figure
from rlboard.figures.render import inline_svg
from rlboard.tables.html import to_html
from rlboard.tables.table import Table, visible

_FIGURE_INCHES = 5
"""Scaled to the page, a figure this wide has legible text on a phone and on paper."""


def _visible_text(value: Any) -> Any:
    return visible(value) if type(value) is str else value


def _table(table: Table) -> Markup:
    """The table alone. The template writes its caption and notes outside the part that scrolls."""
    return Markup(to_html(Table(table.columns, table.rows)))


def _svg(figure: Figure, id_prefix: str) -> Markup:
    return Markup(inline_svg(figure.without_notes(), id_prefix, _FIGURE_INCHES))


def _spec_json(fields: dict[str, Any]) -> Markup:
    """JSON with a line for each field. Characters that would not show are written as their codes."""
    lines = []
    for name, value in fields.items():
        line = json.dumps({name: value}, ensure_ascii=False)
        lines.append((line if line.isprintable() else json.dumps({name: value}))[1:-1])
    return escape("{\n  " + ",\n  ".join(lines) + "\n}")


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(rlboard.__file__).parent / "templates" / "report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=_visible_text,
    )
    environment.filters |= {
        "table": _table,
        "svg": _svg,
        "spec_json": _spec_json,
        "hidden_fields": hidden_fields,
    }
    return environment.get_template("report.html")


def report_html(report: Report) -> str:
    return _template().render(report=report)
