"""What the service can run, and what is happening in it."""

from collections.abc import AsyncIterable
from dataclasses import dataclass

from fastapi import APIRouter
from fastapi.sse import EventSourceResponse, ServerSentEvent

from rlboard.app.services.catalogue import AlgorithmInfo, EnvInfo, algorithms, environments
from rlboard.app.web.context import AnyTime

router = APIRouter(tags=["service"])


@dataclass(frozen=True)
class AlgorithmList:
    algorithms: list[AlgorithmInfo]


@dataclass(frozen=True)
class EnvList:
    envs: list[EnvInfo]


@router.get("/algorithms")
def list_algorithms() -> AlgorithmList:
    return AlgorithmList(algorithms())


@router.get("/envs")
def list_envs(context: AnyTime) -> EnvList:
    """Every registered id. Some need a package that is not installed, and say so when submitted."""
    return EnvList(environments(context.workspace.probe))


@router.get("/events", response_class=EventSourceResponse)
async def stream_events(context: AnyTime) -> AsyncIterable[ServerSentEvent]:
    """`points`, `state`, `changed` and `removed`; and `resync`, first and whenever some were missed."""
    async for event in context.events.stream():
        yield event
