"""Room that is held back, since on a full disk even deleting a run has to write first."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rlboard.rundir.disk import is_full

RESERVE = "reserve"
RESERVE_BYTES = 2 << 20


def _open(data: Path, flags: int = 0) -> int:
    return os.open(data / RESERVE, os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW | flags, 0o666)


def keep_reserve(data: Path) -> None:
    """Takes as much of the reserve as there is room for, unless somebody is using it."""
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, reserve := _open(data, os.O_CREAT))
        if (missing := RESERVE_BYTES - os.fstat(reserve).st_size) > 0:
            fcntl.flock(reserve, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Zeros would take no room on a file system that compresses.
            os.write(reserve, os.urandom(missing))


@contextmanager
def using_reserve(data: Path) -> Iterator[None]:
    """On a full disk, frees the reserve for this block only, so that what filled the disk does not get it."""
    with ExitStack() as stack:
        if is_full(data):
            with suppress(OSError):
                reserve = _open(data)
                stack.callback(keep_reserve, data)
                stack.callback(os.close, reserve)
                fcntl.flock(reserve, fcntl.LOCK_SH)
                os.ftruncate(reserve, 0)
        yield
