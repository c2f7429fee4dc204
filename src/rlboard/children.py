"""The child's side of a process that runs users' environments for the server."""

import os
import select
import signal
import threading


def _end_group_on_hang_up(pipe: int) -> None:
    hang_up = select.poll()
    hang_up.register(pipe, select.POLLHUP)
    hang_up.poll()
    os.killpg(os.getpid(), signal.SIGKILL)


def take_pipes() -> tuple[int, int]:
    """Standard input and output under new descriptors, out of the way of what users' code reads or prints.

    When the input closes, this process is killed with whatever it started, even if its environment hangs.
    """
    from_parent, to_parent = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_end_group_on_hang_up, args=(from_parent,), daemon=True).start()
    return from_parent, to_parent
