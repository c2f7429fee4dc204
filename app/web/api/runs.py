"""Routes that submit, list, edit and delete runs, and serve their metrics and logs."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse

from rlboard.app.analytics.figures.selecting import figure_of_run
from rlboard.app.index.runs import Run
from rlboard.app.services.submitting import submit
from rlboard.app.services.weights.downloads import MAX_LOG_BYTES
from rlboard.app.web.context import AppContext, ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.export import FormatQuery
from rlboard.app.web.export_figures import CurveStyleQuery, FigureExport, FigureFormatQuery
from rlboard.app.web.export_points import export_metrics
from rlboard.app.web.parameters import FilterQuery, IdempotencyKey, Offset, ScoringQuery, Step, Text
from rlboard.app.web.run_columns import ColumnsQuery, export_runs
from rlboard.projects import NO_PROJECT
from rlboard.queries import RunQuery
from rlboard.spec.run import RunPatch, RunSpec

router = APIRouter(prefix="/runs", tags=["runs"])


@dataclass(frozen=True)
class RunList:
    """A page of runs, and how many match in all."""

    runs: list[Run]
    total: int


@dataclass(frozen=True)
class Points:
    """The logged steps and values of one metric."""

    step: list[int]
    value: list[float | None]


@dataclass(frozen=True)
class Metrics:
    """A run's metrics, by name."""

    series: dict[str, Points]


@router.post("", status_code=201, responses=error_docs(409, 413, 429))
def submit_runs(spec: RunSpec, context: AppContext, idempotency_key: IdempotencyKey = None) -> RunList:
    """Queue one run for each seed. Either all are queued or none.

    Repeating the request with the same `Idempotency-Key` returns the same runs.
    """
    runs = submit.submit_runs(context.workspace, spec, idempotency_key)
    return RunList(runs, len(runs))


@router.get("", response_model=RunList)
def list_runs(
    context: ScannedContext,
    query: FilterQuery,
    scoring: ScoringQuery,
    export: FormatQuery,
    columns: ColumnsQuery,
    runs: Annotated[Text, Query(description="Only these comma-separated ids.")] = None,
    sort: Text = None,
    limit: Annotated[int | None, Query(ge=0, le=1000, description="100, or all for CSV.")] = None,
    offset: Offset = 0,
) -> Response:
    """List the runs that match. The newest come first, or the best if scoring is given.

    `sort` takes a field such as `step`, a score such as `final`, or a parameter. `-step` is descending.
    """
    matching = context.runs.find(query, scoring, sort)
    if runs:
        ids = set(runs.split(","))
        matching = [run for run in matching if run.id in ids]
    page = matching[offset:][: export.limit(limit)]

    def all_runs() -> list[Run]:
        return context.runs.find(RunQuery(project=query.project))

    return export_runs(export, RunList(page, len(matching)), page, len(matching), scoring, columns, all_runs)


@router.get("/{run_id}")
def get_run(run_id: str, context: ScannedContext) -> Run:
    """Get one run."""
    return context.runs.get(run_id)


@router.patch("/{run_id}", responses=error_docs(409))
def edit_run(run_id: str, patch: RunPatch, context: ScannedContext) -> Run:
    """Change a run's name, tags, notes, project or hyperparameters, or the keys for reading its files.

    If a choice of keys splits the run into several, the response is the first of them.
    """
    return context.runs.edit(run_id, patch)


@router.delete("/{run_id}", status_code=204, responses=error_docs(409))
def delete_run(run_id: str, context: ScannedContext) -> None:
    """Delete a run's folder, weights included. A queued or running run must be cancelled first.

    A run in a watched folder cannot be deleted.
    """
    context.runs.delete(run_id)


@router.get("/{run_id}/metrics", response_model=Metrics)
def get_metrics(
    run_id: str,
    context: ScannedContext,
    export: FigureFormatQuery,
    style: CurveStyleQuery,
    key: Annotated[list[str] | None, Query()] = None,
    after: Step = None,
) -> Response:
    """Get every logged point after the step `after`, for the given keys or for all.

    `format=svg` or `pdf` draws them, with a panel for each key.
    """
    run = context.runs.get(run_id)
    if isinstance(export, FigureExport):
        snapshot = context.workspace.index.snapshot(run.project or NO_PROJECT)
        return export.respond(figure_of_run(snapshot, run, key or (), after, style), "metrics")
    keys = list(dict.fromkeys(key or run.keys))
    return export_metrics(export, context.workspace.index.series, run_id, keys, after)


@router.get("/{run_id}/logs", response_class=PlainTextResponse)
def get_logs(
    run_id: str, context: ScannedContext, tail: Annotated[int, Query(ge=1, le=MAX_LOG_BYTES)] = MAX_LOG_BYTES
) -> PlainTextResponse:
    """Get the last `tail` bytes of what the run's worker printed."""
    return PlainTextResponse(context.downloads.log(run_id, tail))
