"""How many cores this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_MEMBERSHIPS = Path("/proc/self/cgroup")
_HIERARCHIES = Path("/sys/fs/cgroup")


def _control_groups() -> Iterator[Path]:
    """The folders of this process's CPU groups and of their ancestors, any of which may set a quota."""
    yield _HIERARCHIES
    with suppress(OSError, ValueError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            # Version 2 has one hierarchy, which names no controllers.
            if not controllers or "cpu" in controllers.split(","):
                root, group = _HIERARCHIES / ("cpu" if controllers else ""), PurePosixPath(name.lstrip("/"))
                yield from (root / ancestor for ancestor in (group, *group.parents))


def _quota(group: Path) -> int | None:
    """A control group's CPU quota in cores, or None. For none, version 2 says "max" and version 1 says -1."""
    with suppress(OSError, ValueError):
        if (group / "cpu.max").exists():
            quota, period = (group / "cpu.max").read_text().split()
        else:
            quota, period = ((group / f"cpu.cfs_{name}_us").read_text() for name in ("quota", "period"))
        if int(quota) > 0:
            return math.ceil(int(quota) / int(period))
    return None


def usable_cores() -> int:
    """Count the cores that this process may use, within the CPU quota of its container or systemd unit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *filter(None, map(_quota, _control_groups()))])
