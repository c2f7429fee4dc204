"""The events of `/api/v1/events`. Each change in the index is encoded once, however many clients listen."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import Any

import msgspec
from fastapi.sse import ServerSentEvent

from rlboard.app.index.published_runs import RunChange
from rlboard.projects import is_in_project

_MOST_POINTS_PER_KEY = 100
_MOST_KEYS = 100
_BACKLOG = 1000


def _event(name: str, data: dict[str, Any]) -> ServerSentEvent:
    return ServerSentEvent(event=name, raw_data=msgspec.json.encode(data).decode())


def _events_for(change: RunChange, project: str | None) -> Iterator[ServerSentEvent]:
    """The events of a change, for a client that follows one project, or all."""
    before, run = (
        state if state and is_in_project(state.project, project) else None
        for state in (change.before, change.after)
    )
    if run is None:
        if before:
            yield _event("removed", {"run": before.id, "env": before.env})
        return
    summary = {"run": run.id, "env": run.env, "state": run.state, "step": run.step}
    if change.points or change.replaced:
        last = slice(-_MOST_POINTS_PER_KEY, None)
        series = {
            key: {"step": points.step[last].tolist(), "value": points.value[last].tolist()}
            for key, points in list(change.points.items())[:_MOST_KEYS]
        }
        yield _event("points", summary | {"series": series, "replaced": change.replaced})
    if before is None or before.state != run.state:
        yield _event("state", summary)
    elif not change.points and not change.replaced:
        yield _event("changed", summary)


class EventHub:
    """Broadcasts the index's changes to every open event stream."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._queues: dict[asyncio.Queue[ServerSentEvent | None], str | None] = {}
        """Each stream's queue, and the project that it follows."""

    def publish(self, change: RunChange) -> None:
        """Send a change's events to all streams. Safe to call from any thread."""
        if self._queues and self._loop:
            for project in set(self._queues.copy().values()):
                self._loop.call_soon_threadsafe(self._deliver, list(_events_for(change, project)), project)

    def close(self) -> None:
        """End every stream, since a shutdown would otherwise wait for them."""
        if self._queues and self._loop:
            for project in set(self._queues.copy().values()):
                self._loop.call_soon_threadsafe(self._deliver, [None], project)

    def _deliver(self, events: list[ServerSentEvent] | list[None], project: str | None) -> None:
        for queue in [queue for queue, followed in self._queues.items() if followed == project]:
            if queue.qsize() >= _BACKLOG:
                # A client that has fallen this far behind is better off fetching everything again.
                while not queue.empty():
                    queue.get_nowait()
                queue.put_nowait(_event("resync", {}))
            for event in events:
                queue.put_nowait(event)

    async def stream(self, project: str | None = None) -> AsyncIterator[ServerSentEvent]:
        """Yield the events for one client, starting with `resync`."""
        self._loop = asyncio.get_running_loop()
        queue: asyncio.Queue[ServerSentEvent | None] = asyncio.Queue()
        self._queues[queue] = project
        try:
            yield ServerSentEvent(event="resync", raw_data="{}", retry=1000)
            while event := await queue.get():
                yield event
        finally:
            del self._queues[queue]
