"""Running the controller beside a supervisor's loop, so that a slow `advance` cannot let leases run out."""

import logging
import threading

from sqlalchemy import Engine
from sqlalchemy.exc import DatabaseError

from rlboard.app.controller.controller import Controller
from rlboard.app.db.engine import describe_trouble
from rlboard.errors import summarise
from rlboard.rundir.layout import DataFolder
from rlboard.spec.limits import Limits

PASS_SECONDS = 1.0
# Long enough for a usual move, whose runs can then be started in the same tick of the supervisor.
_HURRY_SECONDS = 0.1
_STOP_SECONDS = 2.0

log = logging.getLogger("rlboard")


class ControllerThread:
    """Advances experiments once a second, and at once when it is told that a run has ended."""

    def __init__(self, data: DataFolder, database: Engine) -> None:
        self._controller = Controller(data, database, Limits.from_environment())
        self._wanted, self._has_passed = threading.Event(), threading.Event()
        self._is_stopping = False
        self._trouble: str | None = None
        self._thread = threading.Thread(target=self._run, name="rlboard controller", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def hurry(self) -> None:
        """Ask for a pass now, and wait a moment for it."""
        self._has_passed.clear()
        self._wanted.set()
        self._has_passed.wait(_HURRY_SECONDS)

    def stop(self) -> None:
        """End the thread. A move that takes longer is cut off with the process, which loses nothing."""
        self._is_stopping = True
        self._wanted.set()
        self._thread.join(_STOP_SECONDS)

    def _run(self) -> None:
        while not self._is_stopping:
            self._wanted.clear()
            self._pass()
            self._has_passed.set()
            self._wanted.wait(PASS_SECONDS)

    def _pass(self) -> None:
        """Advance all experiments. An error is logged once, and the next pass tries again."""
        before, self._trouble = self._trouble, None
        try:
            self._controller.advance_all()
        except Exception as error:
            self._trouble = describe_trouble(error) if isinstance(error, DatabaseError) else summarise(error)
            if self._trouble != before:
                log.warning("%s; sweeps and studies wait until that has passed", self._trouble)
