"""The watched folders: what was found in each, and what was skipped."""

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
from rlboard.app.services.tables import known_tables, watched_path
from rlboard.app.services.workspace import Workspace, keys_to_fields
from rlboard.errors import NotFound

MOST_LISTED = 500


@dataclass(frozen=True)
class SkippedItem:
    path: str
    """Below the watched folder."""
    reason: str
    run: str | None = None
    """The run, if it is only a part of one that was skipped."""
    table: str | None = None
    """The whole path of a table that gives no returns until its columns are chosen."""
    routine: bool = False
    """Nothing suggests that results were missed, as for a hidden folder."""


@dataclass(frozen=True)
class Folder:
    path: str
    watched: bool
    """False for the data folder's own runs."""
    runs: int
    sources: dict[str, int]
    step_key: str | None
    return_key: str | None
    seed_key: str | None
    config_key: str | None
    env_key: str | None
    env_name: str | None
    skipped: list[SkippedItem]
    """Tables first, and routine notes last."""
    skipped_total: int


def _missing_trials(files: dict[str, tuple[str, ...]], runs: list[Run]) -> list[tuple[str, str]]:
    """Those that a Ray experiment lists, but whose folders are gone."""
    found = {(os.path.dirname(run.path), run.details.get("trial_id")) for run in runs if run.source == "ray"}
    missing = []
    for experiment in (path for path, names in files.items() if any(map(STATE_FILE.fullmatch, names))):
        warnings: list[str] = []
        for trial in {
            trial.id: trial for trial in reversed(listed_trials(Path(experiment), warnings))
        }.values():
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


def _of_runs(index: Index, root: str, runs: list[Run], tables: Container[str]) -> list[SkippedItem]:
    omissions = []
    for run in (each for each in runs if each.warnings):
        unmapped = [] if run.metric else [path for path in _files(index, run) if path in tables]
        table = clean_text(unmapped[0]) if unmapped else None
        path = os.path.relpath(table or run.path, clean_text(root))
        omissions += [SkippedItem(path, warning, run.id, table) for warning in run.warnings]
    return omissions


def _folder(index: Index, root: str, path: str, runs: list[Run], most: int | None) -> Folder:
    """`runs` are those under `path`, which is the root or lies below it."""
    missing = [SkippedPath(*each) for each in _missing_trials(index.finder.files.get(root, {}), runs)]
    skipped = [
        SkippedItem(
            clean_text(os.path.relpath(each.path, root)),
            clean_text(each.reason),
            table=clean_text(each.path) if each.is_table else None,
            routine=each.is_routine,
        )
        for each in (*index.finder.skipped.get(root, ()), *missing)
        if is_within(each.path, path)
    ]
    has_unranked = any(run.warnings and not run.metric for run in runs)
    skipped += _of_runs(index, root, runs, known_tables(index) if has_unranked else ())
    skipped.sort(key=lambda each: (each.routine, each.table is None))
    return Folder(
        path=clean_text(path),
        watched=root != index.finder.own,
        runs=len(runs),
        sources=dict(Counter(run.source for run in runs)),
        skipped=skipped[:most],
        skipped_total=len(skipped),
        **keys_to_fields(index.choices.for_path(path)),
    )


def watched_folders(workspace: Workspace, most: int | None = MOST_LISTED) -> list[Folder]:
    """Each lists the `most` that were skipped."""
    index = workspace.index
    roots = index.roots()
    return [
        _folder(index, root, root, [run for run, home in roots if home == root], most)
        for root in index.finder.roots
    ]


def folder_at(workspace: Workspace, path: str) -> Folder:
    """The same for any folder or table in a watched one."""
    index = workspace.index
    path, root = watched_path(index, path)
    runs = [
        run
        for run in index.runs()
        if is_within(run.path, path) or any(is_within(each, path) for each in _files(index, run))
    ]
    return _folder(index, root, path, runs, MOST_LISTED)
