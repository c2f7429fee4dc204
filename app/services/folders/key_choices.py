"""The user's choice of keys, such as which column is the step: previewing, keeping and forgetting one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection

from rlboard.app.db import edits, key_choices
from rlboard.app.index.preview.table_runs import Preview, PreviewedRun
from rlboard.app.readers.values import clean_text
from rlboard.app.services.folders.key_checks import (
    check_columns,
    check_distinct,
    check_in_folder,
    metrics_read_from,
)
from rlboard.app.services.folders.tables import (
    TableFile,
    known_tables,
    open_table,
    preview_runs,
    watched_path,
)
from rlboard.app.services.workspace import Workspace, keys_from_fields
from rlboard.errors import NotFound
from rlboard.spec.run import KeyChoice
from rlboard.spec.validation import quote

MOST_PREVIEWED = 100


@dataclass(frozen=True)
class KeptChoice:
    """The keys that a user has chosen for one path or run."""

    scope: str
    """A path, or the id of a run, which stands for all runs in its folder."""
    kind: Literal["path", "run"]
    step_key: str | None = None
    return_key: str | None = None
    seed_key: str | None = None
    config_key: str | None = None
    env_key: str | None = None
    env_name: str | None = None


@dataclass(frozen=True)
class TablePreview:
    """A table's first rows, and the runs that a choice of keys would make of it."""

    path: str
    columns: list[str]
    rows: list[list[str]]
    lines: list[str]
    """The file's first lines, if no rows were found in it."""
    runs: list[PreviewedRun]
    total: int
    partial: bool
    """True if only the file's first megabyte was read, so it may have more runs and points."""
    reason: str | None
    """Why the table would stay unread, if it would."""


def kept_choices(workspace: Workspace) -> list[KeptChoice]:
    return [
        KeptChoice(scope, "path" if os.path.isabs(scope) else "run", **keys)
        for scope, keys in sorted(workspace.key_choices.items())
    ]


def preview_choices(
    workspace: Workspace, table: TableFile, scope: str, changes: Mapping[str, Mapping[str, str]]
) -> Preview:
    """Read the runs in `scope` as if `changes` had replaced the choices that are kept for their scopes."""
    choices = {name: keys_from_fields(keys) for name, keys in {**workspace.key_choices, **changes}.items()}
    return preview_runs(workspace.index, table, scope, choices)


def check_keys_on_table(
    workspace: Workspace, table: TableFile, keys: Mapping[str, str], tried: Preview
) -> None:
    """Refuse keys that are neither the table's columns nor metrics of the runs that are read from it."""
    metrics = metrics_read_from(workspace.index, table.path).union(*(run.keys for run in tried.runs))
    check_columns(keys, [table.head], metrics)


def preview_table(workspace: Workspace, path: str, choice: KeyChoice) -> TablePreview:
    """Show what `choose_for_path` would make of a table. It refuses the same choices, and keeps nothing."""
    table = open_table(workspace.index, path, known_tables(workspace.index))
    keys = workspace.key_choices.get(table.path, {}) | choice.named_keys()
    check_distinct(keys)
    tried = preview_choices(workspace, table, table.path, {table.path: keys})
    check_keys_on_table(workspace, table, choice.named_keys(), tried)
    return TablePreview(
        path=clean_text(table.path),
        columns=table.head.columns,
        rows=table.head.rows,
        lines=table.head.lines,
        runs=tried.runs[:MOST_PREVIEWED],
        total=len(tried.runs),
        partial=tried.partial,
        reason=tried.reason,
    )


def save_choice(connection: Connection, scope: str, choice: KeyChoice) -> None:
    """Store keys for a run's id or a path. A key that is not given stays; an empty one is guessed again."""
    edits.begin(connection)
    keys = key_choices.load(connection).get(scope, {}) | choice.named_keys()
    check_distinct(keys)
    key_choices.save(connection, scope, keys)


def choose_for_path(workspace: Workspace, path: str, choice: KeyChoice) -> str:
    """Check and keep a choice of keys for a table or a folder. Returns the normalised path."""
    path, root = watched_path(workspace.index, path)
    if path != root and not os.path.isdir(path):
        preview_table(workspace, path, choice)
    else:
        kept = workspace.key_choices.get(path, {})
        changed = {field: key for field, key in choice.named_keys().items() if key != kept.get(field)}
        if changed:
            # The files that the keys are meant for may have only just come.
            workspace.index.rescan_folders()
        check_in_folder(workspace.index, path, changed)
    with workspace.database.begin() as connection:
        save_choice(connection, path, choice)
    workspace.load_edits()
    return path


def forget_choice(workspace: Workspace, scope: str) -> None:
    """Remove the choice for a run's id or a path, even if that path is gone or no longer watched."""
    scope = os.path.normpath(scope) if os.path.isabs(scope) else scope
    with workspace.database.begin() as connection:
        edits.begin(connection)
        if scope not in key_choices.load(connection):
            raise NotFound(f"scope: no choice is kept for {quote(scope)}")
        key_choices.save(connection, scope, {})
    workspace.load_edits()
