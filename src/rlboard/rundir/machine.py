"""Which processes share their pids. A host's name cannot say: it changes, and containers share one."""

import hashlib
import os
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

_HOST_PID_NAMESPACE = 0xEFFFFFFC
"""The inode that Linux gives the namespace outside all containers."""


def _pid_namespace() -> int | None:
    with suppress(OSError):
        return os.stat("/proc/self/ns/pid").st_ino
    return None


@cache
def pid_space() -> str | None:
    """Names this boot of the kernel and the pid namespace, where the system tells them."""
    with suppress(OSError, subprocess.CalledProcessError):
        if sys.platform == "darwin":
            command = ["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"]
            return subprocess.check_output(command, text=True).strip()
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{_pid_namespace()}"
    return None


def machine_id() -> str | None:
    """Names this machine across reboots. A container has none, since another may look just the same."""
    if _pid_namespace() not in (None, _HOST_PID_NAMESPACE):
        return None
    installation = b""
    with suppress(OSError):
        installation = Path("/etc/machine-id").read_bytes()
    # With the name, since machines that were cloned from one image have the same file.
    return hashlib.sha256(b"rlboard" + installation + socket.gethostname().encode()).hexdigest()[:16]
