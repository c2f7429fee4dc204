"""Routes for studies, which train variants on batches of seeds until it is known which is best."""

from dataclasses import dataclass
from typing import Annotated

import msgspec
from fastapi import APIRouter, Body, Query, Response
from pydantic import SkipValidation

from rlboard.app.services.studies.study_costs import StudyCost
from rlboard.app.services.studies.study_views import Study, StudySummary
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.export import FormatQuery
from rlboard.app.web.known_parameters import NO_BODY
from rlboard.app.web.parameters import IdempotencyKey, Offset, ProjectQuery
from rlboard.spec.projects import Destination
from rlboard.spec.study import StudySpec
from rlboard.study.tables import COLUMNS, StudyTable, rows_of, verdict_rows
from rlboard.tables.records import records_table
from rlboard.tables.study import study_tables
from rlboard.tables.table import left_out_note

router = APIRouter(prefix="/studies", tags=["studies"], responses=error_docs(409))

# The service validates it, so that mistakes in the variants are told together with the others.
WrittenSpec = Annotated[StudySpec, SkipValidation, Body()]


@dataclass(frozen=True)
class StudyList:
    """A page of studies, and how many there are in all."""

    studies: list[StudySummary]
    total: int


@router.post("", status_code=201, responses=error_docs(413, 429))
def submit_study(spec: WrittenSpec, context: ScannedContext, idempotency_key: IdempotencyKey = None) -> Study:
    """Start a study. A bad one is refused with all its mistakes, and nothing is queued.

    Repeating the request with the same `Idempotency-Key` returns the same study.
    """
    return context.studies.submit(spec, idempotency_key)


@router.post("/cost", responses=error_docs(413))
def study_cost(spec: WrittenSpec, context: ScannedContext) -> StudyCost:
    """Check a study, and say how many runs, steps and seconds it may take. Nothing is queued.

    It makes the environments, so a read-only token may not ask.
    """
    return context.studies.cost(spec)


@router.get("", response_model=StudyList)
def list_studies(
    context: ScannedContext,
    export: FormatQuery,
    project: ProjectQuery = None,
    limit: Annotated[int | None, Query(ge=0, le=1000, description="100, or all for CSV.")] = None,
    offset: Offset = 0,
) -> Response:
    """List the studies, the newest first. As CSV, there is a row for each environment of each."""
    studies = context.studies.all(project)
    page = studies[offset:][: export.limit(limit)]
    rows = (row for study in page for row in verdict_rows(msgspec.to_builtins(study)))
    names, notes = COLUMNS["verdicts"], [left_out_note(len(page), len(studies), "studies")]
    return export.respond_records(
        StudyList(page, len(studies)),
        "studies",
        rows,
        *names,
        to_tables=lambda: [records_table(rows, names, "Studies", notes)],
    )


@router.get("/{study_id}", response_model=Study)
def get_study(
    study_id: str,
    context: ScannedContext,
    export: FormatQuery,
    table: Annotated[StudyTable | None, Query(description="The table to export.")] = None,
) -> Response:
    """Get a study, with each variant's seeds and each look."""
    usual: StudyTable = "seeds" if export.csv else "variants"
    study, chosen = context.studies.get(study_id), export.table(table, usual)
    rows = rows_of(msgspec.to_builtins(study), chosen) if export.csv else []
    return export.respond_records(
        study,
        f"{study.id}-{chosen}",
        rows,
        *COLUMNS[chosen],
        to_tables=lambda: study_tables(msgspec.to_builtins(study), chosen),
    )


@router.patch("/{study_id}")
def move_study(study_id: str, body: Destination, context: ScannedContext) -> Study:
    """Move a study and its runs to a project, or out of theirs. The runs that it adds later follow."""
    return context.studies.move(study_id, body.project)


@router.post("/{study_id}/cancel", status_code=202, dependencies=[NO_BODY])
def cancel_study(study_id: str, context: ScannedContext) -> Study:
    """End the study, and cancel each of its runs that has not ended."""
    return context.studies.cancel(study_id)


@router.post("/{study_id}/pause", status_code=202, dependencies=[NO_BODY])
def pause_study(study_id: str, context: ScannedContext) -> Study:
    """Pause the study's runs. It takes no look and queues no run until it is resumed."""
    return context.studies.pause(study_id)


@router.post("/{study_id}/resume", status_code=202, dependencies=[NO_BODY], responses=error_docs(429))
def resume_study(study_id: str, context: ScannedContext) -> Study:
    """Resume the study, and each of its paused runs."""
    return context.studies.resume(study_id)


@router.post("/{study_id}/next", status_code=202, dependencies=[NO_BODY])
def next_look(study_id: str, context: ScannedContext, idempotency_key: IdempotencyKey = None) -> Study:
    """Have a `manual` study that is `waiting` train its next batch, and judge it."""
    return context.studies.next_look(study_id, idempotency_key)


@router.delete("/{study_id}", status_code=204)
def delete_study(study_id: str, context: ScannedContext) -> None:
    """Delete a study and its runs. An active study must be cancelled first."""
    context.studies.delete(study_id)
