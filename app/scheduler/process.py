"""The supervisor as a process: being one, and keeping one alive beside the server."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from rlboard.app.db.engine import open_database
from rlboard.app.scheduler.executors.local import LocalExecutor
from rlboard.app.scheduler.supervisor import GRACE_SECONDS, Supervisor
from rlboard.rundir.layout import DataFolder

log = logging.getLogger("rlboard")


def default_slots(cores: int) -> int:
    """One core is left for the server, except on two, where the workers' low priority does that job."""
    return cores if cores <= 2 else cores - 1


def supervise(data: DataFolder, slots: int, imports: Sequence[str], until_stdin_closes: bool = False) -> None:
    stopping: list[object] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, SIGHUP is to stay ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *received: stopping.append(received))
    if until_stdin_closes:
        threading.Thread(target=lambda: stopping.append(os.read(0, 1)), daemon=True).start()
    database = open_database(data.database)
    with closing(LocalExecutor(imports)) as executor:
        Supervisor(data, database, executor, slots).run(lambda: bool(stopping))
    database.dispose()


@contextmanager
def supervisor_process(data: DataFolder, slots: int, imports: Sequence[str]) -> Iterator[None]:
    """Runs a supervisor for the length of the block, and starts it again if it dies.

    It is told to stop by the closing of its standard input, which also happens if this process is killed.
    """
    command = [sys.executable, "-P", "-m", "rlboard", "worker", "--until-stdin-closes"]
    command += [f"--data={data.path}", f"--workers={slots}", *(f"--import={module}" for module in imports)]
    stopping = threading.Event()

    def keep_alive() -> None:
        while not stopping.is_set():
            process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            while process.poll() is None and not stopping.wait(0.5):
                pass
            try:
                process.communicate(timeout=GRACE_SECONDS + 10)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            if not stopping.wait(1):
                log.warning("the supervisor ended with status %s; starting another", process.returncode)

    keeper = threading.Thread(target=keep_alive, name="supervisor", daemon=True)
    keeper.start()
    try:
        yield
    finally:
        stopping.set()
        keeper.join()
