"""A data folder, opened."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from sqlalchemy import Engine

from rlboard.app.analytics.console import Console
from rlboard.app.analytics.index import Index
from rlboard.app.db import annotations
from rlboard.app.db.engine import open_database
from rlboard.app.services.probe import EnvProbe
from rlboard.rundir.layout import DataFolder


class Workspace:
    """Merely reading through one creates nothing on disk, unless it is `serving`."""

    def __init__(
        self,
        data: DataFolder,
        watch: Sequence[Path] = (),
        imports: Sequence[str] = (),
        serving: bool = False,
        own_runs: bool = True,
    ) -> None:
        self.data = data
        self.probe = EnvProbe(imports)
        known = {}
        if serving or data.database.exists():
            with self.database.connect() as connection:
                known = annotations.load(connection)
        self.index = Index(data.runs if own_runs else None, watch, data.cache, own_cache=serving)
        self.index.annotate(known)
        self.console = Console(self.index)

    @cached_property
    def database(self) -> Engine:
        return open_database(self.data.database)

    def interrupt(self) -> None:
        """Ends the child processes."""
        self.probe.close()
        self.console.close()

    def close(self) -> None:
        self.interrupt()
        self.index.close()
