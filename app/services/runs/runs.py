"""Finding, editing and deleting runs. `submitting/` queues them, and `control.py` pauses or extends them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rlboard.app.analytics.filters.listing import find_runs
from rlboard.app.db.removing import Removal
from rlboard.app.index.ingest.discovery import id_in_folder
from rlboard.app.index.runs import Run
from rlboard.app.services.folders.key_checks import check_run_keys
from rlboard.app.services.folders.key_choices import save_choice
from rlboard.app.services.runs.control import ControlService
from rlboard.app.services.runs.moving import Move
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.atomic import refresh_folder
from rlboard.rundir.status import ACTIVE_STATES
from rlboard.spec.run import MAX_TAGS, KeyChoice, RunPatch


class RunService:
    """The runs of a workspace. Commands to a run, such as pause, are under `control`."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._index, self._data = workspace, workspace.index, workspace.data
        self.control = ControlService(workspace)
        self._tagging = threading.Lock()

    def get(self, run_id: str) -> Run:
        """Return the run as its files are at this moment."""
        return self._workspace.current_run(run_id)

    def find(self, query: RunQuery, scoring: Scoring | None = None, sort: str | None = None) -> list[Run]:
        return find_runs(self._index.snapshot(query.project), query, scoring or Scoring(), sort)

    def is_own(self, run_id: str) -> bool:
        """Whether the run is directly in the data folder, and so may be changed."""
        return self._data.holds(self._index.folder(run_id))

    def edit(self, run_id: str, patch: RunPatch) -> Run:
        """Change a run's name, tags, notes, project, keys or parameters. All changes are made, or none."""
        workspace, keys = self._workspace, patch.named_keys()
        check_run_keys(self._index, self.get(run_id), keys)
        scope = self._index.scope_of(run_id)
        fields = patch.model_dump(exclude_none=True, exclude={"params", "project", *KeyChoice.model_fields})
        move = Move(workspace, patch.project) if "project" in patch.model_fields_set else None
        if move:
            move.add(run_id)
        changing = (
            self.control.changing_params(run_id, patch.params) if patch.params else workspace.changing()
        )
        with changing as change:
            if keys:
                save_choice(change.connection, scope, patch)
            workspace.annotate(change, {run_id: fields} if fields else {})
            if move:
                move.save(change)
        if move:
            move.show()
        if keys:
            workspace.load_edits()
        workspace.show_annotations([run_id])
        self._index.refresh(run_id)
        return self._run_or_successor(run_id, scope)

    def _run_or_successor(self, run_id: str, scope: str) -> Run:
        """Return the run, or the first run of its folder if a choice of columns has split it."""
        with suppress(NotFound):
            return self._index.run(run_id)
        state = self._index.folder_states().get(scope)
        return self._index.run(id_in_folder(scope, next(iter(state.runs), "")) if state else run_id)

    @contextmanager
    def retagging(
        self, add: Sequence[str] = (), remove: Sequence[str] = ()
    ) -> Iterator[Callable[[str], None]]:
        """Yield a function that changes one run's tags. All changes are saved together at the end."""
        changes: dict[str, dict[str, Any]] = {}

        def retag(run_id: str) -> None:
            before = self._index.run(run_id).tags
            tags = [tag for tag in dict.fromkeys([*before, *add]) if tag not in remove]
            if len(tags) > max(MAX_TAGS, len(before)):
                raise InvalidInput("tags", f"the run would have more than {MAX_TAGS} tags")
            if tags != before:
                changes[run_id] = {"tags": tags}

        with self._tagging:
            yield retag
            with self._workspace.changing() as change:
                self._workspace.annotate(change, changes)
            self._workspace.show_annotations(changes)

    def folder_to_delete(self, run_id: str, with_jobs: set[str]) -> Path:
        """Return the run's folder, or refuse if it cannot be deleted. The caller holds the queue's lock."""
        with suppress(NotFound):
            refresh_folder(self._index.folder(run_id))
        run = self.get(run_id)
        if not self.is_own(run_id):
            raise WrongState("source: the run is not directly in the data folder, and others are read-only")
        # A folder that was copied here while it trained says so for ever, with no job and no process.
        if run.state in ACTIVE_STATES and (run.pid or run_id in with_jobs):
            raise WrongState(f"state: the run is {run.state}; cancel it first")
        return self._index.folder(run_id)

    def delete(self, run_id: str) -> None:
        self._workspace.remove(lambda with_jobs: Removal({run_id: self.folder_to_delete(run_id, with_jobs)}))
