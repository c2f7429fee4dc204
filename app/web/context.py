"""The services that routes receive by dependency injection."""

import asyncio
import threading
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from rlboard.app.services.runs.runs import RunService
from rlboard.app.services.studies.studies import StudyService
from rlboard.app.services.sweeps.sweeps import SweepService
from rlboard.app.services.weights.downloads import DownloadService
from rlboard.app.services.workspace import Workspace
from rlboard.app.web.live.events import EventHub
from rlboard.app.web.live.page_updates import PageUpdates
from rlboard.app.web.request_limits import RETRY_LATER, SqlQueue

_FIRST_SCAN_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Context:
    """The services of one running server. `ready` is set once the first scan is complete."""

    workspace: Workspace
    runs: RunService
    downloads: DownloadService
    ready: threading.Event
    events: EventHub = field(default_factory=EventHub)
    page_updates: PageUpdates = field(default_factory=PageUpdates)
    sql_queue: SqlQueue = field(default_factory=SqlQueue)

    @property
    def sweeps(self) -> SweepService:
        return SweepService(self.workspace, self.runs)

    @property
    def studies(self) -> StudyService:
        return StudyService(self.workspace, self.runs)


async def _app_context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


async def _scanned_context(request: Request) -> Context:
    """Wait for the first scan, since a leaderboard of only some of the runs would mislead."""
    context = await _app_context(request)
    for _ in range(_FIRST_SCAN_TIMEOUT_SECONDS * 50):
        if context.ready.is_set():
            return context
        await asyncio.sleep(0.02)
    raise HTTPException(503, "the run folders are still being read; try again shortly", RETRY_LATER)


AppContext = Annotated[Context, Depends(_app_context)]
"""The context at once, for routes that do not need every run to have been read."""
ScannedContext = Annotated[Context, Depends(_scanned_context)]
"""The context once the first scan of the run folders is complete."""
