"""Renders Jinja templates, and defines the filters and globals that they use."""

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
from rlboard.app.analytics.projects import unknown_project_hint
from rlboard.app.index.index import Index
from rlboard.app.index.runs import NUMBERS, TIMES, TITLES, Run
from rlboard.app.services.disk.health import data_folder_warnings
from rlboard.app.web.auth.permissions import ROLE, SESSION
from rlboard.app.web.pages.charts import scale_of_board
from rlboard.app.web.project_links import with_project_in_links
from rlboard.app.web.request_limits import root_path
from rlboard.errors import NotFound
from rlboard.projects import NO_PROJECT, tidy_project
from rlboard.queries import DEFAULT_WINDOW
from rlboard.rundir.disk import is_full
from rlboard.scores import SCORE_MEANINGS
from rlboard.spec.sb3_models import why_no_sb3_model
from rlboard.tables.cells import interval_text, score_text
from rlboard.tables.leaderboard import why_no_interval
from rlboard.wording import ABSENT

PACKAGE = Path(rlboard.__file__).parent


def thousands(value: int | None) -> str:
    """Format an integer with thousands separators, or a dash for None."""
    return ABSENT if value is None else f"{value:,}"


def setting(value: Any) -> str:
    """Format a setting's value: text as it is, a dash for None, and anything else as JSON."""
    if value is None:
        return ABSENT
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def duration(seconds: float | None) -> str:
    """Format seconds coarsely, as suits an estimate."""
    if seconds is None or not math.isfinite(seconds):
        return ABSENT
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:,.0f} days"


def query_string(**values: Any) -> str:
    """Format a query string, with its question mark. Values that are None are left out."""
    given = {key: "true" if value is True else value for key, value in values.items() if value is not None}
    return f"?{urlencode(given, doseq=True, safe='!,/:=')}" if given else ""


def _url_with(request: Request, /, **changes: Any) -> str:
    """Return this page's URL with some parameters changed. None removes one. The script adds `zoom` back."""
    current = {name: request.query_params.getlist(name) for name in request.query_params if name != "zoom"}
    return quote(request.scope["path"]) + query_string(**current | changes).removesuffix("?")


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
    environment.filters |= {
        "number": score_text,
        "thousands": thousands,
        "setting": setting,
        "duration": duration,
    }
    environment.globals |= {
        "query_string": query_string,
        "interval_text": interval_text,
        "why_no_interval": why_no_interval,
        "scale_of_board": scale_of_board,
        "default_window": DEFAULT_WINDOW,
        "no_project": NO_PROJECT,
        "version": rlboard.__version__,
        "score_meanings": SCORE_MEANINGS,
        "run_fields": {"titles": TITLES, "numbers": NUMBERS, "times": TIMES},
        "has_sb3_model": _has_sb3_model,
        "meaning_of": lambda scoring: SCORE_MEANINGS[scoring.score_name],
    }
    return environment


def _has_sb3_model(run: Run) -> bool:
    """Whether a run's weights can be downloaded as a model of Stable-Baselines3."""
    return run.can.play and not why_no_sb3_model(
        run.algorithm, run.model, bool(run.params.get("action_masks"))
    )


def _weight_formats(index: Index, run_id: str) -> list[str]:
    """The formats to which a run's weights can be converted."""
    try:
        run = index.run(run_id)
    except NotFound:
        return []
    return [
        name for name, is_possible in (("onnx", run.can.play), ("sb3", _has_sb3_model(run))) if is_possible
    ]


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    """Render a template with `values`, and with the variables that every page needs.

    Its links keep the chosen project. A page about one run, sweep or study passes `home`, that one's project
    or None, which then takes the place of any other choice.
    """
    state = request.app.state
    workspace = state.context.workspace
    is_admitted = ROLE in request.scope
    project = tidy_project(request.query_params.get("project", "")) or None
    if project and "home" in values:
        project = values["home"] or NO_PROJECT
    projects = workspace.index.project_names if is_admitted else []
    common = {
        "chosen_project": project if is_admitted else None,
        "project_names": sorted(set(projects) - {NO_PROJECT}, key=lambda name: (name.casefold(), name)),
        "has_runs_without_project": NO_PROJECT in projects,
        "project_hint": unknown_project_hint(project, projects) if is_admitted else None,
        "root": root_path(request.scope),
        "origin": str(request.base_url).rstrip("/"),
        "url_with": partial(_url_with, request),
        "formats_of_weights": partial(_weight_formats, workspace.index),
        "role": request.scope.get(ROLE),
        "disk_is_full": is_admitted and is_full(workspace.data.path),
        "folder_warnings": data_folder_warnings(workspace.data, workspace.database) if is_admitted else [],
        "has_login": state.access.always_needs_token or SESSION in request.scope,
    }
    page = _environment().get_template(template).render(**common, **values)
    if project:
        page = with_project_in_links(page, project, root_path(request.scope))
    return HTMLResponse(page, status, {"Cache-Control": "no-cache"})
