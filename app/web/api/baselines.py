"""The route that queues a baseline."""

from fastapi import APIRouter

from rlboard.app.services.submitting.baselines import QueuedBaseline, submit_baseline
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.parameters import IdempotencyKey
from rlboard.spec.baseline import BaselineSpec

router = APIRouter(tags=["runs"])


@router.post("/baselines", status_code=201, responses=error_docs(409, 413, 429))
def queue_baseline(
    spec: BaselineSpec, context: ScannedContext, idempotency_key: IdempotencyKey = None
) -> QueuedBaseline:
    """Score random play or a rule on the episodes that a task's runs are tested on.

    It becomes a run with `baseline: true`, and the task's leaderboard gives a paired verdict against it.
    """
    return submit_baseline(context.workspace, spec, idempotency_key)
