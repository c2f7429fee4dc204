"""Ending an earlier attempt's processes, and no others, before a run is given to a new one."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from rlboard.children import end_processes, is_marked
from rlboard.rundir.layout import LOG
from rlboard.rundir.status import status_or_none


def _prints_to(process: psutil.Process, log: Path) -> bool:
    with suppress(psutil.Error, OSError):
        if psutil.LINUX:
            return any(os.readlink(f"/proc/{process.pid}/fd/{fd}") == str(log) for fd in (1, 2))
        return any(each.fd in (1, 2) and Path(each.path) == log for each in process.open_files())
    return False


def end_worker(folder: Path) -> None:
    """Kills the run's worker, with what it started, even if it has died and they have not.

    The name in the status is not trusted alone, since a copy of the folder has it too, and so has the folder
    after a reboot. A worker and its children are known by printing to this run's log, or by their mark.
    """
    folder = folder.resolve()
    if not (log := folder / LOG).exists():
        return
    status = status_or_none(folder)
    leader = status.worker.pid if status and status.worker and status.worker.is_local else None
    sessions = set()

    def belongs(process: psutil.Process) -> bool:
        session = os.getsid(process.pid)
        if not _prints_to(process, log):
            return session in sessions or (leader is not None and is_marked(process, leader, str(folder)))
        if session == leader:
            sessions.add(session)
        return True

    end_processes(belongs)
