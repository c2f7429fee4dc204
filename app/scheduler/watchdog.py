"""Keeping a supervisor running beside the server, as a child process that is replaced if it dies."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from subprocess import Popen, TimeoutExpired

import psutil

from rlboard.app.db.engine import lock_seconds
from rlboard.app.scheduler.config import LAST_GRACE_SECONDS, SupervisorConfig
from rlboard.app.scheduler.executors.fork_server import is_frozen
from rlboard.errors import RlboardError

_POLL_SECONDS = 0.25

log = logging.getLogger("rlboard")


def _launch(config: SupervisorConfig) -> tuple[Popen[bytes], socket.socket]:
    """Start a supervisor. Its standard input is a socket, on which it sends a byte once it can train."""
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-P", "-m", "rlboard", "worker", "--until-stdin-closes", *config.options()]
    # In a group of its own it misses the terminal's Ctrl-C. It stays in this session, because the kernel then
    # wakes it if the server dies while it is stopped, even before it has had the time to ask for that.
    with theirs:
        return Popen(command, stdin=theirs.fileno(), process_group=0), ours


def _watch(
    process: Popen[bytes], channel: socket.socket, stopping: threading.Event, config: SupervisorConfig
) -> None:
    """Wait until the supervisor exits, is frozen, or has used up its time to stop. Then kill what is left."""
    frozen = overdue = 0.0
    helpers: list[int] = []
    while frozen < config.failures.frozen_seconds and overdue < LAST_GRACE_SECONDS + lock_seconds():
        if stopping.is_set():
            with suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)
            overdue += _POLL_SECONDS
        with suppress(TimeoutExpired):
            process.wait(_POLL_SECONDS)
            break
        # The fork server and the resource tracker. Finding them takes reading every process.
        if config.executor == "local" and sum(map(psutil.pid_exists, helpers)) < 2:
            with suppress(psutil.Error):
                helpers = [child.pid for child in psutil.Process(process.pid).children()]
        frozen = frozen + _POLL_SECONDS if any(map(is_frozen, [process.pid, *helpers])) else 0.0
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    channel.close()
    status = process.wait()
    if not stopping.is_set():
        was_frozen = frozen >= config.failures.frozen_seconds
        what = "was stopped by a signal" if was_frozen else f"ended with status {status}"
        log.warning("the supervisor %s; starting another", what)


@contextmanager
def supervisor_process(config: SupervisorConfig) -> Iterator[None]:
    """Run a supervisor for the length of the block, and start it again if it dies.

    It is told to stop by the closing of its standard input, which also happens if this process is killed.
    """
    stopping = threading.Event()
    process, channel = _launch(config)

    def keep_alive() -> None:
        launched = process, channel
        while True:
            started = time.monotonic()
            _watch(*launched, stopping, config)
            if stopping.wait(2 - (time.monotonic() - started)):
                return
            launched = _launch(config)

    # Wait for a cluster to be checked, so that a bad one stops the server now. This machine needs no check.
    try:
        if config.executor != "local" and not channel.recv(1):
            process.wait()
            raise RlboardError(f"--executor {config.executor} could not be started")
    except BaseException:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        raise
    watchdog = threading.Thread(target=keep_alive, name="supervisor", daemon=True)
    watchdog.start()
    try:
        yield
    finally:
        stopping.set()
        watchdog.join()
