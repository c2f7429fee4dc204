"""The watched folders as the API shows them: what was found in each, and what was skipped."""

import os
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from rlboard.app.index.index import Index
from rlboard.app.index.ingest.discovery import SkippedPath
from rlboard.app.index.preview.table_runs import is_within
from rlboard.app.index.runs import Run
from rlboard.app.readers.tools.ray import STATE_FILE, listed_trials
from rlboard.app.readers.values import clean_text
from rlboard.app.services.folders.tables import known_tables, watched_path
from rlboard.app.services.workspace import Workspace, keys_to_fields
from rlboard.errors import NotFound
from rlboard.projects import is_in_project

MOST_LISTED = 500


@dataclass(frozen=True)
class SkippedItem:
    """A file, a folder or a part of a run that was not read, with the reason."""

    path: str
    """Relative to the watched folder."""
    reason: str
    run: str | None = None
    """The run's id, if only a part of that run was skipped."""
    table: str | None = None
    """The absolute path of a table that gives no returns until its columns are chosen."""
    routine: bool = False
    """True if nothing suggests that results were missed, as for a hidden folder."""


@dataclass(frozen=True)
class Folder:
    """A folder that is searched for runs: its counts, its chosen keys, and what was skipped in it."""

    path: str
    watched: bool
    """False for the data folder's own runs."""
    runs: int
    sources: dict[str, int]
    project: str | None
    """The project that this very path has been put in."""
    step_key: str | None
    return_key: str | None
    seed_key: str | None
    config_key: str | None
    env_key: str | None
    env_name: str | None
    skipped: list[SkippedItem]
    """The first 500, or all as CSV. Tables come first, and routine notes last."""
    skipped_total: int


def _missing_trials(files: dict[str, tuple[str, ...]], runs: list[Run]) -> list[tuple[str, str]]:
    """List the trials that a Ray experiment names but whose folders are gone, as (path, reason)."""
    found = {(os.path.dirname(run.path), run.details.get("trial_id")) for run in runs if run.source == "ray"}
    missing = []
    for experiment in (path for path, names in files.items() if any(map(STATE_FILE.fullmatch, names))):
        warnings: list[str] = []
        trials = {trial.id: trial for trial in reversed(listed_trials(Path(experiment), warnings))}
        for trial in trials.values():
            if (clean_text(experiment), trial.id) not in found:
                reason = (
                    f"Ray lists the trial {trial.id} as {trial.status}, but it has no folder with results"
                )
                missing.append((os.path.join(experiment, trial.folder), reason))
        missing += [(experiment, warning) for warning in warnings]
    return missing


def _files(index: Index, run: Run) -> list[str]:
    try:
        return list(map(str, index.files(run.id)))
    except NotFound:
        return []


def _run_warnings(index: Index, root: str, runs: list[Run], tables: Container[str]) -> list[SkippedItem]:
    items = []
    for run in filter(lambda run: run.warnings, runs):
        unmapped = [] if run.metric else [path for path in _files(index, run) if path in tables]
        table = clean_text(unmapped[0]) if unmapped else None
        path = os.path.relpath(table or run.path, clean_text(root))
        items += [SkippedItem(path, warning, run.id, table) for warning in run.warnings]
    return items


def _folder(
    workspace: Workspace, root: str, path: str, runs: list[Run], most: int | None, project: str | None = None
) -> Folder:
    """Describe `path`, which is `root` or lies below it. Of its `runs`, only those of `project` count."""
    index = workspace.index
    missing = [SkippedPath(*item) for item in _missing_trials(index.finder.files.get(root, {}), runs)]
    skipped = [
        SkippedItem(
            clean_text(os.path.relpath(item.path, root)),
            clean_text(item.reason),
            table=clean_text(item.path) if item.is_table else None,
            routine=item.is_routine,
        )
        for item in (*index.finder.skipped.get(root, ()), *missing)
        if is_within(item.path, path)
    ]
    runs = [run for run in runs if is_in_project(run.project, project)]
    has_unranked = any(run.warnings and not run.metric for run in runs)
    skipped += _run_warnings(index, root, runs, known_tables(index) if has_unranked else ())
    skipped.sort(key=lambda item: (item.routine, item.table is None))
    return Folder(
        path=clean_text(path),
        watched=root != index.finder.own,
        runs=len(runs),
        sources=dict(Counter(run.source for run in runs)),
        project=workspace.folder_projects.get(path),
        skipped=skipped[:most],
        skipped_total=len(skipped),
        **keys_to_fields(index.choices.for_path(path)),
    )


def watched_folders(
    workspace: Workspace, most: int | None = MOST_LISTED, project: str | None = None
) -> list[Folder]:
    """Describe each watched folder, listing at most `most` of its skipped items."""
    index = workspace.index
    roots = index.roots()
    return [
        _folder(workspace, root, root, [run for run, home in roots if home == root], most, project)
        for root in index.finder.roots
    ]


def folder_at(workspace: Workspace, path: str) -> Folder:
    """Describe any folder or table inside a watched folder."""
    index = workspace.index
    path, root = watched_path(index, path)
    runs = [
        run
        for run in index.runs()
        if is_within(run.path, path) or any(is_within(file, path) for file in _files(index, run))
    ]
    return _folder(workspace, root, path, runs, MOST_LISTED)
