"""Many runs at once: which match a filter, what they can be filtered on, and acting on them."""

from dataclasses import dataclass

from fastapi import APIRouter

from rlboard.app.analytics.filters.fields import FieldInfo, describe_fields
from rlboard.app.services.bulk import BulkRequest, BulkResult, apply_bulk_action
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.parameters import FilterQuery, ScoringQuery, Text

router = APIRouter(tags=["runs"])


@dataclass(frozen=True)
class RunIds:
    runs: list[str]


@dataclass(frozen=True)
class FieldList:
    fields: list[FieldInfo]


@router.get("/run-ids")
def list_run_ids(
    context: ScannedContext, wanted: FilterQuery, scoring: ScoringQuery, sort: Text = None
) -> RunIds:
    """Of all that match at one moment, however many."""
    return RunIds([run.id for run in context.runs.find(wanted, scoring, sort)])


@router.get("/run-fields")
def list_run_fields(context: ScannedContext, wanted: FilterQuery, scoring: ScoringQuery) -> FieldList:
    """The names that `where` and `sort` take, with their values among the runs that match."""
    return FieldList(describe_fields(context.runs.find(wanted, scoring, "id")))


@router.post("/runs/bulk")
def act_on_runs(order: BulkRequest, context: ScannedContext) -> BulkResult:
    """Cancels, deletes, tags or untags each run that allows it, and lists the others by cause."""
    return apply_bulk_action(order, context.runs, context.workspace)
