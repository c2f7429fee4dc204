"""Ending an earlier attempt's processes, and no others, before a run is given to a new one."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from rlboard.children import end_processes, is_marked
from rlboard.rundir.layout import LOG, METRICS
from rlboard.rundir.status import ProcessId, status_or_none


def _prints_to(process: psutil.Process, log: Path) -> bool:
    with suppress(psutil.Error, OSError):
        if psutil.LINUX:
            return any(os.readlink(f"/proc/{process.pid}/fd/{fd}") == str(log) for fd in (1, 2))
        return any(each.fd in (1, 2) and Path(each.path) == log for each in process.open_files())
    return False


def _last_sign_of_dead(worker: ProcessId | None, folder: Path) -> float:
    """When a worker of this boot that has died last wrote a row. 0 if it lives, or its pid is another's."""
    if worker and worker.space and worker.is_local and ProcessId.of(worker.pid).is_gone():
        with suppress(OSError):
            return (folder / METRICS).stat().st_mtime
    return 0.0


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
    sessions, last_sign = set(), _last_sign_of_dead(status.worker if status else None, folder)

    def belongs(process: psutil.Process) -> bool:
        session = os.getsid(process.pid)
        is_marked_as_ours = leader is not None and is_marked(process, leader, str(folder))
        is_known = is_marked_as_ours or _prints_to(process, log)
        # A member that is older than the worker's last row shows that the session is not a later one.
        if session == leader and (is_known or process.create_time() <= last_sign):
            sessions.add(session)
        return is_known or session in sessions

    end_processes(belongs)
