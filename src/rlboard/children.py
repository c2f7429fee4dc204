"""Processes that run users' environments for the server: their priority, their pipes, and their end."""

import os
import select
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

_MARK = "RLBOARD_FAMILY"
_ENDING_SECONDS = 2.0
_AUTOGROUP = Path("/proc/self/autogroup")


def _lower_autogroup(niceness: int) -> bool:
    """False if it is to be tried again: Linux allows ten such changes a second on the whole machine."""
    try:
        _AUTOGROUP.write_text(str(niceness))
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def _keep_lowering_autogroup(niceness: int) -> None:
    while not _lower_autogroup(niceness):
        time.sleep(0.1)


def lower_priority(increment: int) -> None:
    """As `os.nice`. With autogroups that counts only within a session, so one that we lead is lowered."""
    niceness = max(os.nice(increment), 0)
    if os.getsid(0) == os.getpid() and not _lower_autogroup(niceness):
        threading.Thread(target=_keep_lowering_autogroup, args=(niceness,), daemon=True).start()


def _with_descendants(belongs: Callable[[psutil.Process], bool]) -> list[psutil.Process]:
    """The living processes that `belongs` picks, and their descendants, without this process."""
    found, others = [], defaultdict(list)
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                continue
            if belongs(process):
                found.append(process)
            else:
                others[process.ppid()].append(process)
    for process in found:
        found.extend(others.pop(process.pid, []))
    return [process for process in found if process.pid != os.getpid()]


def end_processes(belongs: Callable[[psutil.Process], bool]) -> None:
    """Kills those that `belongs` picks, with their descendants, until none is left. It spares this one."""
    deadline = time.monotonic() + _ENDING_SECONDS
    while (doomed := _with_descendants(belongs)) and time.monotonic() < deadline:
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.005)


def mark_family(purpose: str = "") -> None:
    """Programs that this process starts inherit the mark, which outlasts their groups and their parents."""
    os.environ[_MARK] = f"{os.getpid()} {purpose}"


def is_marked(process: psutil.Process, leader: int, purpose: str = "") -> bool:
    with suppress(psutil.Error):
        return process.environ().get(_MARK) == f"{leader} {purpose}"
    return False


def end_family(leader: int, purpose: str = "") -> None:
    """Kills the leader of a session and all that it started, also what has left its group or its session."""
    end_processes(lambda process: os.getsid(process.pid) == leader or is_marked(process, leader, purpose))


def end_own_family(purpose: str = "") -> None:
    """Kills this process, which leads a session, after all that it started."""
    try:
        end_family(os.getpid(), purpose)
    finally:
        os.kill(os.getpid(), signal.SIGKILL)


def _end_on_hang_up(pipe: int) -> None:
    hang_up = select.poll()
    hang_up.register(pipe, select.POLLHUP)
    hang_up.poll()
    end_own_family()


def take_pipes() -> tuple[int, int]:
    """Standard input and output under new descriptors, out of the way of what users' code reads or prints.

    When the input closes, this process is killed with whatever it started, even if its environment hangs.
    """
    from_parent, to_parent = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    mark_family()
    threading.Thread(target=_end_on_hang_up, args=(from_parent,), daemon=True).start()
    return from_parent, to_parent
