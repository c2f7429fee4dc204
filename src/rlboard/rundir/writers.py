"""Ending an earlier attempt's processes, and no others, before a run is given to a new one."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil

from rlboard.rundir.layout import LOG
from rlboard.rundir.status import ProcessId, status_or_none


def _group(leader: int) -> list[int]:
    members = []
    for pid in psutil.pids():
        with suppress(OSError):
            members += [pid] * (os.getpgid(pid) == leader)
    return members


def _writes_to(pid: int, log: Path) -> bool:
    with suppress(psutil.Error, OSError):
        return any(Path(each.path) == log for each in psutil.Process(pid).open_files())
    return False


def end_worker(folder: Path) -> None:
    """Kills the worker that the status names, with what it started, even if it has died and they have not.

    The name alone is not trusted, since a copy of the folder has it too, and so has the folder after a
    reboot. A worker and its children are known by having this run's log open.
    """
    status = status_or_none(folder)
    if not (status and status.worker and status.worker.is_local) or status.worker.pid == os.getpgrp():
        return
    members, log = _group(status.worker.pid), folder.resolve() / LOG
    if any(_writes_to(pid, log) for pid in members):
        doomed, deadline = [ProcessId.of(pid) for pid in members], time.monotonic() + 2
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(status.worker.pid, signal.SIGKILL)
        while not all(each.is_gone() for each in doomed) and time.monotonic() < deadline:
            time.sleep(0.01)
