"""A process that a signal has stopped cannot notice that its parent has died, so the kernel tells it."""

import ctypes
import signal
import sys

_PR_SET_PDEATHSIG = 1


def signal_when_orphaned(number: signal.Signals) -> None:
    """Only Linux can do this."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))
