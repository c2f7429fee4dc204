"""A data folder, opened."""

import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import Engine

from rlboard.app.analytics.console import Console
from rlboard.app.analytics.index import Index
from rlboard.app.db import annotations, code_merges, edits, key_choices
from rlboard.app.db.location import has_database, open_for
from rlboard.app.readers.protocol import Keys
from rlboard.app.services.probe import EnvProbe
from rlboard.app.services.storage import StorageService
from rlboard.app.services.videos import VideoService
from rlboard.rundir.layout import DataFolder
from rlboard.spec.limits import Limits
from rlboard.spec.run import KeyChoice


def as_keys(named: Mapping[str, str]) -> Keys:
    """From the fields of a `KeyChoice`, which are in the same order."""
    return Keys(*(named.get(field) or None for field in KeyChoice.model_fields))


def as_named(keys: Keys) -> dict[str, str | None]:
    return dict(zip(KeyChoice.model_fields, msgspec.structs.astuple(keys), strict=True))


class Workspace:
    """Merely reading through one creates nothing on disk, unless it is `serving`."""

    def __init__(
        self,
        data: DataFolder,
        watch: Sequence[Path] = (),
        imports: Sequence[str] = (),
        serving: bool = False,
        own_runs: bool = True,
        keys: Mapping[str, str] | None = None,
    ) -> None:
        self.data, self.limits = data, Limits.from_environment()
        self.probe = EnvProbe(imports)
        self.imports = tuple(imports)
        if has_edits := serving or has_database(data):
            # Before anything is started, since it may fail.
            self.database  # noqa: B018
        self.index = Index(
            data.runs if own_runs else None, watch, data.own_cache, serving, as_keys(keys or {})
        )
        self._editing, self._edits = threading.Lock(), -1
        self._annotations: dict[str, dict[str, Any]] = {}
        self.merges: dict[tuple[str, str, str], str] = {}
        self.key_choices: dict[str, dict[str, str]] = {}
        """Those that are kept, by scope."""
        if has_edits:
            self.take_in_edits()
        self.console = Console(self.index)
        self.videos = VideoService(self.index, data.cache / "videos", imports)
        self.storage = StorageService(data, self.index, lambda: self.database)

    @cached_property
    def database(self) -> Engine:
        return open_for(self.data)

    def take_in_edits(self) -> None:
        """Shows the names, tags, notes, keys and merges of code that this server or any other has set."""
        with self._editing:
            with self.database.connect() as connection:
                if (count := edits.count(connection)) == self._edits:
                    return
                known = annotations.load(connection)
                self.key_choices = key_choices.load(connection)
                self.merges = code_merges.load(connection)
            self.index.merge_code(self.merges)
            before = self._annotations
            ids = (each for each in known.keys() | before.keys() if known.get(each) != before.get(each))
            self.index.annotate({run_id: known.get(run_id, {}) for run_id in ids})
            self.index.choices.replace({scope: as_keys(each) for scope, each in self.key_choices.items()})
            self._edits, self._annotations = count, known

    def annotate(self, run_id: str, changes: dict[str, Any]) -> None:
        self.annotate_each({run_id: changes})

    def annotate_each(self, changes: dict[str, dict[str, Any]]) -> None:
        """It reads back these runs' alone, so that tagging many runs does not read all of them each time."""
        with self._editing:
            saved: dict[str, dict[str, Any]] = {}
            with self.database.begin() as connection:
                for run_id, own in changes.items():
                    annotations.save(connection, run_id, own)
                    saved |= annotations.load(connection, run_id)
            self._annotations |= saved
            self.index.annotate(saved)

    def interrupt(self) -> None:
        """Ends the child processes."""
        self.probe.close()
        self.console.close()
        self.videos.close()

    def close(self) -> None:
        self.interrupt()
        self.index.close()
        # Closing the last connection folds SQLite's log into the one file that users back up.
        if "database" in vars(self):
            self.database.dispose()
