"""Lowering the CPU priority of this process, so that the server stays responsive."""

import os
import threading
import time
from pathlib import Path

_AUTOGROUP = Path("/proc/self/autogroup")


def _lower_autogroup(niceness: int) -> bool:
    """Return False if it should be tried again: Linux allows ten such changes a second on a machine."""
    try:
        _AUTOGROUP.write_text(str(niceness))
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def _keep_lowering_autogroup(niceness: int) -> None:
    while not _lower_autogroup(niceness):
        time.sleep(0.1)


def lower_priority(increment: int) -> None:
    """Add to this process's niceness, and to its session's if it leads one.

    With Linux's autogroups, a process's own niceness counts only against others in the same session.
    """
    niceness = max(os.nice(increment), 0)
    if os.getsid(0) == os.getpid() and not _lower_autogroup(niceness):
        threading.Thread(target=_keep_lowering_autogroup, args=(niceness,), daemon=True).start()
