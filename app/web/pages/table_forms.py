"""The forms on the Folders page in which the columns of a table are chosen."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rlboard.app.index.preview.table_head import TableHead
from rlboard.app.index.preview.table_runs import Preview, is_within
from rlboard.app.readers.formats.tables.layout import find_key
from rlboard.app.readers.protocol import FILE, Keys, LogSource
from rlboard.app.services.folders import Folder
from rlboard.app.services.key_checks import check_distinct, metrics_read_from, named_columns
from rlboard.app.services.key_choices import check_keys_on_table, preview_choices
from rlboard.app.services.tables import TableFile, known_tables, open_table, tables_in_scope
from rlboard.app.services.workspace import Workspace, keys_to_fields
from rlboard.errors import InvalidInput, NotFound
from rlboard.naming.names import ROW

_MOST_FORMS, _MOST_TRIED = 3, 20
_MOST_OPTIONS = 1000
_TITLES = {
    "step_key": "Step",
    "return_key": "Return",
    "seed_key": "Seed",
    "config_key": "Configuration",
    "env_key": "Environment",
}


class Draft(NamedTuple):
    """What the address says. With no scope nothing has been changed yet, and the form shows what is kept."""

    table: str | None
    scope: str | None
    keys: dict[str, str]


class Role(NamedTuple):
    name: str
    title: str
    options: dict[str, str]
    chosen: list[str]
    """One for each select. The configuration has a spare one, to add a column with."""


@dataclass
class TableForm:
    path: str
    name: str
    head: TableHead
    scope: str
    scopes: dict[str, str]
    keys: dict[str, str]
    inherited: Mapping[str, str | None]
    reasons: list[str] = field(default_factory=list)
    metrics: set[str] = field(default_factory=set)
    """Keys of its runs, which need not be columns."""
    kept: dict[str, str] | None = None
    """For `scope`."""
    has_own_choice: bool = False
    overridden_by: list[str] = field(default_factory=list)
    preview: Preview | None = None
    tables_in_scope: int = 1
    problem: str | None = None

    @property
    def replaces(self) -> bool:
        """Whether the table's own choice is to give way to this one for a folder."""
        return self.has_own_choice and self.scope != self.path

    def _options(self, name: str) -> dict[str, str]:
        columns = self.head.numeric if name in ("step_key", "return_key") else self.head.columns
        if name == "return_key":
            columns = [*columns, *sorted(self.metrics - {"train_return"})]
        others = {"step_key": {ROW: "the row's number"}, "return_key": {}}.get(
            name, {FILE: "the file's name"}
        )
        unchosen = f"{self.inherited[name]} (inherited)" if self.inherited[name] else "guess"
        return {"": unchosen} | others | {column: column for column in columns[:_MOST_OPTIONS]}

    @property
    def roles(self) -> list[Role]:
        roles = []
        for name, title in _TITLES.items():
            options, key = self._options(name), self.keys.get(name, "")
            named = [*Keys(config=key).config_columns, ""] if name == "config_key" else [key]
            chosen = [find_key(options, each) or each for each in named]
            absent = {each: each for each in chosen if each not in options}
            roles.append(Role(name, title, options | absent, chosen))
        return roles

    @property
    def marks(self) -> dict[str, str]:
        """The title of each column's role."""
        named = ((find_key(self.head.columns, key), name) for name, key in named_columns(self.keys))
        return {column: _TITLES[name] for column, name in named if column}


def _scopes(table: TableFile) -> dict[str, str]:
    """The nearest first."""
    top = os.path.dirname(table.root)
    folders = [each for each in map(str, Path(table.path).parents) if is_within(each, table.root)]
    return {table.path: "this file"} | {
        each: f"all files under {os.path.relpath(each, top)}" for each in folders
    }


def _form(workspace: Workspace, table: TableFile, draft: Draft | None = None) -> TableForm:
    scopes, kept = _scopes(table), workspace.key_choices
    if draft and draft.scope and draft.scope in scopes:
        scope, keys = draft.scope, {name: key for name, key in draft.keys.items() if key}
    else:
        scope = next((each for each in scopes if each in kept), table.path)
        keys = kept.get(scope, {})
    inherited = keys_to_fields(workspace.index.choices.for_path(os.path.dirname(scope)))
    form = TableForm(
        table.path, os.path.relpath(table.path, table.root), table.head, scope, scopes, keys, inherited
    )
    form.kept, form.metrics = kept.get(scope), metrics_read_from(workspace.index, table.path)
    form.has_own_choice = table.path in kept
    return form


def _nearer_choices(workspace: Workspace, form: TableForm) -> list[str]:
    """Those that are kept for the table's runs, or for folders between it and the scope."""
    paths = list(form.scopes)[1 : list(form.scopes).index(form.scope)]
    runs = [
        scope
        for scope, state in workspace.index.folder_states().items()
        if scope in workspace.key_choices
        if any(os.path.join(state.path, each.files[0]) == form.path for each in state.survey.sources)
    ]
    return [*runs, *(each for each in paths if each in workspace.key_choices)]


def _previewed_form(workspace: Workspace, table: TableFile, draft: Draft) -> TableForm:
    form = _form(workspace, table, draft)
    form.preview = preview_choices(workspace, table, form.scope, {table.path: {}, form.scope: form.keys})
    form.metrics.update(*(run.keys for run in form.preview.runs))
    form.tables_in_scope = len(tables_in_scope(workspace.index, table, form.scope))
    form.overridden_by = _nearer_choices(workspace, form)
    try:
        check_distinct(form.keys)
        if form.scope == table.path:
            check_keys_on_table(workspace, table, form.keys, form.preview)
    except InvalidInput as error:
        name, cause = error.problems[0]
        form.problem = f"{_TITLES[name]}: {cause}."
    return form


def _with_columns(
    workspace: Workspace, paths: Iterable[str], known: Mapping[str, LogSource]
) -> Iterator[TableFile]:
    for path in islice(filter(known.__contains__, paths), _MOST_TRIED):
        with suppress(NotFound):
            if (table := open_table(workspace.index, path, known)).head.columns:
                yield table


def table_forms(workspace: Workspace, folders: list[Folder], draft: Draft) -> list[TableForm]:
    """For the first few tables that give no returns, and with a preview for the one in the address."""
    reasons: dict[str, list[str]] = {}
    for each in (each for folder in folders for each in folder.skipped):
        if each.table:
            reasons.setdefault(each.table, []).append(each.reason)
    known = known_tables(workspace.index) if reasons or draft.table else {}
    tables = islice(_with_columns(workspace, reasons, known), _MOST_FORMS)
    forms = {table.path: _form(workspace, table) for table in tables}
    if draft.table:
        form = _previewed_form(workspace, open_table(workspace.index, draft.table, known), draft)
        forms = forms | {form.path: form} if form.path in forms else {form.path: form} | forms
    for form in forms.values():
        form.reasons = list(dict.fromkeys(reasons.get(form.path, ())))
    return list(forms.values())
