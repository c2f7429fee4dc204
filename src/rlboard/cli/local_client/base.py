"""The open data folder that all of `LocalClient`'s methods work on."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from rlboard.app.analytics.filters.selection import select_runs
from rlboard.app.analytics.projects import unknown_project_hint
from rlboard.app.services.workspace import Workspace
from rlboard.polling import Record
from rlboard.projects import tidy_project
from rlboard.queries import RunQuery, Scoring, parse_keywords
from rlboard.rundir.layout import DataFolder
from rlboard.scripts.declarations import read_scripts
from rlboard.spec.env_trust import OWNER

if TYPE_CHECKING:
    from rlboard.app.index.runs import Run
    from rlboard.app.services.runs.runs import RunService


def to_record(result: object) -> Record:
    return dict(msgspec.to_builtins(result))


def to_records(results: Iterable[object]) -> list[Record]:
    return list(map(to_record, results))


def query_and_scoring(options: Mapping[str, Any]) -> tuple[RunQuery, Scoring]:
    """Split a method's keywords into filters and scoring, as a route does with its query string."""
    query, scoring, _ = parse_keywords(options)
    return query, scoring


class LocalBase:
    """A workspace, which is scanned when first needed, and the selection of its runs."""

    def __init__(
        self,
        data: DataFolder,
        imports: Sequence[str] = (),
        dirs: Sequence[Path] = (),
        scripts: Path | None = None,
    ) -> None:
        self._workspace = Workspace(data, dirs, imports, trust=OWNER, scripts=read_scripts(scripts))
        self._queued = f"Queued in {data.path}, for `rlboard serve` or `rlboard worker` to train."

    def close(self) -> None:
        self._workspace.close()

    @cached_property
    def _scanned(self) -> Workspace:
        """The workspace after all its runs have been read. A command to a single run does without that."""
        self._workspace.index.scan()
        return self._workspace

    @cached_property
    def _runs(self) -> "RunService":
        from rlboard.app.services.runs.runs import RunService

        return RunService(self._workspace)

    def _project(self, given: str | None) -> str | None:
        """The name of the project to look in. It warns, as a server does, if no run is in that one."""
        project = tidy_project(given or "") or None
        if project and (hint := unknown_project_hint(project, self._scanned.index.project_names)):
            warnings.warn(f"project: {hint}", stacklevel=3)
        return project

    def _selected(self, filters: Mapping[str, Any]) -> list["Run"]:
        query = RunQuery.of(filters)
        return select_runs(self._scanned.index.snapshot(self._project(query.project)), query)
