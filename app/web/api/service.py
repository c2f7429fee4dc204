"""Routes about the service itself: algorithms, environments, disk use, the demo, and the event stream."""

from collections.abc import AsyncIterable
from dataclasses import dataclass

from fastapi import APIRouter
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field

from rlboard.app.services.disk.storage import Pruned, Usage
from rlboard.app.services.submitting.catalogue import (
    AlgorithmInfo,
    EnvInfo,
    algorithms_and_scripts,
    environments,
)
from rlboard.app.services.submitting.demo import queue_demo
from rlboard.app.web.api.runs import RunList
from rlboard.app.web.context import AppContext, ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.known_parameters import NO_BODY
from rlboard.app.web.parameters import ProjectQuery
from rlboard.spec.validation import Checked, Number

router = APIRouter(tags=["service"])


@dataclass(frozen=True)
class AlgorithmList:
    """The algorithms that can be trained."""

    algorithms: list[AlgorithmInfo]


@dataclass(frozen=True)
class EnvList:
    """The registered environments."""

    envs: list[EnvInfo]


class Pruning(Checked):
    """Which runs to prune. With `dry_run`, nothing is removed."""

    days: Number = Field(7, ge=0)
    """Only runs that ended at least this long ago."""
    dry_run: bool = False


@dataclass(frozen=True)
class PrunedList:
    """What pruning freed, for each run."""

    pruned: list[Pruned]


@router.post("/demo", status_code=201, dependencies=[NO_BODY])
def start_demo(context: ScannedContext) -> RunList:
    """Queue a small comparison on CartPole, unless there are runs tagged `demo` already."""
    runs = queue_demo(context.workspace)
    return RunList(runs, len(runs))


@router.get("/storage")
def disk_use(context: ScannedContext) -> Usage:
    """Get the size of the data folder and the disk's free space, in bytes."""
    return context.workspace.storage.usage()


@router.post("/storage/prune")
def prune(body: Pruning, context: ScannedContext, project: ProjectQuery = None) -> PrunedList:
    """Remove the full checkpoints of finished and cancelled runs. Their weights and metrics stay."""
    return PrunedList(context.workspace.storage.prune(body.days, body.dry_run, project))


@router.get("/algorithms")
def list_algorithms(context: AppContext) -> AlgorithmList:
    """List the algorithms, with the parameters and presets of each model, and the declared scripts."""
    return AlgorithmList(algorithms_and_scripts(context.workspace.scripts))


@router.get("/envs")
def list_envs(context: AppContext) -> EnvList:
    """List the registered environments. One whose package is missing says so when it is submitted."""
    return EnvList(environments(context.workspace.probe))


@router.get("/events", response_class=EventSourceResponse, responses=error_docs(429))
async def stream_events(context: AppContext, project: ProjectQuery = None) -> AsyncIterable[ServerSentEvent]:
    """Stream the server-sent events `points`, `state`, `changed` and `removed`.

    `resync` comes first, and again whenever events were missed. Fetch what you show again then.
    With `project`, a run that is moved out of it is `removed`.

    Each event but `resync` has `run` and `env`, and all but `removed` also have `state` and `step`. `points`
    adds `series`, with the last 100 new points of up to 100 keys, and `replaced` if earlier points were
    discarded. A client that falls 1,000 events behind gets `resync`.
    """
    async for event in context.events.stream(project):
        yield event
