"""What routes are given."""

import asyncio
import threading
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from rlboard.app.services.downloads import DownloadService
from rlboard.app.services.runs import RunService
from rlboard.app.services.sweeps import SweepService
from rlboard.app.services.workspace import Workspace
from rlboard.app.web.live.events import EventHub
from rlboard.app.web.live.page_updates import PageUpdates
from rlboard.app.web.request_limits import RETRY_LATER, SqlQueue

_FIRST_SCAN_PATIENCE_SECONDS = 20


@dataclass(frozen=True)
class Context:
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


async def current(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


async def scanned(request: Request) -> Context:
    """Waits for the first scan, since a leaderboard of some of the runs would mislead."""
    context = await current(request)
    for _ in range(_FIRST_SCAN_PATIENCE_SECONDS * 50):
        if context.ready.is_set():
            return context
        await asyncio.sleep(0.02)
    raise HTTPException(503, "the run folders are still being read; try again shortly", RETRY_LATER)


AppContext = Annotated[Context, Depends(current)]
ScannedContext = Annotated[Context, Depends(scanned)]
