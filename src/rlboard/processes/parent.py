"""Making a child process end when its parent dies, even if the parent is killed with SIGKILL.

Every child uses `watch_parent`, which works on any system and lets the child clean up first. It is a thread,
so it cannot run while the child is stopped by a signal, or while compiled code holds the interpreter lock.
Workers and the supervisor must end even then, so they add `signal_when_parent_dies`, which only Linux has.
"""

import ctypes
import fcntl
import os
import select
import signal
import sys
import threading
from collections.abc import Callable

_PR_SET_PDEATHSIG = 1


def watch_parent(pipe: int = 0, on_exit: Callable[[], object] = lambda: os._exit(1)) -> None:
    """Call `on_exit` in a thread once the parent's end of `pipe` closes, as it does when the parent dies.

    Nothing is read from the pipe, so it can carry requests as well. The default is standard input.
    """

    def wait_for_hang_up() -> None:
        hang_up = select.poll()
        hang_up.register(pipe, select.POLLHUP)
        hang_up.poll()
        on_exit()

    threading.Thread(target=wait_for_hang_up, daemon=True).start()


def signal_when_parent_dies(number: signal.Signals) -> None:
    """Have the kernel send this process a signal when its parent dies. Does nothing except on Linux."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))


def kill_group_with_parent(pipe: int) -> None:
    """Lead a new process group, all of which is killed once the parent's end of `pipe` closes.

    Nothing may be written to the pipe. On Linux the kernel sends the signal, whatever this process is doing.
    """
    os.setpgid(0, 0)
    if sys.platform == "linux":
        fcntl.fcntl(pipe, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, fcntl.fcntl(pipe, fcntl.F_GETFL) | os.O_ASYNC)
    watch_parent(pipe, lambda: os.killpg(0, signal.SIGKILL))
    # The pipe stays open if the parent has forked another process that outlives it.
    signal_when_parent_dies(signal.SIGKILL)
