"""A worker's right to write a run's folder, which it has for as long as `status.json` names it.

A supervisor names a worker before it may start, and ends the named one before it names another. That settles
it on one machine. A worker on another one finds out from `check`.
"""

import os
import time
from enum import Enum, auto
from pathlib import Path

from rlboard.rundir.status import ProcessId, Status, now, status_or_none, write_status


class Ending(Enum):
    """How a worker's attempt ended, if it lived to say."""

    RECORDED = auto()
    """The run has finished or failed, and its folder says so."""
    STOPPED = auto()
    NO_ROOM = auto()


class Replaced(BaseException):
    """The run is no longer this worker's. Like an interrupt, it is not for an environment to catch."""


class Lease:
    def __init__(self, folder: Path) -> None:
        self._folder, self._me = folder, ProcessId.current()

    def _is_mine(self, status: Status) -> bool:
        return status.worker is not None and status.worker.is_local and status.worker.pid == os.getpid()

    def take(self) -> Status:
        """For a run that no queue holds."""
        write_status(self._folder, status := Status("running", now(), worker=self._me, node=self._me.host))
        return status

    def wait_for_it(self) -> Status:
        while not ((status := status_or_none(self._folder)) and self._is_mine(status)):
            time.sleep(0.005)
        return status

    def check(self) -> None:
        """A file that somebody has damaged or removed takes nothing away."""
        if (status := status_or_none(self._folder)) and not self._is_mine(status):
            raise Replaced
