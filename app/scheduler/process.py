"""The supervisor as a process: being one, and keeping one alive beside the server."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import psutil

from rlboard.app.db.engine import LOCK_SECONDS, open_database
from rlboard.app.scheduler.executors.local import LocalExecutor, is_frozen
from rlboard.app.scheduler.orphans import signal_when_orphaned
from rlboard.app.scheduler.policy import FROZEN_SECONDS, LAST_GRACE_SECONDS, Policy
from rlboard.app.scheduler.supervisor import Supervisor
from rlboard.rundir.layout import DataFolder

_LOOK_SECONDS = 0.25

log = logging.getLogger("rlboard")


def default_slots(cores: int) -> int:
    """One core is left for the server, except on two, where the workers' low priority does that job."""
    return cores if cores <= 2 else cores - 1


def supervise(
    data: DataFolder, slots: int, imports: Sequence[str], policy: Policy, until_stdin_closes: bool = False
) -> None:
    stopping: list[object] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, SIGHUP is to stay ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *received: stopping.append(received))
    if until_stdin_closes:
        signal_when_orphaned(signal.SIGCONT)
        threading.Thread(target=lambda: stopping.append(os.read(0, 1)), daemon=True).start()
    database = open_database(data.database)
    with closing(LocalExecutor(imports)) as executor:
        Supervisor(data, database, executor, slots, policy).run(lambda: bool(stopping))
    database.dispose()


def _keep(command: list[str], stopping: threading.Event) -> None:
    """Until it has exited, is frozen, or has had its time to stop. Then whatever is left of it is killed."""
    process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    assert process.stdin
    frozen = overdue = 0.0
    helpers: list[int] = []
    while frozen < FROZEN_SECONDS and overdue < LAST_GRACE_SECONDS + LOCK_SECONDS:
        if stopping.is_set():
            process.stdin.close()
            overdue += _LOOK_SECONDS
        with suppress(subprocess.TimeoutExpired):
            process.wait(_LOOK_SECONDS)
            break
        # The fork server and the resource tracker. Finding them takes reading every process.
        if sum(map(psutil.pid_exists, helpers)) < 2:
            with suppress(psutil.Error):
                helpers = [each.pid for each in psutil.Process(process.pid).children()]
        frozen = frozen + _LOOK_SECONDS if any(map(is_frozen, [process.pid, *helpers])) else 0.0
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.stdin.close()
    status = process.wait()
    if not stopping.is_set():
        what = "was stopped by a signal" if frozen >= FROZEN_SECONDS else f"ended with status {status}"
        log.warning("the supervisor %s; starting another", what)


@contextmanager
def supervisor_process(
    data: DataFolder, slots: int, imports: Sequence[str], policy: Policy
) -> Iterator[None]:
    """Runs a supervisor for the length of the block, and starts it again if it dies.

    It is told to stop by the closing of its standard input, which also happens if this process is killed.
    """
    command = [sys.executable, "-P", "-m", "rlboard", "worker", "--until-stdin-closes", *policy.options()]
    command += [f"--data={data.path}", f"--workers={slots}", *(f"--import={module}" for module in imports)]
    stopping = threading.Event()

    def keep_alive() -> None:
        while not stopping.is_set():
            started = time.monotonic()
            _keep(command, stopping)
            stopping.wait(2 - (time.monotonic() - started))

    keeper = threading.Thread(target=keep_alive, name="supervisor", daemon=True)
    keeper.start()
    try:
        yield
    finally:
        stopping.set()
        keeper.join()
