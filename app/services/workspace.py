"""`Workspace`: an open data folder, with its index, database and child processes. Services work on one."""

import logging
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import Engine
from sqlalchemy.exc import DatabaseError

from rlboard.app.console.service import Console
from rlboard.app.db import annotations, code_merges, edits, folder_projects, key_choices
from rlboard.app.db.changes import Change, changing, recover
from rlboard.app.db.engine import describe_trouble
from rlboard.app.db.location import has_database, open_for
from rlboard.app.db.removing import Chooser, Removal, remove
from rlboard.app.index.index import Index
from rlboard.app.index.runs import Run
from rlboard.app.readers.protocol import Keys
from rlboard.app.services.children.probe import EnvProbe
from rlboard.app.services.disk.storage import StorageService
from rlboard.app.services.playback.traces import TraceService
from rlboard.app.services.playback.videos import VideoService
from rlboard.app.services.weights.exported_weights import ExportService
from rlboard.errors import InvalidInput, NotFound, RlboardError
from rlboard.rundir.atomic import write_in_parallel
from rlboard.rundir.edits import update_edits
from rlboard.rundir.layout import EDITS, DataFolder
from rlboard.scripts.resolver import Resolver
from rlboard.scripts.script import Scripts
from rlboard.spec.env_trust import UNTRUSTED, TrustPolicy
from rlboard.spec.limits import Limits
from rlboard.spec.run import KeyChoice

log = logging.getLogger("rlboard")


def keys_from_fields(named: Mapping[str, str]) -> Keys:
    """Make the readers' `Keys` from the fields of a `KeyChoice`, which are in the same order."""
    return Keys(*(named.get(field) or None for field in KeyChoice.model_fields))


def keys_to_fields(keys: Keys) -> dict[str, str | None]:
    return dict(zip(KeyChoice.model_fields, msgspec.structs.astuple(keys), strict=True))


