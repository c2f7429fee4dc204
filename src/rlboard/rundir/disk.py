"""Free space on the disk, and the reserve: a file that holds some back, since even deleting has to write."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

LEAST_FREE_BYTES = 16 << 20
"""A disk with less free space counts as full, and no run is started."""
NO_ROOM = "the disk is full"
RESERVE = "reserve"
RESERVE_BYTES = 2 << 20


def is_out_of_space(error: BaseException) -> bool:
    """Whether the error means that the disk is full or a quota is used up."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def is_full(path: Path) -> bool:
    """Whether the disk that holds `path` has less than `LEAST_FREE_BYTES` free."""
    with suppress(OSError):
        usage = shutil.disk_usage(path)
        # Some network and object stores give no figures at all.
        return usage.total > 0 and usage.free < LEAST_FREE_BYTES
    return False


def is_read_only(path: Path) -> bool:
    """Whether `path` exists, but its mode or its mount keeps this process from writing to it."""
    return os.access(path, os.F_OK) and not os.access(path, os.W_OK)


def bytes_under(path: Path) -> int:
    """The size of a folder's files. Hard links count once, and symbolic links are not followed."""
    sizes = {}
    for folder, _, names in os.walk(path):
        for name in names:
            with suppress(OSError):
                stat = os.lstat(os.path.join(folder, name))
                sizes[stat.st_dev, stat.st_ino] = stat.st_size
    return sum(sizes.values())


def _open_reserve(data: Path, flags: int = 0) -> int:
    return os.open(data / RESERVE, os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW | flags, 0o666)


def keep_reserve(data: Path) -> None:
    """Grow the reserve file to its full size, as far as there is room, unless it is in use."""
    with suppress(OSError), ExitStack() as stack:
        reserve = _open_reserve(data, os.O_CREAT)
        stack.callback(os.close, reserve)
        if (missing := RESERVE_BYTES - os.fstat(reserve).st_size) > 0:
            fcntl.flock(reserve, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Zeros would take no room on a file system that compresses.
            os.write(reserve, os.urandom(missing))


@contextmanager
def using_reserve(data: Path) -> Iterator[None]:
    """Free the reserve for this block if the disk is full.

    It is taken again afterwards, so that whatever filled the disk does not get the space.
    """
    with ExitStack() as stack:
        if is_full(data):
            with suppress(OSError):
                reserve = _open_reserve(data)
                stack.callback(keep_reserve, data)
                stack.callback(os.close, reserve)
                fcntl.flock(reserve, fcntl.LOCK_SH)
                os.ftruncate(reserve, 0)
        yield
