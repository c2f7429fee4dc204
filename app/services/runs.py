"""Submitting, finding, changing and removing runs."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rlboard.app.analytics.filters.listing import find_runs
from rlboard.app.db.removing import Removal
from rlboard.app.index.ingest.discovery import id_in_folder
from rlboard.app.index.preview.table_head import read_head
from rlboard.app.index.runs import Run
from rlboard.app.readers.protocol import FILE
from rlboard.app.services.control import ControlService
from rlboard.app.services.key_checks import check_columns
from rlboard.app.services.key_choices import save_choice
from rlboard.app.services.tables import tables_of_run
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.atomic import refresh_folder
from rlboard.rundir.status import ACTIVE_STATES
from rlboard.spec.run import MAX_TAGS, KeyChoice, RunPatch
from rlboard.spec.validation import unknown

_OF_ANY_RUN = {"step_key", "return_key"}


def _check_keys(run: Run, choice: KeyChoice) -> None:
    if not run.can.choose_columns and (choice.step_key or "").strip() not in ("", "step"):
        raise InvalidInput("step_key", "rlboard wrote this run's steps, so there is no other key for them")
    if not run.can.choose_return and (choice.return_key or "").strip():
        raise InvalidInput("return_key", "rlboard trained this run; to rank by another metric, use rank_by")
    wanted = (choice.return_key or "").strip()
    if wanted and run.keys and wanted.lower() not in map(str.lower, [*run.keys, run.step_key or ""]):
        raise InvalidInput("return_key", unknown("key", wanted, run.keys))


class RunService:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._index, self._data = workspace, workspace.index, workspace.data
        self.control = ControlService(workspace)
        self._tagging = threading.Lock()

    def get(self, run_id: str) -> Run:
        """As its files are at this moment."""
        self._index.refresh(run_id)
        return self._index.run(run_id)

    def find(self, query: RunQuery, scoring: Scoring | None = None, sort: str | None = None) -> list[Run]:
        return find_runs(self._index.snapshot(), query, scoring or Scoring(), sort)

    def is_own(self, run_id: str) -> bool:
        return self._data.holds(self._index.folder(run_id))

    def edit(self, run_id: str, patch: RunPatch) -> Run:
        _check_keys(self.get(run_id), patch)
        self._check_columns(run_id, patch)
        scope = self._index.scope_of(run_id)
        workspace, keys = self._workspace, patch.named_keys()
        fields = patch.model_dump(exclude_none=True, exclude={"params", *KeyChoice.model_fields})
        changing = (
            self.control.changing_params(run_id, patch.params) if patch.params else workspace.changing()
        )
        with changing as change:
            if keys:
                save_choice(change.connection, scope, patch)
            workspace.annotate(change, {run_id: fields} if fields else {})
        if keys:
            workspace.load_edits()
        workspace.show_annotations([run_id])
        self._index.refresh(run_id)
        return self._run_or_successor(run_id, scope)

    def _check_columns(self, run_id: str, choice: KeyChoice) -> None:
        run, keys = self._index.run(run_id), {field: key for field, key in choice.named_keys().items() if key}
        if not keys:
            return
        if field := next((field for field, key in keys.items() if key == FILE and field != "env_name"), None):
            raise InvalidInput(
                field, "files' names tell a folder's runs apart, so choose this for the folder"
            )
        tables = tables_of_run(self._index, run_id)
        if not run.can.choose_columns and (field := min(keys.keys() - _OF_ANY_RUN, default=None)):
            raise InvalidInput(field, "rlboard wrote this run's settings, so they come from no other place")
        if len(tables) < len(self._index.files(run_id)):
            # Its other files may have these two.
            keys = {field: key for field, key in keys.items() if field not in _OF_ANY_RUN}
        if tables:
            check_columns(keys, [read_head(path, source) for path, source in tables.items()], run.keys)
        elif field := min(keys.keys() - {*_OF_ANY_RUN, "env_name"}, default=None):
            raise InvalidInput(field, "this run is not read from a table, so it has no columns")

    def _run_or_successor(self, run_id: str, scope: str) -> Run:
        """A choice of columns may split a run. The first run of its folder then stands for it."""
        with suppress(NotFound):
            return self._index.run(run_id)
        state = self._index.folder_states().get(scope)
        return self._index.run(id_in_folder(scope, next(iter(state.runs), "")) if state else run_id)

    @contextmanager
    def retagging(
        self, add: Sequence[str] = (), remove: Sequence[str] = ()
    ) -> Iterator[Callable[[str], None]]:
        """Gives a function to call with each run's id. All are saved together, and their other tags stay."""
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
        """Refuses a run that cannot be deleted. The caller holds the queue's lock."""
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
