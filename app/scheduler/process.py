"""The supervisor as a process: being one, and keeping one alive beside the server."""

import logging
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import cast

import psutil

from rlboard.app.db import location
from rlboard.app.db.engine import lock_seconds
from rlboard.app.db.read_only import why_read_only
from rlboard.app.scheduler.config import LAST_GRACE_SECONDS, FailureConfig, SupervisorConfig
from rlboard.app.scheduler.executors import EXECUTORS
from rlboard.app.scheduler.executors.forks import is_frozen
from rlboard.app.scheduler.supervisor import Supervisor
from rlboard.credentials import forget_service_variables
from rlboard.errors import RlboardError
from rlboard.processes.parent import signal_when_parent_dies, watch_parent
from rlboard.rundir.disk import keep_reserve

_LOOK_SECONDS = 0.25

log = logging.getLogger("rlboard")


def default_slots(cores: int) -> int:
    """One core is left for the server, except on two, where the workers' low priority does that job."""
    return cores if cores <= 2 else cores - 1


def _heed_signals(stopping: list[object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, SIGHUP is to stay ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *received: stopping.append(received))


def supervise(training: SupervisorConfig, until_stdin_closes: bool = False) -> None:
    stopping: list[object] = []
    # Joining a cluster can take long, and until then an interrupt has nothing to wait for.
    if training.executor == "local":
        _heed_signals(stopping)
    if until_stdin_closes:
        signal_when_parent_dies(signal.SIGCONT)
        watch_parent(on_exit=lambda: stopping.append(None))
    database = location.open_for(training.data)
    if cause := why_read_only(database):
        raise RlboardError(f"nothing can be trained, since {cause}")
    keep_reserve(training.data.path)
    # Workers need no database, and users' environments are not to see its password or a token.
    forget_service_variables()
    with closing(pkgutil.resolve_name(EXECUTORS[training.executor])(training)) as executor:
        _heed_signals(stopping)
        if until_stdin_closes:
            with suppress(OSError):
                os.write(0, b"!")
        supervisor = Supervisor(training.data, database, executor, training.slots, training.failures)
        supervisor.run(lambda: bool(stopping))
    database.dispose()


def _launch(training: SupervisorConfig) -> tuple["subprocess.Popen[bytes]", socket.socket]:
    """Its standard input is a socket, on which it sends a byte once it has its executor."""
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-P", "-m", "rlboard", "worker", "--until-stdin-closes", *training.options()]
    # In a group of its own it misses the terminal's Ctrl-C. It stays in this session, because the kernel then
    # wakes it if the server dies while it is stopped, even before it has had the time to ask for that.
    with theirs:
        return subprocess.Popen(command, stdin=theirs.fileno(), process_group=0), ours


def _keep(
    process: "subprocess.Popen[bytes]",
    line: socket.socket,
    stopping: threading.Event,
    failures: FailureConfig,
) -> None:
    """Until it has exited, is frozen, or has had its time to stop. Then whatever is left of it is killed."""
    frozen = overdue = 0.0
    helpers: list[int] = []
    while frozen < failures.frozen_seconds and overdue < LAST_GRACE_SECONDS + lock_seconds():
        if stopping.is_set():
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)
            overdue += _LOOK_SECONDS
        with suppress(subprocess.TimeoutExpired):
            process.wait(_LOOK_SECONDS)
            break
        # The fork server and the resource tracker. Finding them takes reading every process.
        if "--executor=local" in cast(list[str], process.args) and sum(map(psutil.pid_exists, helpers)) < 2:
            with suppress(psutil.Error):
                helpers = [each.pid for each in psutil.Process(process.pid).children()]
        frozen = frozen + _LOOK_SECONDS if any(map(is_frozen, [process.pid, *helpers])) else 0.0
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    line.close()
    status = process.wait()
    if not stopping.is_set():
        was_frozen = frozen >= failures.frozen_seconds
        what = "was stopped by a signal" if was_frozen else f"ended with status {status}"
        log.warning("the supervisor %s; starting another", what)


@contextmanager
def supervisor_process(training: SupervisorConfig) -> Iterator[None]:
    """Runs a supervisor for the length of the block, and starts it again if it dies.

    It is told to stop by the closing of its standard input, which also happens if this process is killed.
    """
    stopping, first = threading.Event(), _launch(training)

    def keep_alive() -> None:
        launched = first
        while True:
            started = time.monotonic()
            _keep(*launched, stopping, training.failures)
            if stopping.wait(2 - (time.monotonic() - started)):
                return
            launched = _launch(training)

    # A cluster that is unfit is better heard of now. This machine needs no such check, and so no wait.
    try:
        if training.executor != "local" and not first[1].recv(1):
            first[0].wait()
            raise RlboardError(f"--executor {training.executor} could not be started")
    except BaseException:
        with suppress(ProcessLookupError):
            os.killpg(first[0].pid, signal.SIGKILL)
        raise
    keeper = threading.Thread(target=keep_alive, name="supervisor", daemon=True)
    keeper.start()
    try:
        yield
    finally:
        stopping.set()
        keeper.join()