class Workspace:
    """An open data folder. Reading through it creates nothing on disk, unless it is `serving`."""

    def __init__(
        self,
        data: DataFolder,
        watch: Sequence[Path] = (),
        imports: Sequence[str] = (),
        serving: bool = False,
        own_runs: bool = True,
        keys: Mapping[str, str] | None = None,
        trust: TrustPolicy = UNTRUSTED,
        scripts: Scripts | None = None,
    ) -> None:
        self.data, self.limits = data, Limits.from_environment()
        self.probe = EnvProbe(imports, trust=trust, data=data)
        self.imports = tuple(imports)
        self.trust = trust
        self.scripts = scripts or {}
        if has_edits := serving or has_database(data):
            # Before anything is started, since it may fail.
            self.database  # noqa: B018
            self._recover()
        self.index = Index(
            data.runs if own_runs else None, watch, data.own_cache, serving, keys_from_fields(keys or {})
        )
        self._editing, self._edits = threading.Lock(), -1
        self._annotations: dict[str, dict[str, Any]] = {}
        self.merges: dict[tuple[str, str, str], str] = {}
        self.key_choices: dict[str, dict[str, str]] = {}
        """The kept choices of keys, by path or run id."""
        self.folder_projects: dict[str, str] = {}
        if has_edits:
            self.load_edits()
        self.console = Console(self.index)
        self.exports = ExportService(self.index, data.cache / "onnx")
        self.videos = VideoService(self.index, data.cache / "videos", imports, data=data)
        self.traces = TraceService(self.index, data, imports)
        self.storage = StorageService(data, self.index, lambda: self.database)

    @cached_property
    def database(self) -> Engine:
        return open_for(self.data)

    @property
    def resolver(self) -> Resolver:
        return Resolver(self.probe.inspect, self.scripts)

    def load_edits(self) -> None:
        """Put the database's names, tags, notes, keys and merges of code into the index, whoever set them."""
        with self._editing:
            with self.database.connect() as connection:
                if (count := edits.count(connection)) == self._edits:
                    return
                known = annotations.load(connection)
                self.key_choices = key_choices.load(connection)
                self.merges = code_merges.load(connection)
                self.folder_projects = folder_projects.load(connection)
            self.index.merge_code(self.merges)
            self.index.place_folders(self.folder_projects)
            before = self._annotations
            changed = (run_id for run_id in known | before if known.get(run_id) != before.get(run_id))
            self.index.annotate({run_id: known.get(run_id, {}) for run_id in changed})
            choices = {scope: keys_from_fields(keys) for scope, keys in self.key_choices.items()}
            self.index.choices.replace(choices)
            self._edits, self._annotations = count, known

    def check_weights_path(self, path: Path) -> None:
        """Refuse a weights file that a request may not name."""
        if not self.trust.allows_path(path):
            cause = "should be the id of a run; a file needs the command line, or rlboard --allow-path DIR"
            raise InvalidInput("init_from", cause)

    def current_run(self, run_id: str) -> Run:
        """Read a run's latest changes from its files, and return it."""
        self.index.refresh(run_id)
        return self.index.run(run_id)

    def changing(self) -> AbstractContextManager[Change]:
        """Take the queue's lock, for one atomic change to the database and the folder."""
        return changing(self.data, self.database)

    def remove(self, choose: Chooser) -> Removal:
        """Delete what `choose` picks under the queue's lock, and drop those runs from the index."""
        removal = remove(self.data, self.database, choose)
        for run_id in removal.runs:
            log.info("%s deleted", run_id)
            self.index.refresh(run_id)
        self.show_annotations(removal.runs)
        return removal

    def _recover(self) -> None:
        """Undo an interrupted change. If that fails, reading goes on, and every change tries again first."""
        try:
            recover(self.data, self.database)
        except (DatabaseError, OSError, RlboardError) as error:
            cause = describe_trouble(error) if isinstance(error, DatabaseError) else error
            log.warning("a change may have been interrupted, and cannot be undone yet: %s", cause)

    def _folder_for_edits(self, run_id: str) -> Path | None:
        """Return the run's folder, or None for a watched folder or another tool's, which are read-only."""
        with suppress(NotFound):
            folder = self.index.folder(run_id)
            is_ours = self.data.holds(folder) and not self.index.run(run_id).can.choose_columns
            return folder if is_ours else None
        return None

    def annotate(self, change: Change, edited: Mapping[str, dict[str, Any]]) -> None:
        """Save names, tags, notes and projects, by run. Once that is committed, call `show_annotations`."""
        folders = {run_id: folder for run_id in edited if (folder := self._folder_for_edits(run_id))}
        change.files.keep(*(folder / EDITS for folder in folders.values()))
        saved: dict[Path, dict[str, Any]] = {}
        for run_id, fields in edited.items():
            folder = folders.get(run_id)
            if folder and not folder.is_dir():
                # It was deleted while this change waited for the lock.
                continue
            annotations.save(change.connection, run_id, fields)
            if folder:
                saved[folder] = annotations.load(change.connection, run_id)[run_id]
        write_in_parallel(lambda folder: update_edits(folder, saved[folder]), saved)

    def show_annotations(self, run_ids: Iterable[str]) -> None:
        """Load only these runs' names, tags and notes into the index, which is quicker than `load_edits`."""
        with self._editing:
            with self.database.connect() as connection:
                saved = {run_id: annotations.load(connection, run_id).get(run_id, {}) for run_id in run_ids}
            self._annotations |= saved
            self.index.annotate(saved)

    def copy_edits_to_folders(self) -> None:
        """Write names, tags and notes that an earlier release kept only in the database to runs' folders."""
        with self._editing:
            annotated = [run_id for run_id, fields in self._annotations.items() if fields]
        for run_id in annotated:
            folder = self._folder_for_edits(run_id)
            if folder and os.access(folder, os.W_OK) and not (folder / EDITS).exists():
                with self.changing() as change:
                    self.annotate(change, annotations.load(change.connection, run_id))

    def interrupt(self) -> None:
        """End the child processes, so that no request goes on waiting for one."""
        self.probe.close()
        self.console.close()
        self.videos.close()
        self.traces.close()

    def close(self) -> None:
        self.interrupt()
        self.index.close()
        # Closing the last connection folds SQLite's log into the one file that users back up.
        if "database" in vars(self):
            self.database.dispose()
