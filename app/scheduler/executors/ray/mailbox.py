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
"""A task that has not reported for this long is given up. By then it has killed its worker."""
_FORGET_SECONDS = 60.0


class Instruction(IntEnum):
    """What the supervisor wants of a task. A higher one overrules a lower."""

    CONTINUE = 0
    STOP = 1
    KILL = 2
    SHOW_STACK_AND_KILL = 3


class Report(NamedTuple):
    """What a task tells the supervisor about its worker."""

    host: str
    identity: ProcessId | None = None
    """None until the node has forked the worker."""
    liveness: Liveness = Liveness(0, False, False)


class Mailbox:
    """The Ray actor that holds each task's last report, and the supervisor's instruction for it."""

    def __init__(self) -> None:
        self._reports: dict[int, tuple[Report, float]] = {}
        self._instructions: dict[int, Instruction] = {}
        self._news, self._asked_at = asyncio.Event(), time.monotonic()

    async def report(self, task_id: int, report: Report) -> Instruction | None:
        """Store a task's report, and return its instruction, or None if the supervisor has gone quiet."""
        if task_id not in self._reports or self._reports[task_id][0].identity != report.identity:
            self._news.set()
        self._reports[task_id] = report, time.monotonic()
        if time.monotonic() - self._asked_at > CONTACT_SECONDS:
            return None
        return self._instructions.get(task_id, Instruction.CONTINUE)

    async def exchange(self, instructions: dict[int, Instruction]) -> dict[int, tuple[Report, float]]:
        """Store the supervisor's instructions, and return each task's last report with its age.

        It returns at once if a task or a worker has begun, and otherwise after `REPORT_SECONDS`.
        """
        self._instructions, self._asked_at = instructions, time.monotonic()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._news.wait(), REPORT_SECONDS)
        self._news.clear()
        now = time.monotonic()
        self._reports = {key: each for key, each in self._reports.items() if now - each[1] < _FORGET_SECONDS}
        return {task_id: (report, now - at) for task_id, (report, at) in self._reports.items()}
