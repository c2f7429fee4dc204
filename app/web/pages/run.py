"""A run's page."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.eta import seconds_left
from rlboard.app.analytics.filters.selection import select_tasks
from rlboard.app.index.grouping.tasks import EnvTask
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.readers.values import clean_text
from rlboard.app.services.evaluations.evaluations import why_not_scorable
from rlboard.app.services.folders.tables import root_of, tables_of_run
from rlboard.app.services.playback.episodes import has_player
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.pages.baselines import marks_beside
from rlboard.app.web.pages.run_metrics import chart_marks, explain, split_metrics
from rlboard.app.web.pages.snippet import loading_snippet
from rlboard.app.web.pages.submit import as_words
from rlboard.app.web.parameters import AxesQuery, Offset, Text
from rlboard.app.web.rendering import render
from rlboard.errors import NotFound
from rlboard.projects import NO_PROJECT
from rlboard.queries import RunQuery
from rlboard.rundir.disk import bytes_under
from rlboard.spec.changes import changeable
from rlboard.spec.metrics import ORACLE_NOTES, PHASES
from rlboard.spec.unstored import unstored_defaults
from rlboard.usercode.data_files import file_digest

router = APIRouter()

_CHARTS = 24
_TABLES = 6
_LOG_BYTES = 50_000
_RESTARTS = ("resume", "recover", "extend")


def _seconds_taken(run: Run, phases: dict[str, float]) -> float | None:
    """Return how long the run trained. If it was ever stopped, its own timings leave out the idle time."""
    if run.finished_at and (run.search or any(event.kind in _RESTARTS for event in run.events)):
        return sum(phases.values()) or None
    with suppress(TypeError, ValueError):
        start, end = (datetime.fromisoformat(time or "") for time in (run.started_at, run.finished_at))
        return (end - start).total_seconds()
    return None


def _changeable(run: Run) -> dict[str, Any]:
    """Return the hyperparameters that the user may change now. A schedule or a population owns the others."""
    scheduled = {name for change in run.schedule for name in change["params"]}
    params = {**unstored_defaults(run.algorithm, run.model), **run.params}
    return {} if run.search else {name: params[name] for name in changeable(params.keys() - scheduled)}


def _has_newer_code(run: Run) -> bool:
    """Return whether the run could continue with source files that were edited after its submission."""
    if run.state not in ("paused", "failed", "finished") or run.search or not run.can.train:
        return False
    return any(file_digest(Path(path)) != digest for path, digest in run.code.files.items())


def _task_of(snapshot: Snapshot, run: Run) -> EnvTask | None:
    """Return the task on whose leaderboard the run's configuration is."""
    query = RunQuery(env=run.env, group=run.group)
    return next((found.task for found in select_tasks(snapshot, query, with_untrained=True)), None)


def _matches_search(run: Run, metric: str, search: str) -> bool:
    names = f"{metric} {run.aliases.get(metric, '')}".casefold()
    return all(word in names for word in search.casefold().split())


@router.get("/runs/{run_id}")
def run_page(
    request: Request,
    run_id: str,
    context: ScannedContext,
    axes: AxesQuery,
    key: Text = None,
    offset: Offset = 0,
    episode: Text = None,
    beside: Text = None,
    series: Annotated[list[str] | None, Query()] = None,
) -> HTMLResponse:
    """Show a run. `key` searches its metrics, and `offset` pages through their charts.

    `episode`, `beside` and `series` are for the script that shows the inside of an episode.
    """
    run, index = context.runs.get(run_id), context.workspace.index
    checkpoints = []
    # A damaged index is among the run's warnings, and is no reason to withhold the page.
    with suppress(NotFound):
        checkpoints = context.downloads.checkpoints(run_id)
    metrics = split_metrics(index, run)
    matching = [metric for metric in metrics.charted if _matches_search(run, metric, key or "")]
    offset = offset if offset < len(matching) else 0
    keys = matching[offset : offset + _CHARTS]
    tables = [
        path for path in tables_of_run(index, run_id) if root_of(index, path) and path == clean_text(path)
    ]
    return render(
        request,
        "run.html",
        run=run,
        home=run.project,
        parent=index.snapshot().runs.get(run.parent or ""),
        task=_task_of(index.snapshot(), run),
        can_score=why_not_scorable(context.workspace, run) is None,
        is_other_tools=run.can.choose_columns,
        chosen_keys=index.keys_of(run_id),
        tables={path: os.path.relpath(path, run.path) for path in tables[:_TABLES]},
        has_only_tables=0 < len(tables) == len(index.files(run_id)),
        is_in_data_folder=context.runs.is_own(run_id),
        seconds_left=seconds_left(index, run),
        seconds_taken=_seconds_taken(run, metrics.phases),
        tags_text=as_words(run.tags),
        metrics=metrics,
        keys=keys,
        key=key,
        matching=len(matching),
        offset=offset,
        page_size=_CHARTS,
        axes=axes,
        explanations={metric: explain(run, metric) for metric in (*keys, *metrics.once)},
        oracle_note=run.oracle_return and ORACLE_NOTES.get(run.env or ""),
        phase_meanings=PHASES,
        checkpoints=checkpoints,
        has_episodes=has_player(run),
        snippet=loading_snippet(run, str(request.base_url).rstrip("/"), context.workspace.imports),
        marks=chart_marks(run),
        levels=marks_beside(index.snapshot(run.project or NO_PROJECT), [run], keys),
        changeable=_changeable(run),
        has_newer_code=_has_newer_code(run),
        size=bytes_under(index.folder(run_id)) if run.can.list_checkpoints else None,
        log=context.downloads.log(run_id, _LOG_BYTES),
    )
