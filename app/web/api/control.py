"""Telling a run what to do. Each answer is the run as it is then; one that is training follows shortly."""

from typing import Any

from fastapi import APIRouter, Depends, Request
from fastapi.concurrency import run_in_threadpool

from rlboard.app.index.runs import Run
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.known_parameters import NO_BODY, has_body
from rlboard.app.web.parameters import IdempotencyKey
from rlboard.rundir.commands import Kind
from rlboard.spec.run import Extension, Resumption

router = APIRouter(prefix="/runs/{run_id}", tags=["control"], responses=error_docs(409))


def _state_first(kind: Kind) -> Any:
    """A run that cannot take the command at all says so, before any fault is found with the body."""

    async def check(run_id: str, request: Request, context: ScannedContext) -> None:
        if await has_body(request):
            await run_in_threadpool(context.runs.control.check, run_id, kind)

    return Depends(check)


@router.post("/pause", status_code=202, dependencies=[_state_first("pause"), NO_BODY])
def pause_run(run_id: str, context: ScannedContext) -> Run:
    """It saves all that it needs to go on, and frees its slot."""
    return context.runs.control.pause(run_id)


@router.post("/resume", status_code=202, dependencies=[_state_first("resume")], responses=error_docs(429))
def resume_run(run_id: str, context: ScannedContext, how: Resumption | None = None) -> Run:
    """Queues a paused or failed run, to go on from its last full checkpoint."""
    return context.runs.control.resume(run_id, how.code if how else "submitted")


@router.post("/cancel", status_code=202, dependencies=[_state_first("cancel"), NO_BODY])
def cancel_run(run_id: str, context: ScannedContext) -> Run:
    """Ends it for good. It saves its weights first."""
    return context.runs.control.cancel(run_id)


@router.post("/checkpoint", status_code=202, dependencies=[_state_first("checkpoint"), NO_BODY])
def checkpoint_run(run_id: str, context: ScannedContext, idempotency_key: IdempotencyKey = None) -> Run:
    """Saves a running run now. Those weights are kept whatever they score.

    A repeated `Idempotency-Key` saves nothing more.
    """
    return context.runs.control.checkpoint(run_id, idempotency_key)


@router.post("/evaluate", status_code=202, dependencies=[_state_first("evaluate"), NO_BODY])
def evaluate_run(run_id: str, context: ScannedContext, idempotency_key: IdempotencyKey = None) -> Run:
    """Adds a point to a running run's `eval_return` now. A repeated `Idempotency-Key` adds none."""
    return context.runs.control.evaluate(run_id, idempotency_key)


@router.post("/extend", status_code=202, responses=error_docs(429))
def extend_run(
    run_id: str, extension: Extension, context: ScannedContext, idempotency_key: IdempotencyKey = None
) -> Run:
    """Queues a finished run, to train for `steps` more. A repeated `Idempotency-Key` adds none."""
    return context.runs.control.extend(run_id, extension.steps, extension.code, idempotency_key)
