"""The actor through which a supervisor and its tasks talk. Each measures time on its own clock alone."""

import asyncio
import time
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

from rlboard.app.scheduler.executors.protocol import Liveness
from rlboard.processes.identity import ProcessId

REPORT_SECONDS = 0.25
CONTACT_SECONDS = 10.0
"""A task that has not heard from its supervisor for this long kills its worker."""
SILENCE_SECONDS = 15.0
"""A task that has not reported for this long is given up. By then it has done so, if it lives."""
_FORGET_SECONDS = 60.0


class Order(IntEnum):
    """A later one overrules an earlier."""

    CARRY_ON = 0
    STOP = 1
    KILL = 2
    SHOW_STACK_AND_KILL = 3


class Report(NamedTuple):
    host: str
    identity: ProcessId | None = None
    """None until the node has forked the worker."""
    signs: Liveness = Liveness(0, False, False)


class Board:
    def __init__(self) -> None:
        self._reports: dict[int, tuple[Report, float]] = {}
        self._orders: dict[int, Order] = {}
        self._news, self._asked_at = asyncio.Event(), time.monotonic()

    async def report(self, ticket: int, report: Report) -> Order | None:
        """None if the supervisor has gone quiet."""
        if ticket not in self._reports or self._reports[ticket][0].identity != report.identity:
            self._news.set()
        self._reports[ticket] = report, time.monotonic()
        if time.monotonic() - self._asked_at > CONTACT_SECONDS:
            return None
        return self._orders.get(ticket, Order.CARRY_ON)

    async def exchange(self, orders: dict[int, Order]) -> dict[int, tuple[Report, float]]:
        """Each task's last report, with its age: at once if a task or worker has begun, and else shortly."""
        self._orders, self._asked_at = orders, time.monotonic()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._news.wait(), REPORT_SECONDS)
        self._news.clear()
        now = time.monotonic()
        self._reports = {key: each for key, each in self._reports.items() if now - each[1] < _FORGET_SECONDS}
        return {ticket: (report, now - at) for ticket, (report, at) in self._reports.items()}
