"""The entry point of a supervisor's process, which is what `rlboard worker` runs."""

import os
import pkgutil
import signal
from contextlib import closing, suppress

from rlboard.app.db import location
from rlboard.app.db.read_only import why_read_only
from rlboard.app.scheduler.config import SupervisorConfig
from rlboard.app.scheduler.executors import EXECUTORS
from rlboard.app.scheduler.supervisor import Supervisor
from rlboard.credentials import forget_service_variables
from rlboard.errors import RlboardError
from rlboard.processes.parent import signal_when_parent_dies, watch_parent
from rlboard.rundir.disk import keep_reserve


def default_slots(cores: int) -> int:
    """Leave one core for the server, except on two or fewer, where the workers' low priority does that."""
    return cores if cores <= 2 else cores - 1


def _stop_on_signals(stopping: list[object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, SIGHUP is to stay ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *received: stopping.append(received))


def supervise(config: SupervisorConfig, until_stdin_closes: bool = False) -> None:
    """Train queued runs until a signal comes or, for a server's child, until standard input closes."""
    stopping: list[object] = []
    # Joining a cluster can take long, and until then an interrupt has nothing to wait for.
    if config.executor == "local":
        _stop_on_signals(stopping)
    if until_stdin_closes:
        # SIGCONT wakes it if it was stopped, so that it can still let its workers save.
        signal_when_parent_dies(signal.SIGCONT)
        watch_parent(on_exit=lambda: stopping.append(None))
    database = location.open_for(config.data)
    if cause := why_read_only(database):
        raise RlboardError(f"nothing can be trained, since {cause}")
    keep_reserve(config.data.path)
    # Workers need no database, and users' environments are not to see its password or a token.
    forget_service_variables()
    with closing(pkgutil.resolve_name(EXECUTORS[config.executor])(config)) as executor:
        _stop_on_signals(stopping)
        if until_stdin_closes:
            # Tells the server that the executor is up.
            with suppress(OSError):
                os.write(0, b"!")
        Supervisor(config, database, executor).run(lambda: bool(stopping))
    database.dispose()
