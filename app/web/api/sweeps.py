"""Routes for sweeps: grid, random and TPE searches, and population-based training."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from msgspec import to_builtins

from rlboard.app.services.studies.confirm import Confirmed
from rlboard.app.services.sweeps.sweep_views import Sweep, SweepPreview
from rlboard.app.web.context import AppContext, ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.export import FormatQuery
from rlboard.app.web.known_parameters import NO_BODY
from rlboard.app.web.parameters import IdempotencyKey, InSweepQuery, Offset, ProjectQuery, ScoringQuery
from rlboard.spec.projects import Destination
from rlboard.spec.sweep import SweepConfirmation, SweepSpec
from rlboard.tables.records import records_table
from rlboard.tables.sweep import sweep_table

router = APIRouter(prefix="/sweeps", tags=["sweeps"], responses=error_docs(409))

_CSV_COLUMNS = ("id", "name", "method", "env", "state", "step", "steps", "best", "created_at", "project")
_FIRST_COLUMNS = {
    "members": ("member", "run"),
    "lineage": ("step", "member"),
    "rounds": ("step",),
    "schedule": ("step", "member"),
    "importances": ("parameter", "importance"),
    "refused": ("cause",),
}


@dataclass(frozen=True)
class SweepList:
    """A page of sweeps, and how many there are in all."""

    sweeps: list[Sweep]
    total: int


@router.post("", status_code=201, responses=error_docs(413, 429))
def submit_sweep(spec: SweepSpec, context: AppContext, idempotency_key: IdempotencyKey = None) -> Sweep:
    """Queue a sweep. Either all of its first runs are queued or none.

    Repeating the request with the same `Idempotency-Key` returns the same sweep.
    """
    return context.sweeps.submit(spec, idempotency_key)


@router.post("/cost", responses=error_docs(413))
def sweep_cost(spec: SweepSpec, context: AppContext) -> SweepPreview:
    """Check a sweep, and say what it may cost and which space it would search. Nothing is queued."""
    return context.sweeps.preview(spec)


@router.get("", response_model=SweepList)
def list_sweeps(
    context: ScannedContext,
    export: FormatQuery,
    project: ProjectQuery = None,
    limit: Annotated[int | None, Query(ge=0, le=1000, description="100, or all for CSV.")] = None,
    offset: Offset = 0,
) -> Response:
    """List the sweeps, the newest first."""
    sweeps = context.sweeps.all(project)
    page = sweeps[offset:][: export.limit(limit)]
    rows = [{name: getattr(sweep, name) for name in _CSV_COLUMNS} for sweep in page]
    return export.respond_records(
        SweepList(page, len(sweeps)),
        "sweeps",
        rows,
        *_CSV_COLUMNS,
        to_tables=lambda: [records_table(rows, caption="Sweeps", total=len(sweeps))],
    )


@router.get("/{sweep_id}", response_model=Sweep)
def get_sweep(
    sweep_id: str,
    context: ScannedContext,
    query: InSweepQuery,
    scoring: ScoringQuery,
    export: FormatQuery,
    table: Annotated[
        Literal["members", "lineage", "rounds", "schedule", "importances", "refused"] | None,
        Query(description="The table to export."),
    ] = None,
) -> Response:
    """Get a sweep. The filters and scoring apply to its `members` and `best`."""
    sweep, table = context.sweeps.get(sweep_id, query, scoring), export.table(table, "members")
    rows = getattr(sweep, table)
    if table == "importances":
        rows = [{"parameter": name, "importance": share} for name, share in rows.items()]
    return export.respond_records(
        sweep,
        f"{sweep.id}-{table}",
        rows,
        *_FIRST_COLUMNS[table],
        to_tables=lambda: [sweep_table(to_builtins(sweep), table)],
    )


@router.patch("/{sweep_id}")
def move_sweep(sweep_id: str, body: Destination, context: ScannedContext) -> Sweep:
    """Move a sweep, its runs and those that confirm it to a project, or out of theirs. Later runs follow."""
    return context.sweeps.move(sweep_id, body.project)


@router.post("/{sweep_id}/cancel", status_code=202, dependencies=[NO_BODY])
def cancel_sweep(sweep_id: str, context: ScannedContext) -> Sweep:
    """Cancel each of the sweep's runs that has not ended."""
    return context.sweeps.cancel(sweep_id)


@router.post("/{sweep_id}/pause", status_code=202, dependencies=[NO_BODY])
def pause_sweep(sweep_id: str, context: ScannedContext) -> Sweep:
    """Pause each of the sweep's runs that is queued or running.

    If some runs refuse, the answer is 409 and the others still obey. So it is for resuming and cancelling.
    """
    return context.sweeps.pause(sweep_id)


@router.post("/{sweep_id}/resume", status_code=202, dependencies=[NO_BODY], responses=error_docs(429))
def resume_sweep(sweep_id: str, context: ScannedContext) -> Sweep:
    """Resume each of the sweep's paused runs.

    If the queue has no room for them all, the answer is 429 and none is resumed.
    """
    return context.sweeps.resume(sweep_id)


@router.post("/{sweep_id}/confirm", status_code=201, responses=error_docs(429))
def confirm_sweep(
    sweep_id: str,
    context: ScannedContext,
    query: InSweepQuery,
    scoring: ScoringQuery,
    body: SweepConfirmation | None = None,
    idempotency_key: IdempotencyKey = None,
) -> Confirmed:
    """Queue the sweep's top configurations, or a population's winning schedule, on unused seeds."""
    body = body or SweepConfirmation.parse({})
    return context.sweeps.confirm(sweep_id, body, query, scoring, idempotency_key)


@router.delete("/{sweep_id}", status_code=204)
def delete_sweep(sweep_id: str, context: ScannedContext) -> None:
    """Delete a sweep, its runs, and the runs that confirm it. An active sweep must be cancelled first."""
    context.sweeps.delete(sweep_id)
