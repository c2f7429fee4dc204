"""The forms on the Folders page in which the columns of a table are chosen."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rlboard.app.index.preview.table_runs import Preview, is_within
from rlboard.app.readers.formats.tables.layout import find_key
from rlboard.app.readers.protocol import FILE, Keys, LogSource
from rlboard.app.services.folders.folders import Folder
from rlboard.app.services.folders.key_checks import check_distinct, metrics_read_from, named_columns
from rlboard.app.services.folders.key_choices import check_keys_on_table, preview_choices
from rlboard.app.services.folders.tables import TableFile, known_tables, open_table, tables_in_scope
from rlboard.app.services.workspace import Workspace, keys_to_fields
from rlboard.errors import InvalidInput, NotFound
from rlboard.naming.names import ROW

_MOST_FORMS = 3
_MOST_TRIED = 20
_MOST_OPTIONS = 1000
_TITLES = {
    "step_key": "Step",
    "return_key": "Return",
    "seed_key": "Seed",
    "config_key": "Configuration",
    "env_key": "Environment",
}
_NON_COLUMNS = {"step_key": {ROW: "the row's number"}, "return_key": {}}


class Draft(NamedTuple):
    """The unsaved choice in the URL. Its `scope` is None until the user changes something."""

    table: str | None
    scope: str | None
    keys: dict[str, str]


class KeyField(NamedTuple):
    """The menus for one key, such as the step or the seed."""

    name: str
    title: str
    options: dict[str, str]
    chosen: list[str]
    """The value of each menu. The configuration has one spare menu, for adding a column."""


class TableForm:
    """The form for one table. It shows the `draft` if that names a scope, and else the saved choice."""

    def __init__(self, workspace: Workspace, table: TableFile, draft: Draft | None = None) -> None:
        saved = workspace.key_choices
        self.path, self.head = table.path, table.head
        self.name = os.path.relpath(table.path, table.root)
        self.scopes = _scopes(table)
        if draft and draft.scope and draft.scope in self.scopes:
            self.scope = draft.scope
            self.keys = {name: key for name, key in draft.keys.items() if key}
        else:
            self.scope = next((scope for scope in self.scopes if scope in saved), table.path)
            self.keys = saved.get(self.scope, {})
        self.saved = saved.get(self.scope)
        self.has_own_choice = table.path in saved
        self.inherited = keys_to_fields(workspace.index.choices.for_path(os.path.dirname(self.scope)))
        # A run's metrics need not be columns of its table.
        self.metrics = metrics_read_from(workspace.index, table.path)
        self.reasons: list[str] = []
        # `_previewed_form` fills in the rest.
        self.preview: Preview | None = None
        self.overridden_by: list[str] = []
        self.tables_in_scope = 1
        self.problem: str | None = None

    @property
    def replaces(self) -> bool:
        """Whether saving this choice for a folder would replace the table's own choice."""
        return self.has_own_choice and self.scope != self.path

    def _options(self, name: str) -> dict[str, str]:
        columns = self.head.numeric if name in ("step_key", "return_key") else self.head.columns
        if name == "return_key":
            columns = [*columns, *sorted(self.metrics - {"train_return"})]
        others = _NON_COLUMNS.get(name, {FILE: "the file's name"})
        unchosen = f"{self.inherited[name]} (inherited)" if self.inherited[name] else "guess"
        return {"": unchosen} | others | {column: column for column in columns[:_MOST_OPTIONS]}

    @property
    def fields(self) -> list[KeyField]:
        fields = []
        for name, title in _TITLES.items():
            options, key = self._options(name), self.keys.get(name, "")
            named = [*Keys(config=key).config_columns, ""] if name == "config_key" else [key]
            chosen = [find_key(options, column) or column for column in named]
            absent = {column: column for column in chosen if column not in options}
            fields.append(KeyField(name, title, options | absent, chosen))
        return fields

    @property
    def marks(self) -> dict[str, str]:
        """Maps each chosen column to the title of its key, for the table's header."""
        named = ((find_key(self.head.columns, key), name) for name, key in named_columns(self.keys))
        return {column: _TITLES[name] for column, name in named if column}


def _scopes(table: TableFile) -> dict[str, str]:
    """Return the paths that a choice can be saved for, with their titles, the nearest first."""
    top = os.path.dirname(table.root)
    folders = [folder for folder in map(str, Path(table.path).parents) if is_within(folder, table.root)]
    titles = {folder: f"all files under {os.path.relpath(folder, top)}" for folder in folders}
    return {table.path: "this file"} | titles


def _nearer_choices(workspace: Workspace, form: TableForm) -> list[str]:
    """Return the saved choices that override this one: for the table's runs, or for folders in between."""
    paths = list(form.scopes)[1 : list(form.scopes).index(form.scope)]
    runs = [
        scope
        for scope, state in workspace.index.folder_states().items()
        if scope in workspace.key_choices
        if any(os.path.join(state.path, source.files[0]) == form.path for source in state.survey.sources)
    ]
    return [*runs, *(path for path in paths if path in workspace.key_choices)]


def _previewed_form(workspace: Workspace, table: TableFile, draft: Draft) -> TableForm:
    """Return the form with a preview of the runs that the draft would give."""
    form = TableForm(workspace, table, draft)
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
    """Yield those of the first few `paths` that are tables with columns to choose from."""
    for path in islice(filter(known.__contains__, paths), _MOST_TRIED):
        with suppress(NotFound):
            if (table := open_table(workspace.index, path, known)).head.columns:
                yield table


def table_forms(workspace: Workspace, folders: list[Folder], draft: Draft) -> list[TableForm]:
    """Return forms for the first few tables that give no returns, and for the table in the URL."""
    reasons: dict[str, list[str]] = {}
    for folder in folders:
        for item in folder.skipped:
            if item.table:
                reasons.setdefault(item.table, []).append(item.reason)
    known = known_tables(workspace.index) if reasons or draft.table else {}
    tables = islice(_with_columns(workspace, reasons, known), _MOST_FORMS)
    forms = {table.path: TableForm(workspace, table) for table in tables}
    if draft.table:
        form = _previewed_form(workspace, open_table(workspace.index, draft.table, known), draft)
        # It keeps its place if it is listed already, and otherwise goes first.
        forms = forms | {form.path: form} if form.path in forms else {form.path: form} | forms
    for form in forms.values():
        form.reasons = list(dict.fromkeys(reasons.get(form.path, ())))
    return list(forms.values())
