"""Identifying a process across reuse of its pid, reboots, containers and machines.

A host's name is not enough: it can change, and containers can share one.
"""

import hashlib
import os
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

import msgspec
import psutil

_HOST_PID_NAMESPACE = 0xEFFFFFFC
"""The inode that Linux gives the namespace outside all containers."""


def _pid_namespace() -> int | None:
    with suppress(OSError):
        return os.stat("/proc/self/ns/pid").st_ino
    return None


@cache
def pid_space() -> str | None:
    """An id of this boot of the kernel and this pid namespace, or None if the system does not tell."""
    with suppress(OSError, subprocess.CalledProcessError):
        if sys.platform == "darwin":
            command = ["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"]
            return subprocess.check_output(command, text=True).strip()
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{_pid_namespace()}"
    return None


def machine_id() -> str | None:
    """An id of this machine that lasts across reboots. A container has none, as another may look the same."""
    if _pid_namespace() not in (None, _HOST_PID_NAMESPACE):
        return None
    installation = b""
    with suppress(OSError):
        installation = Path("/etc/machine-id").read_bytes()
    # With the name, since machines that were cloned from one image have the same file.
    return hashlib.sha256(b"rlboard" + installation + socket.gethostname().encode()).hexdigest()[:16]


def _seconds_after_boot(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()


class ProcessId(msgspec.Struct, frozen=True, omit_defaults=True):
    """A process, told apart from any later one that gets its pid."""

    host: str
    pid: int
    started: float
    """Seconds after the boot."""
    space: str | None = None
    """The boot and the namespace in which `pid` has its meaning. If None, `host` stands in for it."""
    machine: str | None = None

    @classmethod
    def of(cls, pid: int) -> Self:
        """Identify a process on this machine. If it has already exited, the result `is_gone`."""
        started = -1000.0
        with suppress(psutil.NoSuchProcess):
            started = round(_seconds_after_boot(psutil.Process(pid)), 2)
        return cls(socket.gethostname(), pid, started, pid_space(), machine_id())

    @classmethod
    def current(cls) -> Self:
        return cls.of(os.getpid())

    @property
    def is_local(self) -> bool:
        """Whether it belongs to this boot and pid namespace, so that its pid can be looked up here."""
        if self.space is None:
            return self.host == socket.gethostname()
        return self.space == pid_space()

    def is_gone(self) -> bool:
        """Whether it has certainly exited. That is never known of one on another host or container."""
        if not self.is_local:
            # If it was on this very machine, that has been rebooted since.
            return self.machine is not None and self.machine == machine_id()
        try:
            process = psutil.Process(self.pid)
            reused = abs(_seconds_after_boot(process) - self.started) > 1.5
            return reused or process.status() == psutil.STATUS_ZOMBIE
        except psutil.AccessDenied:
            return False
        except (psutil.Error, ValueError, OverflowError):
            return True
