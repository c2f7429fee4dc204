"""A worker's right to write a run's folder, which it has for as long as `status.json` names it.

A supervisor names a worker before it may start, and ends the named one before it names another. That settles
it on one machine. A worker on another one finds out from `check`.
"""

import os
import threading
import time
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from rlboard.processes.identity import ProcessId
from rlboard.processes.stale_workers import RecordedWorker, kill_stale_workers
from rlboard.rundir.atomic import refresh_folder
from rlboard.rundir.layout import CONFIG, LOG, METRICS, STATUS
from rlboard.rundir.status import HEARTBEAT_SECONDS, Status, now, status_or_none, write_status


class Ending(Enum):
    """How a worker's attempt ended, if it lived to say."""

    RECORDED = auto()
    """The run has finished or failed, and its folder says so."""
    STOPPED = auto()
    NO_ROOM = auto()


class Replaced(BaseException):
    """The run is no longer this worker's. Like an interrupt, it is not for an environment to catch."""


class FolderGone(Replaced):
    """The run's folder has been removed or moved."""


def is_folder_gone(folder: Path) -> bool:
    """Judged by the configuration, since `rm -r` leaves a folder behind if a file appears in it meanwhile."""
    refresh_folder(folder)
    try:
        (folder / CONFIG).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _last_write_if_dead(worker: ProcessId, folder: Path) -> float:
    """When a worker that died during this boot last wrote a row. 0 if it lives, or its pid was reused."""
    if worker.space and ProcessId.of(worker.pid).is_gone():
        with suppress(OSError):
            return (folder / METRICS).stat().st_mtime
    return 0.0


def kill_workers(*folders: Path) -> None:
    """Kill each run's worker and whatever it started, even if only its children are still alive.

    Pass all the runs at once: each call looks at every process, and callers hold the queue's lock.
    """
    folder_by_log = {str(log): log.parent for folder in folders if (log := folder.resolve() / LOG).exists()}
    workers = []
    for folder in folder_by_log.values():
        if (status := status_or_none(folder)) and status.worker and status.worker.is_local:
            last_write = _last_write_if_dead(status.worker, folder)
            workers.append(RecordedWorker(folder, status.worker.pid, last_write))
    if folder_by_log:
        kill_stale_workers(folder_by_log, workers)


class Lease:
    def __init__(self, folder: Path) -> None:
        self._folder, self._me = folder, ProcessId.current()
        self._closed = threading.Event()

    def _is_mine(self, status: Status) -> bool:
        return status.worker is not None and status.worker.is_local and status.worker.pid == os.getpid()

    def take(self) -> Status:
        """For a run that no queue holds."""
        status = Status("running", now(), worker=self._me, node=self._me.host, heartbeat=True)
        write_status(self._folder, status)
        threading.Thread(target=self._beat, daemon=True).start()
        return status

    def _beat(self) -> None:
        """A reader on another machine, or in another container, has no other sign of this process."""
        while not self._closed.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(self._folder / STATUS)

    def close(self) -> None:
        self._closed.set()

    def wait_for_it(self) -> Status:
        while not ((status := status_or_none(self._folder)) and self._is_mine(status)):
            time.sleep(0.005)
        return status

    def check(self) -> None:
        """A status that somebody has damaged or removed takes nothing away."""
        if is_folder_gone(self._folder):
            raise FolderGone
        if (status := status_or_none(self._folder)) and not self._is_mine(status):
            raise Replaced
