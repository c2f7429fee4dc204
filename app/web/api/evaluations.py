"""Routes for evaluations: scoring finished runs again on one task."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from rlboard.app.services.evaluations import evaluations
from rlboard.app.services.evaluations.evaluations import NamedEvaluation, QueuedEvaluation
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.export import FormatQuery
from rlboard.app.web.known_parameters import NO_BODY
from rlboard.app.web.parameters import FilterQuery, IdempotencyKey, ProjectQuery, Text
from rlboard.spec.evaluations import EvaluationRequest

router = APIRouter(prefix="/evaluations", tags=["evaluations"], responses=error_docs(409))


@dataclass(frozen=True)
class EvaluationList:
    """Evaluations, by environment and name."""

    evaluations: list[NamedEvaluation]


@router.post("", status_code=201, responses=error_docs(413, 429))
def queue_evaluation(
    body: EvaluationRequest, context: ScannedContext, idempotency_key: IdempotencyKey = None
) -> QueuedEvaluation:
    """Queue finished runs to play the same episodes of one task. `rank_by=NAME/return` then ranks them.

    A run that has this score of its best weights, or is due to get it, is not queued again.
    """
    return evaluations.queue_evaluation(context.workspace, body, idempotency_key)


@router.get("", response_model=EvaluationList)
def list_evaluations(context: ScannedContext, query: FilterQuery, export: FormatQuery) -> Response:
    """List the evaluations of the runs that match, with each run's state and scores."""
    found = evaluations.list_evaluations(context.runs.find(query))
    rows = [{"name": named.name, "env": named.env, **vars(part)} for named in found for part in named.runs]
    return export.respond_records(EvaluationList(found), "evaluations", rows, "name", "env", "run")


@router.delete("/{name}", status_code=204, dependencies=[NO_BODY])
def delete_evaluation(
    name: str, context: ScannedContext, env: Text = None, project: ProjectQuery = None
) -> None:
    """Delete an evaluation's scores, and end those that are pending. The runs stay."""
    evaluations.delete_evaluation(context.workspace, name, env, project)
