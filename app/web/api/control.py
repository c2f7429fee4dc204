"""Telling a run what to do. Each answer is the run as it is then; one that is training follows shortly."""

from fastapi import APIRouter

from rlboard.app.analytics.runs import Run
from rlboard.app.web.context import Scanned
from rlboard.app.web.failures import documented
from rlboard.spec.run import Extension

router = APIRouter(prefix="/runs/{run_id}", tags=["control"], responses=documented(409))


@router.post("/pause", status_code=202)
def pause_run(run_id: str, context: Scanned) -> Run:
    """It saves all that it needs to go on, and frees its slot."""
    return context.runs.control.pause(run_id)


@router.post("/resume", status_code=202, responses=documented(429))
def resume_run(run_id: str, context: Scanned) -> Run:
    """Queues a paused or failed run, to go on from its last full checkpoint."""
    return context.runs.control.resume(run_id)


@router.post("/cancel", status_code=202)
def cancel_run(run_id: str, context: Scanned) -> Run:
    """Ends it for good. It saves its weights first."""
    return context.runs.control.cancel(run_id)


@router.post("/checkpoint", status_code=202)
def checkpoint_run(run_id: str, context: Scanned) -> Run:
    """Saves a running run now. Those weights are kept whatever they score."""
    return context.runs.control.checkpoint(run_id)


@router.post("/evaluate", status_code=202)
def evaluate_run(run_id: str, context: Scanned) -> Run:
    """Adds a point to a running run's `eval_return` now."""
    return context.runs.control.evaluate(run_id)


@router.post("/extend", status_code=202, responses=documented(429))
def extend_run(run_id: str, extension: Extension, context: Scanned) -> Run:
    """Queues a finished run, to train for `steps` more."""
    return context.runs.control.extend(run_id, extension.steps)
