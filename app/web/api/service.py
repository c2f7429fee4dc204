"""What the service can run, and what is happening in it."""

from collections.abc import AsyncIterable
from dataclasses import dataclass

from fastapi import APIRouter
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field

from rlboard.app.services.catalogue import AlgorithmInfo, EnvInfo, algorithms, environments
from rlboard.app.services.demo import queue_demo
from rlboard.app.services.storage import Pruned, Usage
from rlboard.app.web.api.runs import RunList
from rlboard.app.web.context import AppContext, ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.known_parameters import NO_BODY
from rlboard.spec.validation import Checked, Number

router = APIRouter(tags=["service"])


@dataclass(frozen=True)
class AlgorithmList:
    algorithms: list[AlgorithmInfo]


@dataclass(frozen=True)
class EnvList:
    envs: list[EnvInfo]


class Pruning(Checked):
    days: Number = Field(7, ge=0)
    """Only runs that ended at least this long ago."""
    dry_run: bool = False


@dataclass(frozen=True)
class PrunedList:
    pruned: list[Pruned]


@router.post("/demo", status_code=201, dependencies=[NO_BODY])
def start_demo(context: ScannedContext) -> RunList:
    """Queues a small real comparison on CartPole, unless runs tagged `demo` are there already."""
    runs = queue_demo(context.workspace)
    return RunList(runs, len(runs))


@router.get("/storage")
def disk_use(context: ScannedContext) -> Usage:
    return context.workspace.storage.usage()


@router.post("/storage/prune")
def prune(wanted: Pruning, context: ScannedContext) -> PrunedList:
    """Removes the full checkpoints of finished and cancelled runs. Their weights and metrics stay."""
    return PrunedList(context.workspace.storage.prune(wanted.days, wanted.dry_run))


@router.get("/algorithms")
def list_algorithms() -> AlgorithmList:
    return AlgorithmList(algorithms())


@router.get("/envs")
def list_envs(context: AppContext) -> EnvList:
    """Every registered id. Some need a package that is not installed, and say so when submitted."""
    return EnvList(environments(context.workspace.probe))


@router.get("/events", response_class=EventSourceResponse, responses=error_docs(429))
async def stream_events(context: AppContext) -> AsyncIterable[ServerSentEvent]:
    """`points`, `state`, `changed` and `removed`; and `resync`, first and whenever some were missed."""
    async for event in context.events.stream():
        yield event
