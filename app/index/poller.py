"""The threads that keep the index up to date.

They poll, since network file systems send no notifications. Each kind of check has a share of one core,
and is spaced out to stay within it, so an idle server stays idle however many runs it has.
"""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from rlboard.app.index.index import Index
from rlboard.app.index.ingest.discovery import DiscoveredFolder

log = logging.getLogger("rlboard")

_SAVE_SECONDS = 120.0


@dataclass
class _Check:
    look: Callable[[], tuple[list[DiscoveredFolder], list[str]]]
    least_seconds: float
    share_of_core: float
    due: float = 0.0


class Poller:
    def __init__(self, index: Index, after_first_scan: Callable[[], object]) -> None:
        self._after_first_scan = after_first_scan
        self.ready = threading.Event()
        """Set once the first scan is complete."""
        self._index, index.is_followed = index, True
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="index", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _guarded(self, action: Callable[[], object]) -> None:
        try:
            action()
        except OSError as error:
            log.warning("the index could not be updated, and will be tried again: %s", error)
            self._stopping.wait(1)
        except Exception:
            log.exception("the index could not be updated; trying again")
            self._stopping.wait(1)

    def _first_scan(self) -> None:
        self._index.scan(lambda found: takewhile(lambda _: not self._stopping.is_set(), found))
        self.ready.set()

    def _perform(self, check: _Check) -> None:
        started = time.thread_time()
        new, changed = check.look()
        cost = time.thread_time() - started
        check.due = time.monotonic() + max(check.least_seconds, cost / check.share_of_core)
        self._index.take_in(takewhile(lambda _: not self._stopping.is_set(), new), changed)

    def _run(self) -> None:
        index = self._index
        while not self.ready.is_set() and not self._stopping.is_set():
            self._guarded(self._first_scan)
        self._after_first_scan()
        # A thread of their own, so that a large file that arrives does not hold up the curves of live runs.
        live = threading.Thread(target=self._follow_live_runs, name="live runs", daemon=True)
        live.start()
        checks = [_Check(lambda: ([], index.with_new_data()), 0.25, 0.006), _Check(index.search, 0.5, 0.004)]
        save_at = 0.0
        while True:
            check = min(checks, key=lambda each: each.due)
            if self._stopping.wait(max(0.0, check.due - time.monotonic())):
                break
            if time.monotonic() >= save_at:
                self._guarded(index.save)
                save_at = time.monotonic() + _SAVE_SECONDS
            self._guarded(partial(self._perform, check))
        live.join()
        self._guarded(index.save)

    def _follow_live_runs(self) -> None:
        check = _Check(lambda: ([], self._index.live_and_changed()), 0.1, 0.1)
        while not self._stopping.wait(max(0.0, check.due - time.monotonic())):
            self._guarded(partial(self._perform, check))
