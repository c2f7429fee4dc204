"""A data folder, opened."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from sqlalchemy import Engine

from rlboard.app.analytics.console import Console
from rlboard.app.analytics.index import Index
from rlboard.app.db import annotations, key_choices
from rlboard.app.db.engine import open_database
from rlboard.app.readers.protocol import Keys
from rlboard.app.services.probe import EnvProbe
from rlboard.app.services.storage import StorageService
from rlboard.app.services.videos import VideoService
from rlboard.rundir.layout import DataFolder
from rlboard.spec.limits import Limits


class Workspace:
    """Merely reading through one creates nothing on disk, unless it is `serving`."""

    def __init__(
        self,
        data: DataFolder,
        watch: Sequence[Path] = (),
        imports: Sequence[str] = (),
        serving: bool = False,
        own_runs: bool = True,
        keys: tuple[str | None, str | None] = (None, None),
    ) -> None:
        self.data, self.limits = data, Limits.from_environment()
        self.probe = EnvProbe(imports)
        known, chosen = {}, {}
        if serving or data.database.exists():
            with self.database.connect() as connection:
                known, chosen = annotations.load(connection), key_choices.load(connection)
        self.index = Index(data.runs if own_runs else None, watch, data.cache, serving, Keys(*keys))
        self.index.annotate(known)
        self.index.choose_keys({scope: Keys(*choice) for scope, choice in chosen.items()})
        self.console = Console(self.index)
        self.videos = VideoService(self.index, data.cache / "videos", imports)
        self.storage = StorageService(data, self.index, lambda: self.database)

    @cached_property
    def database(self) -> Engine:
        return open_database(self.data.database)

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
