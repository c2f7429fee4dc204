"""Disk usage of the data folder, and pruning: removing what only resuming a run would need."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from sqlalchemy import Engine

from rlboard.app.db.removing import Removal, remove
from rlboard.app.index.index import Index
from rlboard.app.index.runs import Run
from rlboard.errors import NotFound
from rlboard.rundir.disk import bytes_under
from rlboard.rundir.layout import ATTEMPTS, CHECKPOINTS, STATES, DataFolder

log = logging.getLogger("rlboard")

_FRESH_SECONDS = 5.0
_SHARE_OF_CORE = 0.01
_RUNS_IN_A_CHANGE = 1000
"""More would hold the queue's lock for long, and their journal might not fit in the reserve."""


@dataclass(frozen=True)
class Usage:
    """The bytes that the data folder takes, and the free and total bytes of its disk."""

    parts: dict[str, int]
    """Bytes in `runs`, `database` and `cache`."""
    prunable: int
    """The bytes that pruning would free."""
    free: int
    total: int


@dataclass(frozen=True)
class Pruned:
    """The bytes that pruning freed, or would free, in one run."""

    run: str
    bytes: int


def _prunable_paths(folder: Path) -> list[Path]:
    """List a run's folders that pruning removes. Links are left alone, since they may lead out of the run."""
    found = [folder / STATES, *folder.glob(f"{ATTEMPTS}/*/{CHECKPOINTS}")]
    inside = folder.resolve()
    return [path for path in found if path.is_dir() and path.resolve() == inside / path.relative_to(folder)]


def _days_since_end(run: Run) -> float:
    try:
        return (datetime.now(UTC) - datetime.fromisoformat(run.finished_at or "")).total_seconds() / 86_400
    except (TypeError, ValueError):
        return 0.0


class StorageService:
    """Measures and prunes one data folder."""

    def __init__(self, data: DataFolder, index: Index, database: Callable[[], Engine]) -> None:
        self._data, self._index, self._database = data, index, database
        self._lock = threading.Lock()
        self._measured: tuple[dict[str, int], int] = ({}, 0)
        self._stale_at = 0.0

    def _has_ended(self, run: Run, days: float) -> bool:
        """Whether a run of ours ended at least `days` ago. A failed run has not, since it can be resumed."""
        is_ours = run.can.train and self._data.holds(run.path)
        return is_ours and run.state in ("finished", "cancelled", "pruned") and _days_since_end(run) >= days

    def usage(self) -> Usage:
        """Measure the folder. With many runs the sizes may be some minutes old, since measuring is slow."""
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
                self._measured = parts, sum(item.bytes for item in self.prune(0, dry_run=True))
                cost = time.monotonic() - started
                self._stale_at = time.monotonic() + max(_FRESH_SECONDS, cost / _SHARE_OF_CORE)
        disk = shutil.disk_usage(data.path)
        return Usage(*self._measured, disk.free, disk.total)

    def prune(self, days: float, dry_run: bool = False, project: str | None = None) -> list[Pruned]:
        """Remove the full checkpoints and interrupted attempts' weights of runs that ended `days` ago."""
        paths_by_run = {
            run.id: paths
            for run in self._index.snapshot(project).runs.values()
            if self._has_ended(run, days) and (paths := _prunable_paths(Path(run.path)))
        }
        prunable = [Pruned(run_id, sum(map(bytes_under, paths))) for run_id, paths in paths_by_run.items()]
        if dry_run:
            return prunable
        run_ids, removed = list(paths_by_run), set[Path]()
        for start in range(0, len(run_ids), _RUNS_IN_A_CHANGE):
            batch = {run_id: paths_by_run[run_id] for run_id in run_ids[start : start + _RUNS_IN_A_CHANGE]}
            removal = remove(self._data, self._database(), partial(self._still_prunable, batch, days))
            removed.update(removal.paths)
        pruned = [item for item in prunable if removed.intersection(paths_by_run[item.run])]
        self._stale_at = 0.0
        log.info("pruned %d runs, which freed %d bytes", len(pruned), sum(item.bytes for item in pruned))
        return pruned

    def _still_prunable(
        self, paths_by_run: dict[str, list[Path]], days: float, with_jobs: set[str]
    ) -> Removal:
        """Choose again under the queue's lock, since a run may have been extended or deleted meanwhile."""
        removal = Removal()
        for run_id, paths in paths_by_run.items():
            with suppress(NotFound):
                self._index.refresh(run_id)
                if run_id not in with_jobs and self._has_ended(self._index.run(run_id), days):
                    removal.paths.extend(paths)
        return removal
