"""The watched folders: what was found in each, what was skipped, and the keys that the user names."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rlboard.app.analytics.runs import Run
from rlboard.app.db import edits, key_choices
from rlboard.app.readers.plain import clean_text
from rlboard.app.readers.tools.ray import STATE_FILE, listed_trials
from rlboard.app.services.workspace import Workspace
from rlboard.errors import NotFound
from rlboard.spec.run import KeyChoice
from rlboard.spec.validation import quote

MOST_LISTED = 500


@dataclass(frozen=True)
class Omission:
    path: str
    """Below the watched folder."""
    reason: str
    run: str | None = None
    """The run, if it is only a part of one that was skipped."""


@dataclass(frozen=True)
class Folder:
    path: str
    watched: bool
    """False for the data folder's own runs."""
    runs: int
    sources: dict[str, int]
    step_key: str | None
    return_key: str | None
    skipped: list[Omission]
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


def watched_folders(workspace: Workspace) -> list[Folder]:
    index, folders = workspace.index, []
    roots = index.roots()
    for root in index.finder.roots:
        runs = [run for run, home in roots if home == root]
        whole = [
            *((each.path, each.reason) for each in index.finder.skipped.get(root, ())),
            *_missing_trials(index.finder.files.get(root, {}), runs),
        ]
        skipped = [
            Omission(clean_text(os.path.relpath(path, root)), clean_text(reason)) for path, reason in whole
        ]
        for run in runs:
            path = os.path.relpath(run.path, clean_text(root))
            skipped += [Omission(path, warning, run.id) for warning in run.warnings]
        sources, watched = dict(Counter(run.source for run in runs)), root != index.finder.own
        chosen = index.choices.for_path(root)
        keys = chosen.step, chosen.returns
        folders.append(
            Folder(clean_text(root), watched, len(runs), sources, *keys, skipped[:MOST_LISTED], len(skipped))
        )
    return folders


def choose_keys(workspace: Workspace, scope: str, choice: KeyChoice) -> None:
    """For a run's id or a root. A key that is not given stays, and an empty one is guessed again."""
    with workspace.database.begin() as connection:
        edits.begin(connection)
        before, given = (
            key_choices.load(connection).get(scope, (None, None)),
            (choice.step_key, choice.return_key),
        )
        keys = (old if new is None else new.strip() or None for old, new in zip(before, given, strict=True))
        key_choices.save(connection, scope, *keys)
    workspace.take_in_edits()


def choose_folder_keys(workspace: Workspace, path: str, choice: KeyChoice) -> Folder:
    if path not in workspace.index.finder.roots:
        raise NotFound(f"path: {quote(path)} is not a watched folder")
    choose_keys(workspace, path, choice)
    workspace.index.take_in(*workspace.index.search())
    return next(folder for folder in watched_folders(workspace) if folder.path == path)
