"""Killing a process together with everything that it has started.

Workers, probes and video processes run users' environments, which may start programs of their own. Those are
found in three ways, since each can be escaped: by session, by descent, and by an inherited variable.
"""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import psutil

from rlboard.processes.parent import watch_parent

_MARK = "RLBOARD_FAMILY"
_KILLING_SECONDS = 2.0
_KERNEL_THREAD_FLAG = 0x00200000


def _parent_if_killable(pid: int) -> int | None:
    """The pid of a process's parent, or None for a zombie or a thread of the kernel."""
    if not psutil.LINUX:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.ppid()
    # Each worker's end asks this of every process. psutil would read the file four times, and not tell
    # the kernel's threads from the rest, though they are often the majority.
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        # The name, in brackets, may itself hold spaces and brackets.
        fields = file.read().rpartition(b")")[2].split()
    if not fields or fields[0] == b"Z" or int(fields[6]) & _KERNEL_THREAD_FLAG:
        return None
    return int(fields[1])


def _with_descendants(matches: Callable[[psutil.Process], bool]) -> list[psutil.Process]:
    """The living processes that match, and their descendants, except for this process."""
    found, children_of = [], defaultdict(list)
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if (parent := _parent_if_killable(pid)) is None:
                continue
            process = psutil.Process(pid)
            if matches(process):
                found.append(process)
            else:
                children_of[parent].append(process)
    for process in found:
        found.extend(children_of.pop(process.pid, []))
    return [process for process in found if process.pid != os.getpid()]


def kill_matching(matches: Callable[[psutil.Process], bool]) -> None:
    """Kill the processes that match, and their descendants, until none is left. This process is spared."""
    deadline = time.monotonic() + _KILLING_SECONDS
    while (remaining := _with_descendants(matches)) and time.monotonic() < deadline:
        for process in remaining:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.005)


def is_marked(process: psutil.Process, leader: int, label: str = "") -> bool:
    """Whether `process` has inherited the mark that the process `leader` set with this label."""
    mark = f"{leader} {label}"
    with suppress(psutil.Error, OSError):
        if not psutil.LINUX:
            return process.environ().get(_MARK) == mark
        # Several times quicker than psutil's parsing of every variable.
        with open(f"/proc/{process.pid}/environ", "rb", buffering=0) as file:
            return os.fsencode(f"{_MARK}={mark}") in file.read().split(b"\0")
    return False


def kill_tree(leader: int, label: str = "") -> None:
    """Kill the leader of a session and all that it started, including whatever has left the session."""
    kill_matching(lambda process: os.getsid(process.pid) == leader or is_marked(process, leader, label))


def die_with_parent(pipe: int, label: str = "") -> None:
    """Kill this process, which leads a session, and all that it started, once the parent's `pipe` closes."""

    def kill_own_tree() -> None:
        try:
            kill_tree(os.getpid(), label)
        finally:
            os.kill(os.getpid(), signal.SIGKILL)

    # Descendants inherit the mark, by which they are found even after their own parents have died.
    os.environ[_MARK] = f"{os.getpid()} {label}"
    watch_parent(pipe, kill_own_tree)


def take_pipes() -> tuple[int, int]:
    """Move standard input and output to new descriptors, away from what users' code reads or prints.

    When the input closes, this process is killed with whatever it started, even if its environment hangs.
    """
    from_parent, to_parent = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    die_with_parent(from_parent)
    return from_parent, to_parent
