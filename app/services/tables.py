"""The tables under the watched folders, whether they were read or not."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rlboard.app.index.index import Index
from rlboard.app.index.ingest.discovery import FolderFinder
from rlboard.app.index.preview.table_head import TABLE_FORMATS, TableHead, read_head
from rlboard.app.index.preview.table_runs import MOST_TABLES, Preview, PreviewRequest, is_within, preview
from rlboard.app.readers.folders.tables import table_format
from rlboard.app.readers.protocol import Keys, LogSource, Survey
from rlboard.errors import NotFound
from rlboard.spec.validation import quote


def root_of(index: Index, path: str) -> str | None:
    """The watched folder that holds a path, unless a link leads from there to outside all of them."""
    roots = index.finder.roots
    root = next((each for each in roots if is_within(path, each)), None)
    if root is None or "\0" in path:
        return None
    real = os.path.realpath(path)
    return root if any(is_within(real, os.path.realpath(each)) for each in roots) else None


def watched_path(index: Index, path: str) -> tuple[str, str]:
    """The path in its normal form, and the watched folder that holds it."""
    normal = os.path.normpath(path)
    if root := root_of(index, normal):
        return normal, root
    raise NotFound(f"path: {quote(path)} is not a watched folder, nor inside one")


def _tables_in(folder: str, survey: Survey) -> dict[str, LogSource]:
    return {
        os.path.join(folder, each.files[0]): each for each in survey.sources if each.format in TABLE_FORMATS
    }


def _unread_tables(finder: FolderFinder) -> dict[str, LogSource]:
    return {
        each.path: LogSource(kind, (name,))
        for skipped in list(finder.skipped.values())
        for each in skipped
        if each.is_table and (kind := table_format(name := os.path.basename(each.path)))
    }


def known_tables(index: Index) -> dict[str, LogSource]:
    """By path, those whose columns the user may choose."""
    tables = _unread_tables(index.finder)
    for state in index.folder_states().values():
        if not state.description.own_format:
            tables |= _tables_in(state.path, state.survey)
    return tables


def _tables_towards(index: Index, path: str, root: str) -> dict[str, LogSource]:
    """Those on the way to a path, which the index may not have come to yet."""
    finder = FolderFinder(None, [Path(root)], index.choices)
    tables: dict[str, LogSource] = {}
    for found in finder.search(only=set(map(str, Path(path).parents))):
        state = found.blank_state()
        state.describe()
        if not state.description.own_format:
            tables |= _tables_in(found.path, found.survey)
    return tables | _unread_tables(finder)


@dataclass(frozen=True)
class TableFile:
    path: str
    root: str
    head: TableHead


def open_table(index: Index, path: str, known: Mapping[str, LogSource]) -> TableFile:
    """The text of no other kind of file is ever shown."""
    path, root = watched_path(index, path)
    source = known.get(path) or _tables_towards(index, path, root).get(path)
    if source is None:
        raise NotFound(f"path: {quote(path)} is not a table of another tool's, in CSV, JSONL or JSON")
    return TableFile(path, root, read_head(path, source))


def tables_of_run(index: Index, run_id: str) -> dict[str, LogSource]:
    """Those of its files that are tables."""
    state, files = index.folder_states().get(index.scope_of(run_id)), set(map(str, index.files(run_id)))
    if state is None or state.description.own_format:
        return {}
    return {path: each for path, each in _tables_in(state.path, state.survey).items() if path in files}


def tables_in_scope(index: Index, table: TableFile, scope: str) -> list[str]:
    """This table, and then those that are named most like it."""
    name, suffix = os.path.basename(table.path), os.path.splitext(table.path)[1]
    others = [path for path in known_tables(index) if is_within(path, scope) and path != table.path]
    others.sort(key=lambda path: (os.path.basename(path) != name, not path.endswith(suffix), path))
    return [table.path, *others]


def preview_runs(index: Index, table: TableFile, scope: str, choices: Mapping[str, Keys]) -> Preview:
    """The runs of a table, or of some of a folder's tables, if those were all the choices that are kept."""
    tables = [each for each in tables_in_scope(index, table, scope)[:MOST_TABLES] if root_of(index, each)]
    states = index.folder_states()
    by_path = tuple((path, keys) for path, keys in choices.items() if os.path.isabs(path))
    by_folder = tuple((states[run].path, keys) for run, keys in choices.items() if run in states)
    return preview(
        PreviewRequest(table.root, scope, tuple(tables), by_path, by_folder, index.choices.default)
    )
