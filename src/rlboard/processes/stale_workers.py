"""Finding and killing the processes of a run's earlier attempt, and no others.

A recorded pid is never trusted alone: a copy of the run's folder has it too, and so has the folder after a
reboot. A worker and its children are recognised by printing to the run's log, or by the mark they inherit.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from rlboard.processes.tree import is_marked, kill_matching


class RecordedWorker(NamedTuple):
    """The worker that a run's status names, if it is on this machine."""

    folder: Path
    pid: int
    last_write: float
    """If it has died during this boot, when it last wrote a row. Otherwise 0."""


def _output_paths(process: psutil.Process) -> set[str]:
    """The paths of its standard output and standard error."""
    paths = set()
    with suppress(psutil.Error, OSError):
        if not psutil.LINUX:
            return {file.path for file in process.open_files() if file.fd in (1, 2)}
        for descriptor in (1, 2):
            paths.add(os.readlink(f"/proc/{process.pid}/fd/{descriptor}"))
    return paths


def kill_stale_workers(folder_by_log: Mapping[str, Path], workers: list[RecordedWorker]) -> None:
    """Kill whatever prints to these logs or was started by these workers, in one pass over all processes."""
    sessions = set()

    def is_stale(process: psutil.Process) -> bool:
        session = os.getsid(process.pid)
        folders = {folder_by_log[path] for path in _output_paths(process) if path in folder_by_log}
        for folder, pid, last_write in workers:
            if is_marked(process, pid, str(folder)):
                folders.add(folder)
            # A member that is older than the worker's last row shows that the session is not a later one.
            if session == pid and (folder in folders or process.create_time() <= last_write):
                sessions.add(session)
        return bool(folders) or session in sessions

    kill_matching(is_stale)
