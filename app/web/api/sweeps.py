"""Sweeps: searches over parameters, and populations."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from rlboard.app.services.confirm import Confirmed
from rlboard.app.services.sweep_views import Sweep
from rlboard.app.web.context import AppContext, ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.export import FormatQuery, records_csv
from rlboard.app.web.known_parameters import NO_BODY
from rlboard.app.web.parameters import IdempotencyKey, InSweepQuery, Offset, ScoringQuery
from rlboard.spec.sweep import SweepConfirmation, SweepSpec

router = APIRouter(prefix="/sweeps", tags=["sweeps"], responses=error_docs(409))

_LISTED = ("id", "name", "method", "env", "state", "step", "steps", "best", "created_at")


@dataclass(frozen=True)
class SweepList:
    sweeps: list[Sweep]
    total: int


@router.post("", status_code=201, responses=error_docs(413, 429))
def submit_sweep(spec: SweepSpec, context: AppContext, idempotency_key: IdempotencyKey = None) -> Sweep:
    """Queues all of its runs, or none. A repeated `Idempotency-Key` gives the same sweep again."""
    return context.sweeps.submit(spec, idempotency_key)


@router.get("", response_model=SweepList)
def list_sweeps(
    context: ScannedContext,
    export: FormatQuery,
    limit: Annotated[int | None, Query(ge=0, le=1000, description="100, or all for CSV.")] = None,
    offset: Offset = 0,
) -> Response:
    """The newest first."""
    sweeps = context.sweeps.all()
    page = sweeps[offset:][: export.limit(limit)]
    rows = [{name: getattr(each, name) for name in _LISTED} for each in page]
    return export.respond(SweepList(page, len(sweeps)), "sweeps", lambda: records_csv(rows, _LISTED))


@router.get("/{sweep_id}", response_model=Sweep)
def get_sweep(
    sweep_id: str,
    context: ScannedContext,
    query: InSweepQuery,
    scoring: ScoringQuery,
    export: FormatQuery,
    table: Annotated[
        Literal["members", "lineage", "schedule"] | None, Query(description="Which, for CSV.")
    ] = None,
) -> Response:
    sweep, table = context.sweeps.get(sweep_id, query, scoring), export.table(table, "members")
    first = ("member", "run") if table == "members" else ("step", "member")
    return export.respond(sweep, f"{sweep.id}-{table}", lambda: records_csv(getattr(sweep, table), first))


@router.post("/{sweep_id}/cancel", status_code=202, dependencies=[NO_BODY])
def cancel_sweep(sweep_id: str, context: ScannedContext) -> Sweep:
    """Cancels each of its runs that has not ended."""
    return context.sweeps.cancel(sweep_id)


@router.post("/{sweep_id}/pause", status_code=202, dependencies=[NO_BODY])
def pause_sweep(sweep_id: str, context: ScannedContext) -> Sweep:
    return context.sweeps.pause(sweep_id)


@router.post("/{sweep_id}/resume", status_code=202, dependencies=[NO_BODY], responses=error_docs(429))
def resume_sweep(sweep_id: str, context: ScannedContext) -> Sweep:
    """Resumes each of its runs that is paused."""
    return context.sweeps.resume(sweep_id)


@router.post("/{sweep_id}/confirm", status_code=201, responses=error_docs(429))
def confirm_sweep(
    sweep_id: str,
    context: ScannedContext,
    query: InSweepQuery,
    scoring: ScoringQuery,
    wanted: SweepConfirmation | None = None,
    idempotency_key: IdempotencyKey = None,
) -> Confirmed:
    """Queues its top configurations, or a population's winning schedule, on unused seeds."""
    return context.sweeps.confirm(
        sweep_id, wanted or SweepConfirmation.parse({}), query, scoring, idempotency_key
    )


@router.delete("/{sweep_id}", status_code=204)
def delete_sweep(sweep_id: str, context: ScannedContext) -> None:
    """Removes it with its runs and those that confirm it. One that has not ended must be cancelled first."""
    context.sweeps.delete(sweep_id)
