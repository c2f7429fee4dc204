"""The threads that keep the index up to date.

They poll, since network file systems send no notifications. Each kind of check has a share of one core,
and is spaced out to stay within it, so an idle server stays idle however many runs it has.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

from rlboard.app.index.index import Index
from rlboard.app.index.ingest.discovery import DiscoveredFolder

log = logging.getLogger("rlboard")

_SAVE_SECONDS = 120.0


@dataclass
class _Check:
    """One kind of check for changes, with how often it may run and when it is next due."""

    find_changes: Callable[[], tuple[list[DiscoveredFolder], list[str]]]
    least_seconds: float
    share_of_core: float
    due: float = 0.0


class Poller:
    """Scans the folders once, and then polls them for changes until it is closed."""

    def __init__(self, index: Index, after_first_scan: Callable[[], object]) -> None:
        self._after_first_scan = after_first_scan
        self.ready = threading.Event()
        """Set once the first scan is complete."""
        self._updater = index.updater
        self._updater.is_polled = True
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="index", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _log_errors(self, action: Callable[[], object]) -> None:
        try:
            action()
        except OSError as error:
            log.warning("the index could not be updated, and will be tried again: %s", error)
            self._stopping.wait(1)
        except Exception:
            log.exception("the index could not be updated; trying again")
            self._stopping.wait(1)

    def _until_stopped(self, work: Iterable[Any]) -> Iterator[Any]:
        return takewhile(lambda _: not self._stopping.is_set(), work)

    def _first_scan(self) -> None:
        self._updater.scan(self._until_stopped)
        self.ready.set()

    def _perform(self, check: _Check) -> None:
        """Look for changes, schedule the next look by what this one cost, and read what has changed."""
        started = time.thread_time()
        new, changed = check.find_changes()
        cost = time.thread_time() - started
        check.due = time.monotonic() + max(check.least_seconds, cost / check.share_of_core)
        self._updater.update(self._until_stopped(new), changed)

    def _run(self) -> None:
        updater = self._updater
        while not self.ready.is_set() and not self._stopping.is_set():
            self._log_errors(self._first_scan)
        self._after_first_scan()
        # A thread of their own, so that a large file that arrives does not hold up the curves of live runs.
        live = threading.Thread(target=self._follow_live_runs, name="live runs", daemon=True)
        live.start()
        checks = [
            _Check(lambda: ([], updater.with_new_data()), 0.25, 0.006),
            _Check(updater.search, 0.5, 0.004),
        ]
        save_at = 0.0
        while True:
            check = min(checks, key=lambda check: check.due)
            if self._stopping.wait(max(0.0, check.due - time.monotonic())):
                break
            if time.monotonic() >= save_at:
                self._log_errors(updater.save)
                save_at = time.monotonic() + _SAVE_SECONDS
            self._log_errors(partial(self._perform, check))
        live.join()
        self._log_errors(updater.save)

    def _follow_live_runs(self) -> None:
        check = _Check(lambda: ([], self._updater.live_and_changed()), 0.1, 0.1)
        while not self._stopping.wait(max(0.0, check.due - time.monotonic())):
            self._log_errors(partial(self._perform, check))
