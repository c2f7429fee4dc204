"""Routes behind the table of runs: the ids that match a filter, the filterable fields, and bulk actions."""

from dataclasses import dataclass

from fastapi import APIRouter

from rlboard.app.analytics.filters.fields import FieldInfo, describe_fields
from rlboard.app.services.runs.bulk import BulkRequest, BulkResult, apply_bulk_action
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.parameters import FilterQuery, ScoringQuery, Text

router = APIRouter(tags=["runs"])


@dataclass(frozen=True)
class RunIds:
    """The ids of runs."""

    runs: list[str]


@dataclass(frozen=True)
class FieldList:
    """The fields that runs can be filtered and sorted on."""

    fields: list[FieldInfo]


@router.get("/run-ids")
def list_run_ids(
    context: ScannedContext, query: FilterQuery, scoring: ScoringQuery, sort: Text = None
) -> RunIds:
    """List the ids of all runs that match now, with no limit."""
    return RunIds([run.id for run in context.runs.find(query, scoring, sort)])


@router.get("/run-fields")
def list_run_fields(context: ScannedContext, query: FilterQuery, scoring: ScoringQuery) -> FieldList:
    """List the names that `where` and `sort` take, with their values among the runs that match."""
    return FieldList(describe_fields(context.runs.find(query, scoring, "id")))


@router.post("/runs/bulk")
def act_on_runs(body: BulkRequest, context: ScannedContext) -> BulkResult:
    """Cancel, delete, tag, untag or move many runs. The runs for which it fails are listed by cause."""
    return apply_bulk_action(body, context.runs, context.workspace)
