"""A run's page."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.eta import seconds_left
from rlboard.app.index.runs import Run
from rlboard.app.readers.values import clean_text
from rlboard.app.services.tables import root_of, tables_of_run
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.pages.run_metrics import explain, marks, sort_metrics
from rlboard.app.web.pages.snippet import loading_snippet
from rlboard.app.web.pages.submit import as_words
from rlboard.app.web.parameters import ChartOptionsQuery, Offset, Text
from rlboard.app.web.rendering import render
from rlboard.errors import NotFound
from rlboard.rundir.disk import bytes_under
from rlboard.spec.changes import changeable
from rlboard.spec.metrics import ORACLE_NOTES, PHASES
from rlboard.usercode.data_files import file_digest

router = APIRouter()

_CHARTS = 24
_TABLES = 6
_LOG_BYTES = 50_000
_RESTARTS = ("resume", "recover", "extend")


def _seconds_taken(run: Run, phases: dict[str, float]) -> float | None:
    """A run that stopped on the way has idle time between its start and its end, so its own clock counts."""
    if run.finished_at and (run.search or any(event.kind in _RESTARTS for event in run.events)):
        return sum(phases.values()) or None
    with suppress(TypeError, ValueError):
        start, end = (datetime.fromisoformat(each or "") for each in (run.started_at, run.finished_at))
        return (end - start).total_seconds()
    return None


def _changeable(run: Run) -> list[str]:
    scheduled = {name for each in run.schedule for name in each["params"]}
    return [] if run.search else changeable(run.params.keys() - scheduled)


def _has_newer_code(run: Run) -> bool:
    """Whether it could go on with files that have been edited since its submission."""
    if run.state not in ("paused", "failed", "finished") or run.search:
        return False
    return any(file_digest(Path(path)) != digest for path, digest in run.code.files.items())


@router.get("/runs/{run_id}")
def run_page(
    request: Request,
    run_id: str,
    context: ScannedContext,
    chart_options: ChartOptionsQuery,
    key: Text = None,
    offset: Offset = 0,
) -> HTMLResponse:
    run, index = context.runs.get(run_id), context.workspace.index
    checkpoints = []
    # A damaged index is among the run's warnings, and is no reason to withhold the page.
    with suppress(NotFound):
        checkpoints = context.downloads.checkpoints(run_id)
    metrics, words = sort_metrics(index, run), (key or "").casefold().split()
    matching = [
        each
        for each in metrics.charted
        if all(word in f"{each} {run.aliases.get(each, '')}".casefold() for word in words)
    ]
    offset = offset if offset < len(matching) else 0
    keys = matching[offset : offset + _CHARTS]
    tables = [
        path for path in tables_of_run(index, run_id) if root_of(index, path) and path == clean_text(path)
    ]
    return render(
        request,
        "run.html",
        run=run,
        foreign=run.can.choose_columns,
        chosen_keys=index.keys_of(run_id),
        tables={path: os.path.relpath(path, run.path) for path in tables[:_TABLES]},
        has_only_tables=0 < len(tables) == len(index.files(run_id)),
        own=context.runs.is_own(run_id),
        left=seconds_left(index, run),
        taken=_seconds_taken(run, metrics.phases),
        tags_text=as_words(run.tags),
        metrics=metrics,
        keys=keys,
        key=key,
        matching=len(matching),
        offset=offset,
        page_size=_CHARTS,
        chart_options=chart_options,
        explanations={each: explain(run, each) for each in (*keys, *metrics.once)},
        oracle_note=run.oracle_return and ORACLE_NOTES.get(run.env or ""),
        phase_meanings=PHASES,
        checkpoints=checkpoints,
        snippet=loading_snippet(run, str(request.base_url).rstrip("/"), context.workspace.imports),
        marks=marks(run),
        changeable=_changeable(run),
        has_newer_code=_has_newer_code(run),
        size=bytes_under(index.folder(run_id)) if run.can.list_checkpoints else None,
        log=context.downloads.log(run_id, _LOG_BYTES),
    )
