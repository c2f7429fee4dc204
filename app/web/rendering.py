"""Jinja, and the filters that the templates use."""

import json
import math
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

import rlboard
from rlboard.app.analytics.wording import ABSENT, number
from rlboard.app.index.runs import NUMBERS, TIMES, TITLES
from rlboard.app.index.scores import SCORE_MEANINGS
from rlboard.app.services.health import data_folder_warnings
from rlboard.app.web.auth.permissions import ROLE, SESSION
from rlboard.app.web.pages.charts import scale_of_board
from rlboard.rundir.disk import is_full

PACKAGE = Path(rlboard.__file__).parent


def whole(value: int | None) -> str:
    return ABSENT if value is None else f"{value:,}"


def setting(value: Any) -> str:
    return (
        ABSENT
        if value is None
        else value
        if isinstance(value, str)
        else json.dumps(value, ensure_ascii=False)
    )


def duration(seconds: float | None) -> str:
    """Rounded as an estimate should be."""
    if seconds is None or not math.isfinite(seconds):
        return ABSENT
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:,.0f} days"


def query(**values: Any) -> str:
    given = {key: "true" if value is True else value for key, value in values.items() if value is not None}
    return f"?{urlencode(given, doseq=True, safe='!,/:=')}" if given else ""


def _here(request: Request, /, **changes: Any) -> str:
    """This page's address with some parameters changed. None removes one. The zoom is the script's affair."""
    now = {name: request.query_params.getlist(name) for name in request.query_params if name != "zoom"}
    return quote(request.scope["path"]) + query(**now | changes).removesuffix("?")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(PACKAGE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"number": number, "whole": whole, "setting": setting, "duration": duration}
    environment.globals |= {
        "query": query,
        "scale_of_board": scale_of_board,
        "version": rlboard.__version__,
        "score_meanings": SCORE_MEANINGS,
        "run_fields": {"titles": TITLES, "numbers": NUMBERS, "times": TIMES},
        "meaning_of": lambda scoring: SCORE_MEANINGS[scoring.score_name],
    }
    return environment


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    state = request.app.state
    workspace = state.context.workspace
    page = (
        _environment()
        .get_template(template)
        .render(
            root=request.scope.get("root_path", ""),
            origin=str(request.base_url).rstrip("/"),
            here=partial(_here, request),
            role=request.scope.get(ROLE),
            disk_is_full=ROLE in request.scope and is_full(workspace.data.path),
            troubles=data_folder_warnings(workspace.data, workspace.database)
            if ROLE in request.scope
            else [],
            has_login=state.access.always_needs_token or SESSION in request.scope,
            **values,
        )
    )
    return HTMLResponse(page, status, {"Cache-Control": "no-cache"})
