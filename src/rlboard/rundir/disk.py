"""Room on the disk, and what takes it."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

LEAST_FREE_BYTES = 16 << 20
"""With less, the disk counts as full, and no run is started."""
NO_ROOM = "the disk is full"


def is_lack_of_room(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def is_full(path: Path) -> bool:
    with suppress(OSError):
        usage = shutil.disk_usage(path)
        # Some network and object stores give no figures at all.
        return usage.total > 0 and usage.free < LEAST_FREE_BYTES
    return False


def is_read_only(path: Path) -> bool:
    """It exists, and its mode or its mount keeps this process from writing."""
    return os.access(path, os.F_OK) and not os.access(path, os.W_OK)


def bytes_under(path: Path) -> int:
    """A file with several names counts once, and links are not followed."""
    sizes = {}
    for folder, _, names in os.walk(path):
        for name in names:
            with suppress(OSError):
                facts = os.lstat(os.path.join(folder, name))
                sizes[facts.st_dev, facts.st_ino] = facts.st_size
    return sum(sizes.values())
