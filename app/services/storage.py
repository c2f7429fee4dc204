"""What the data folder takes of its disk, and removing what finished runs no longer need."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import Engine

from rlboard.app.analytics.index import Index
from rlboard.app.analytics.runs import Run
from rlboard.app.db import jobs
from rlboard.app.db.changes import changing
from rlboard.errors import NotFound
from rlboard.rundir.disk import bytes_under
from rlboard.rundir.layout import ATTEMPTS, CHECKPOINTS, STATES, DataFolder

log = logging.getLogger("rlboard")

_FRESH_SECONDS = 5.0
_SHARE_OF_CORE = 0.01


@dataclass(frozen=True)
class Usage:
    parts: dict[str, int]
    """Bytes in `runs`, `database` and `cache`."""
    prunable: int
    """The bytes among those that pruning would free."""
    free: int
    total: int


@dataclass(frozen=True)
class Pruned:
    run: str
    bytes: int


def _spare(folder: Path) -> list[Path]:
    """Links are left alone, since they may lead out of the run's folder."""
    found = [folder / STATES, *folder.glob(f"{ATTEMPTS}/*/{CHECKPOINTS}")]
    inside = folder.resolve()
    return [path for path in found if path.is_dir() and path.resolve() == inside / path.relative_to(folder)]


def _days_since_end(run: Run) -> float:
    try:
        return (datetime.now(UTC) - datetime.fromisoformat(run.finished_at or "")).total_seconds() / 86_400
    except (TypeError, ValueError):
        return 0.0


class StorageService:
    def __init__(self, data: DataFolder, index: Index, database: Callable[[], Engine]) -> None:
        self._data, self._index, self._database = data, index, database
        self._lock = threading.Lock()
        self._measured: tuple[dict[str, int], int] = ({}, 0)
        self._stale_at = 0.0

    def _has_ended(self, run: Run, days: float) -> bool:
        """A failed run keeps all that it has, since it can be resumed."""
        is_ours = run.can.train and self._data.holds(run.path)
        return is_ours and run.state in ("finished", "cancelled") and _days_since_end(run) >= days

    def usage(self) -> Usage:
        """With many runs the sizes may be some minutes old, since measuring them is slow."""
        data = self._data
        with self._lock:
            if time.monotonic() >= self._stale_at:
                started = time.monotonic()
                database = sum(path.stat().st_size for path in data.path.glob(f"{data.database.name}*"))
                parts = {
                    "runs": bytes_under(data.runs),
                    "database": database,
                    "cache": bytes_under(data.cache),
                }
                self._measured = parts, sum(each.bytes for each in self.prune(0, dry_run=True))
                cost = time.monotonic() - started
                self._stale_at = time.monotonic() + max(_FRESH_SECONDS, cost / _SHARE_OF_CORE)
        disk = shutil.disk_usage(data.path)
        return Usage(*self._measured, disk.free, disk.total)

    def prune(self, days: float, dry_run: bool = False) -> list[Pruned]:
        """Removes the full checkpoints and interrupted attempts' weights of runs that ended that long ago."""
        pruned = []
        for run in self._index.runs():
            if self._has_ended(run, days) and (spare := _spare(Path(run.path))):
                size = sum(map(bytes_under, spare))
                if dry_run or self._remove(run.id, spare, days):
                    pruned.append(Pruned(run.id, size))
        if not dry_run:
            self._stale_at = 0.0
            log.info("pruned %d runs, which freed %d bytes", len(pruned), sum(each.bytes for each in pruned))
        return pruned

    def _remove(self, run_id: str, spare: list[Path], days: float) -> bool:
        # With the queue locked, so that the run is not being extended.
        with changing(self._data, self._database()) as change, suppress(NotFound):
            if jobs.lock_active(change.connection, run_id):
                return False
            self._index.refresh(run_id)
            if self._has_ended(self._index.run(run_id), days):
                change.files.remove(*spare)
                return True
        return False
