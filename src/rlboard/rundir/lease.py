"""A worker's right to write a run's folder, which it has for as long as `status.json` names it.

A supervisor names a worker before it may start, and kills the named one before it names another. On one
machine that is enough. A worker on another machine cannot be killed, and finds out from `Lease.check`.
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
from rlboard.rundir.layout import CONFIG, LOG, METRICS
from rlboard.rundir.status import Status, now, start_heartbeat, status_or_none, write_status


class AttemptEnd(Enum):
    """How a worker's attempt at a run ended, unless the worker was killed."""

    RECORDED = auto()
    """The run has finished or failed, and its folder says so."""
    STOPPED = auto()
    NO_ROOM = auto()


class LeaseLost(BaseException):
    """The run is no longer this worker's. Like `KeyboardInterrupt`, it passes through `except Exception`."""


class FolderGone(LeaseLost):
    """The run's folder has been removed or moved."""


def is_folder_gone(folder: Path) -> bool:
    """Whether a run's folder has been removed or moved.

    The test is whether `config.json` is there, since `rm -r` leaves a folder behind if a file appears in it
    meanwhile.
    """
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
    """The worker's side of the right to write a run's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._me = folder, ProcessId.current()
        self._closed = threading.Event()

    def _is_mine(self, status: Status) -> bool:
        return status.worker is not None and status.worker.is_local and status.worker.pid == os.getpid()

    def take(self) -> Status:
        """Name this process as the worker of a run that has no supervisor, and start a heartbeat."""
        status = Status("running", now(), worker=self._me, node=self._me.host, heartbeat=True)
        write_status(self._folder, status)
        start_heartbeat(self._folder, self._closed)
        return status

    def close(self) -> None:
        """Stop the heartbeat."""
        self._closed.set()

    def wait_until_granted(self) -> Status:
        """Block until the supervisor has named this process as the run's worker."""
        while not ((status := status_or_none(self._folder)) and self._is_mine(status)):
            time.sleep(0.005)
        return status

    def check(self) -> None:
        """Raise `LeaseLost` if the run is no longer this worker's. A damaged or missing status is ignored."""
        if is_folder_gone(self._folder):
            raise FolderGone
        if (status := status_or_none(self._folder)) and not self._is_mine(status):
            raise LeaseLost
