"""Runs: submitting, listing, changing, and their points and logs."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse

from rlboard.app.analytics.runs import Run
from rlboard.app.services.downloads import MAX_LOG_BYTES
from rlboard.app.web.context import AnyTime, Scanned
from rlboard.app.web.export import ExportQuery, columns_csv, records_csv
from rlboard.app.web.failures import documented
from rlboard.app.web.parameters import FilterQuery, IdempotencyKey, Offset, ScoringQuery, Step, Text
from rlboard.spec.run import RunPatch, RunSpec

router = APIRouter(prefix="/runs", tags=["runs"])


@dataclass(frozen=True)
class RunList:
    runs: list[Run]
    total: int


@dataclass(frozen=True)
class Points:
    step: list[int]
    value: list[float | None]


@dataclass(frozen=True)
class Metrics:
    series: dict[str, Points]


@router.post("", status_code=201, responses=documented(409, 413, 429))
def submit_runs(spec: RunSpec, context: AnyTime, idempotency_key: IdempotencyKey = None) -> RunList:
    """Queues one run for each seed, or none. A repeated `Idempotency-Key` gives the same runs again."""
    runs = context.runs.submit(spec, idempotency_key)
    return RunList(runs, len(runs))


@router.get("", response_model=RunList)
def list_runs(
    context: Scanned,
    wanted: FilterQuery,
    scoring: ScoringQuery,
    export: ExportQuery,
    sort: Text = None,
    limit: Annotated[int | None, Query(ge=0, le=1000, description="100, or all for CSV.")] = None,
    offset: Offset = 0,
) -> Response:
    """`sort` is a field such as `step`, a score such as `final` or a parameter; `-step` is descending.

    By default the newest come first; or with any scoring, the best.
    """
    runs = context.runs.find(wanted, scoring, sort)
    page = runs[offset:][: export.limit(limit)]
    return export.respond(RunList(page, len(runs)), "runs", lambda: records_csv(page, ("id", "name")))


@router.get("/{run_id}")
def get_run(run_id: str, context: Scanned) -> Run:
    return context.runs.get(run_id)


@router.patch("/{run_id}", responses=documented(409))
def edit_run(run_id: str, patch: RunPatch, context: Scanned) -> Run:
    return context.runs.edit(run_id, patch)


@router.delete("/{run_id}", status_code=204, responses=documented(409))
def delete_run(run_id: str, context: Scanned) -> None:
    """Removes the run's folder, weights included. A run that is queued or running must be cancelled first."""
    context.runs.delete(run_id)


@router.get("/{run_id}/metrics", response_model=Metrics)
def get_metrics(
    run_id: str,
    context: Scanned,
    export: ExportQuery,
    key: Annotated[list[str] | None, Query()] = None,
    after: Step = None,
) -> Response:
    """Every point past the step `after`, for the given keys or for all."""
    run = context.runs.get(run_id)
    keys = list(dict.fromkeys(key or run.keys))
    found = context.workspace.index.series([(run_id, each) for each in keys])
    wanted = (series.between(None if after is None else after + 1, None) for series in found)
    points = (Points(series.step.tolist(), series.value.tolist()) for series in wanted)
    series = dict(zip(keys, points, strict=True))
    curves = ({"key": name, **vars(each)} for name, each in series.items())
    return export.respond(Metrics(series), run_id, lambda: columns_csv(curves, ("key", "step", "value")))


@router.get("/{run_id}/logs", response_class=PlainTextResponse)
def get_logs(
    run_id: str, context: Scanned, tail: Annotated[int, Query(ge=1, le=MAX_LOG_BYTES)] = MAX_LOG_BYTES
) -> PlainTextResponse:
    """The worker's output; its last `tail` bytes."""
    return PlainTextResponse(context.downloads.log(run_id, tail))
