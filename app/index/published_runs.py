"""The runs that the index shows, made from the folders that have been read and from the user's edits."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rlboard.app.index.grouping.members import CodeMerges, members_of
from rlboard.app.index.ingest.discovery import id_in_folder
from rlboard.app.index.ingest.folder_state import FolderState
from rlboard.app.index.ingest.read_new_metrics import SeriesChanges
from rlboard.app.index.ingest.run_metrics import RunMetrics
from rlboard.app.index.projects import project_of
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import SnapshotBuilder
from rlboard.app.index.storage.point_store import PointStore
from rlboard.app.readers.description import Description
from rlboard.app.readers.protocol import Series


@dataclass(frozen=True)
class RunChange:
    """What the index tells its listeners when a run is added, changed or removed."""

    before: Run | None
    after: Run | None
    points: dict[str, Series] = field(default_factory=dict)
    """The new points of each metric."""
    replaced: bool = False
    """Whether earlier points were replaced, so that appending the new ones is not enough."""


@dataclass(eq=False)
class IndexedFolder:
    """A folder that the index follows."""

    id: str
    """If the folder has only one run, this is the run's id too."""
    root: str
    state: FolderState
    run_ids: list[str] = field(default_factory=list)
    is_being_read: bool = False


class RunSource(NamedTuple):
    """What a published run was made from."""

    folder: IndexedFolder
    metrics: RunMetrics
    description: Description


class PublishedRuns:
    """Turns what was read from folders into runs and groups, and tells the listeners of each change.

    It is not thread-safe: the caller holds the index's lock.
    """

    def __init__(self, snapshots: SnapshotBuilder) -> None:
        self._snapshots = snapshots
        self.listeners: list[Callable[[RunChange], None]] = []
        self.sources: dict[str, RunSource] = {}
        """The source of each run, by run id."""
        self.annotations: dict[str, dict[str, Any]] = {}
        self.folder_projects: dict[str, str] = {}
        self.code_merges: CodeMerges = {}
        self.writing: set[str] = set()
        """The ids of runs that record no state, and count as training because their files are growing."""

    def publish(
        self,
        folder: IndexedFolder,
        descriptions: dict[str, Description],
        changes: SeriesChanges,
        points: PointStore,
    ) -> None:
        """Publish the runs of a folder that was just read, and withdraw those that it no longer has."""
        names = {id_in_folder(folder.id, name): name for name in descriptions}
        earlier_ids, folder.run_ids = folder.run_ids, list(names)
        for run_id in set(earlier_ids) - names.keys():
            self.withdraw(run_id)
        quiet, unused = self.gone_quiet(folder), set(changes.unused)
        for run_id, name in names.items():
            before = self.sources.get(run_id)
            after = self.sources[run_id] = RunSource(folder, folder.state.runs[name], descriptions[name])
            series_ids = after.metrics.series_ids.items()
            new_points = {key: changes.newest[id_] for key, id_ in series_ids if id_ in changes.newest}
            if new_points or after != before or run_id in quiet:
                replaced = before is not None and not unused.isdisjoint(before.metrics.series_ids.values())
                self.rebuild(run_id, points, new_points, replaced)

    def rebuild(
        self,
        run_id: str,
        points: PointStore,
        new_points: dict[str, Series] | None = None,
        replaced: bool = False,
    ) -> None:
        """Make a run anew from its source and the user's edits, and put it in its groups."""
        folder, metrics, description = self.sources[run_id]
        if time.time() < metrics.writing_until:
            self.writing.add(run_id)
        else:
            self.writing.discard(run_id)
        edits = self._edits_of(run_id) | {"project": self.project_of(run_id)}
        members = members_of(run_id, folder.state.path, metrics, description, points, edits, self.code_merges)
        before = self._snapshots.put(run_id, members)
        self._notify(RunChange(before, members[0].run, new_points or {}, replaced))

    def _edits_of(self, run_id: str) -> dict[str, Any]:
        folder, edits = self.sources[run_id].folder, self.annotations.get(run_id)
        if edits is None and folder.id not in self.sources and run_id == folder.run_ids[0]:
            # When a folder goes from one run to several, the first keeps the edits that the one had.
            edits = self.annotations.get(folder.id)
        return edits or {}

    def project_of(self, run_id: str) -> str | None:
        folder, metrics, description = self.sources[run_id]
        edits = self._edits_of(run_id)
        return project_of(description, edits, self.folder_projects, folder.state.path, metrics.files)

    def withdraw(self, run_id: str) -> None:
        del self.sources[run_id]
        self.writing.discard(run_id)
        if before := self._snapshots.put(run_id, []):
            self._notify(RunChange(before, None))

    def gone_quiet(self, folder: IndexedFolder) -> set[str]:
        """The ids of the folder's runs that counted as training, and have now been silent for too long."""
        writing = self.writing.intersection(folder.run_ids)
        return {run_id for run_id in writing if self.sources[run_id].metrics.writing_until <= time.time()}

    def _notify(self, change: RunChange) -> None:
        for listener in self.listeners:
            listener(change)
