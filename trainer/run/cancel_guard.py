"""Saving the weights of a run that is cancelled while its environment is busy."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rlboard.rundir.lease import LeaseLost
from rlboard.trainer import liveness
from rlboard.trainer.algorithms.optimizers import Diverged
from rlboard.trainer.run.save_checkpoint import save_weights_if_new
from rlboard.trainer.run.state import RunState

_POLL_SECONDS = 0.25


class CancelGuard:
    """A thread that saves during a long step, since a cancelled worker is killed after its grace period.

    The loop holds `lock`, and lets go only to wait for an environment, when the weights do not change.
    """

    def __init__(self, run: RunState) -> None:
        self.lock = threading.Lock()
        self.lock.acquire()
        self._run, self._closed = run, threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *error: object) -> None:
        self._closed.set()
        self._thread.join()

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()

    def _poll(self) -> None:
        beats = None
        while not self._closed.wait(_POLL_SECONDS):
            is_silent, beats = liveness.cells[0] == beats, liveness.cells[0]
            if is_silent and self.lock.acquire(blocking=False):
                try:
                    # If saving fails, the loop meets the same cause when its step returns.
                    with suppress(Diverged, OSError, LeaseLost):
                        if any(command.kind == "cancel" for command in self._run.commands.waiting()):
                            save_weights_if_new(self._run)
                finally:
                    self.lock.release()
