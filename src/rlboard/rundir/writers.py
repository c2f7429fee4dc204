"""Ending an earlier attempt's processes, and no others, before a run is given to a new one."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from rlboard.children import end_processes, is_marked
from rlboard.rundir.layout import LOG, METRICS
from rlboard.rundir.status import ProcessId, status_or_none


def _outputs(process: psutil.Process) -> set[str]:
    """The paths of the files that it prints to."""
    paths = set()
    with suppress(psutil.Error, OSError):
        if not psutil.LINUX:
            return {each.path for each in process.open_files() if each.fd in (1, 2)}
        for descriptor in (1, 2):
            paths.add(os.readlink(f"/proc/{process.pid}/fd/{descriptor}"))
    return paths


def _last_sign_of_dead(worker: ProcessId | None, folder: Path) -> float:
    """When a worker of this boot that has died last wrote a row. 0 if it lives, or its pid is another's."""
    if worker and worker.space and worker.is_local and ProcessId.of(worker.pid).is_gone():
        with suppress(OSError):
            return (folder / METRICS).stat().st_mtime
    return 0.0


def end_worker(*folders: Path) -> None:
    """Kills each run's worker, with what it started, even if it has died and they have not.

    The name in the status is not trusted alone, since a copy of the folder has it too, and so has the folder
    after a reboot. A worker and its children are known by printing to this run's log, or by their mark.
    The machine's processes are gone through once for all the runs, since the caller holds the queue's lock.
    """
    logs = {str(log): log.parent for folder in folders if (log := folder.resolve() / LOG).exists()}
    if not logs:
        return
    leaders: list[tuple[Path, int, float]] = []
    for folder in logs.values():
        if (status := status_or_none(folder)) and status.worker and status.worker.is_local:
            leaders.append((folder, status.worker.pid, _last_sign_of_dead(status.worker, folder)))
    sessions = set()

    def belongs(process: psutil.Process) -> bool:
        session = os.getsid(process.pid)
        known_in = {logs[path] for path in _outputs(process) if path in logs}
        for folder, leader, last_sign in leaders:
            if is_marked(process, leader, str(folder)):
                known_in.add(folder)
            # A member that is older than the worker's last row shows that the session is not a later one.
            if session == leader and (folder in known_in or process.create_time() <= last_sign):
                sessions.add(session)
        return bool(known_in) or session in sessions

    end_processes(belongs)
