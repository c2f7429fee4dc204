"""The index, which the rest of the server asks for runs, snapshots and the points of metrics.

`updater.py` reads the run folders, and `published_runs.py` makes runs of what was read. All three share one
lock, which no code outside this package takes.
"""

import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rlboard.app.index.cache import Cache
from rlboard.app.index.grouping.members import CodeMerges
from rlboard.app.index.ingest.discovery import FolderFinder
from rlboard.app.index.ingest.folder_state import FolderState
from rlboard.app.index.ingest.key_choices import KeyChoices
from rlboard.app.index.ingest.parallel_scan import TrackProgress
from rlboard.app.index.published_runs import PublishedRuns, RunSource
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot, SnapshotBuilder, find_run
from rlboard.app.index.storage.segments import CacheDamaged
from rlboard.app.index.updater import Updater
from rlboard.app.readers.protocol import EMPTY_SERIES, Keys, Series


class Index:
    """Every run under the data folder's `runs` (`own`) and under the watched folders (`others`).

    It is thread-safe. Code that needs more than one run takes a `snapshot`. The index starts from the `cache`
    folder, and writes to it only with `own_cache`. `keys` are the columns chosen on the command line.
    """

    def __init__(
        self,
        own: Path | None,
        others: Sequence[Path] = (),
        cache: Path | None = None,
        own_cache: bool = False,
        keys: Keys | None = None,
    ) -> None:
        self._lock = threading.Condition()
        self._cache = Cache(cache, own_cache)
        self._snapshots = SnapshotBuilder(self.series)
        self._published = PublishedRuns(self._snapshots)
        self.listeners = self._published.listeners
        """Each is called with every `RunChange`, under the lock."""
        self.choices = KeyChoices(keys or Keys())
        self.finder = FolderFinder(own, others, self.choices)
        self.updater = Updater(self._lock, self.finder, self._cache, self._published)

    def snapshot(self, project: str | None = None) -> Snapshot:
        """Every run, or only those of a project, with groups, tasks and labels as if there were no others."""
        with self._lock:
            return (self._snapshots.of_project(project) if project else self._snapshots).snapshot()

    @property
    def project_names(self) -> list[str]:
        """The projects that have runs, and `NO_PROJECT` if any run is in none. It takes no lock."""
        return list(self._snapshots.projects)

    def runs(self) -> list[Run]:
        with self._lock:
            return list(self._snapshots.runs.values())

    def run(self, run_id: str) -> Run:
        return find_run(self._snapshots.runs, run_id)

    def _source(self, run_id: str) -> RunSource:
        with self._lock:
            return self._published.sources[self.run(run_id).id]

    def folder(self, run_id: str) -> Path:
        return Path(self._source(run_id).folder.state.path)

    def root(self, run_id: str) -> Path:
        """The watched folder, or the data folder's `runs`, that a run was found under."""
        return Path(self._source(run_id).folder.root)

    def files(self, run_id: str) -> list[Path]:
        """The files that a run's metrics are read from."""
        folder, metrics, _ = self._source(run_id)
        return [Path(folder.state.path, name) for name in metrics.files]

    def keys_of(self, run_id: str) -> Keys:
        """The user's choice of columns that holds for a run."""
        return self._source(run_id).metrics.keys

    def scope_of(self, run_id: str) -> str:
        """The id of a run's folder, under which a choice of columns is kept for all the runs in it."""
        return self._source(run_id).folder.id

    def roots(self) -> list[tuple[Run, str]]:
        """Every run, with its root."""
        with self._lock:
            return [(run, self._published.sources[run.id].folder.root) for run in self.runs()]

    def folder_states(self) -> dict[str, FolderState]:
        """What has been read from each folder, by the folder's id."""
        with self._lock:
            return {folder.id: folder.state for folder in self.updater.folders.values()}

    def is_run(self, path: str) -> bool:
        """Whether the folder at this path holds a run."""
        return path in self.updater.folders

    def series(self, wanted: Sequence[tuple[str, str]]) -> list[Series]:
        """The points for each pair of run id and key. A series is empty if there is no such run or key."""

        def read() -> list[Series]:
            with self._lock:
                points = self.updater.points
                ids = [self._series_ids(run_id).get(key) for run_id, key in wanted]
            found = iter(points.read([id_ for id_ in ids if id_ is not None]))
            return [EMPTY_SERIES if id_ is None else next(found) for id_ in ids]

        try:
            return read()
        except (KeyError, CacheDamaged):
            # A series was replaced meanwhile, which cannot happen under the lock; or the cache needs repair.
            return self.updater.with_repair(read)

    def export(self, run_ids: Iterable[str], folder: Path) -> tuple[list[str], dict[str, dict[str, int]]]:
        """Parquet files with every point, one of them new in `folder`, and the ids of each run's series."""
        return self.updater.with_repair(
            lambda: (self.updater.points.export(folder), {id_: self._series_ids(id_) for id_ in run_ids})
        )

    def _series_ids(self, run_id: str) -> dict[str, int]:
        source = self._published.sources.get(run_id)
        return source.metrics.series_ids if source else {}

    def annotate(self, annotations: dict[str, dict[str, Any]]) -> None:
        """Show the user's names, tags, notes and projects, by run id, in place of those in the files."""
        with self._lock:
            self._published.annotations |= annotations
            run_ids = annotations.keys() & self._published.sources.keys()
            if len(run_ids) < len(annotations):
                # An id that is no run's may be that of a folder, whose first run then takes the edits.
                for folder in self.updater.folders.values():
                    if folder.id in annotations:
                        run_ids.update(folder.run_ids[:1])
            for run_id in run_ids:
                self._rebuild(run_id)

    def place_folders(self, projects: dict[str, str]) -> None:
        """Put the runs under these paths in these projects, unless a run has a project of its own."""
        with self._lock:
            changed = {path for path, _ in projects.items() ^ self._published.folder_projects.items()}
            self._published.folder_projects = projects
            for run in self.runs() if changed else ():
                if self._published.project_of(run.id) != run.project:
                    self._rebuild(run.id)

    def merge_code(self, merges: CodeMerges) -> None:
        """Regroup the runs whose versions of code the user has merged, or split again."""
        with self._lock:
            differing = merges.items() ^ self._published.code_merges.items()
            changed = {(kind, name) for (kind, name, _), _ in differing}
            self._published.code_merges = merges
            for run in self.runs():
                if ("env", run.env) in changed or ("algorithm", run.algorithm) in changed:
                    self._rebuild(run.id)

    def _rebuild(self, run_id: str) -> None:
        self.updater.with_repair(lambda: self._published.rebuild(run_id, self.updater.points))

    def refresh(self, run_id: str) -> None:
        """Bring one run up to date now. It may be one that has only just been made in the data folder."""
        if source := self._published.sources.get(run_id):
            self.updater.refresh(source.folder)
        elif found := self.finder.own_run(run_id):
            self.updater.update([found])

    def refresh_files(self, run_id: str) -> None:
        """As `refresh`, for a run in the data folder that may have new files or subfolders."""
        if found := self.finder.own_run(run_id):
            self.updater.update([found])
        else:
            self.refresh(run_id)

    def scan(self, progress: TrackProgress = iter) -> None:
        """Bring everything up to date. `progress` wraps long lists of work, to show a bar or stop early."""
        self.updater.scan(progress)

    def rescan_folders(self) -> None:
        """Read the folders that are new, or whose files or chosen columns have changed."""
        self.updater.update(*self.updater.search())

    def close(self) -> None:
        with self._lock:
            self.updater.points.close()
            self._cache.close()
