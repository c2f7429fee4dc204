"""Routes that control a run. Each returns the run at once; a worker applies the command shortly after."""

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


def _check_state(kind: Kind) -> Any:
    """Return a dependency that reports a wrong state (409) before any error in the body (422)."""

    async def check(run_id: str, request: Request, context: ScannedContext) -> None:
        if await has_body(request):
            await run_in_threadpool(context.runs.control.check, run_id, kind)

    return Depends(check)


@router.post("/pause", status_code=202, dependencies=[_check_state("pause"), NO_BODY])
def pause_run(run_id: str, context: ScannedContext) -> Run:
    """Pause a run. It saves a full checkpoint to resume from, and frees its slot."""
    return context.runs.control.pause(run_id)


@router.post("/resume", status_code=202, dependencies=[_check_state("resume")], responses=error_docs(429))
def resume_run(run_id: str, context: ScannedContext, body: Resumption | None = None) -> Run:
    """Queue a paused or failed run, to continue from its last full checkpoint."""
    return context.runs.control.resume(run_id, body.code if body else "submitted")


@router.post("/cancel", status_code=202, dependencies=[_check_state("cancel"), NO_BODY])
def cancel_run(run_id: str, context: ScannedContext) -> Run:
    """Stop a run permanently. It saves its weights first."""
    return context.runs.control.cancel(run_id)


@router.post("/checkpoint", status_code=202, dependencies=[_check_state("checkpoint"), NO_BODY])
def checkpoint_run(run_id: str, context: ScannedContext, idempotency_key: IdempotencyKey = None) -> Run:
    """Save a running run's weights now, and keep them whatever they score.

    Repeating the request with the same `Idempotency-Key` saves nothing more.
    """
    return context.runs.control.checkpoint(run_id, idempotency_key)


@router.post("/evaluate", status_code=202, dependencies=[_check_state("evaluate"), NO_BODY])
def evaluate_run(run_id: str, context: ScannedContext, idempotency_key: IdempotencyKey = None) -> Run:
    """Evaluate a running run now, which adds a point to its `eval_return`.

    Repeating the request with the same `Idempotency-Key` evaluates nothing more.
    """
    return context.runs.control.evaluate(run_id, idempotency_key)


@router.post("/extend", status_code=202, responses=error_docs(429))
def extend_run(
    run_id: str, extension: Extension, context: ScannedContext, idempotency_key: IdempotencyKey = None
) -> Run:
    """Queue a finished run to train for `steps` more steps.

    Repeating the request with the same `Idempotency-Key` adds no more steps.
    """
    return context.runs.control.extend(run_id, extension.steps, extension.code, idempotency_key)
