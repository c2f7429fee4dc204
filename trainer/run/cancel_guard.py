"""Saving the weights of a run that is cancelled while its environment is busy."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rlboard.trainer import liveness

_LOOK_SECONDS = 0.25


class CancelGuard:
    """A cancelled worker is killed if its step outlasts the grace period, so a thread saves meanwhile.

    The loop holds `lock`, and lets go only to wait for an environment, when the weights do not change.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.lock.acquire()
        self._closed = threading.Event()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()

    @contextmanager
    def watching(self, save_if_cancelled: Callable[[], None]) -> Iterator[None]:
        thread = threading.Thread(target=self._watch, args=(save_if_cancelled,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._closed.set()
            thread.join()

    def _watch(self, save_if_cancelled: Callable[[], None]) -> None:
        beats = None
        while not self._closed.wait(_LOOK_SECONDS):
            is_silent, beats = liveness.cells[0] == beats, liveness.cells[0]
            if is_silent and self.lock.acquire(blocking=False):
                try:
                    save_if_cancelled()
                finally:
                    self.lock.release()
