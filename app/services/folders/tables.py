"""Finding and previewing other tools' tables (CSV, JSONL and JSON) in the watched folders, read or not."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from rlboard.app.index.index import Index
from rlboard.app.index.ingest.discovery import FolderFinder
from rlboard.app.index.ingest.folder_state import FolderState
from rlboard.app.index.preview.table_head import TABLE_FORMATS, TableHead, read_head
from rlboard.app.index.preview.table_runs import MOST_TABLES, Preview, PreviewRequest, is_within, preview
from rlboard.app.readers.folders.tables import table_format
from rlboard.app.readers.protocol import Keys, LogSource
from rlboard.errors import NotFound
from rlboard.spec.validation import quote


def root_of(index: Index, path: str) -> str | None:
    """Find the watched folder that holds a path. None if a link leads from there out of all of them."""
    roots = index.finder.roots
    root = next((folder for folder in roots if is_within(path, folder)), None)
    if root is None or "\0" in path:
        return None
    real = os.path.realpath(path)
    return root if any(is_within(real, os.path.realpath(folder)) for folder in roots) else None


def watched_path(index: Index, path: str) -> tuple[str, str]:
    """Return the normalised path, and the watched folder that holds it."""
    normal = os.path.normpath(path)
    if root := root_of(index, normal):
        return normal, root
    raise NotFound(f"path: {quote(path)} is not a watched folder, nor inside one")


def _tables_in(state: FolderState) -> dict[str, LogSource]:
    """Map the paths of a folder's tables to their sources. Files that rlboard wrote do not count."""
    sources = () if state.description.own_format else state.survey.sources
    tables = (source for source in sources if source.format in TABLE_FORMATS)
    return {os.path.join(state.path, source.files[0]): source for source in tables}


def _unread_tables(finder: FolderFinder) -> dict[str, LogSource]:
    tables = {}
    for skipped in chain(*finder.skipped.values()):
        name = os.path.basename(skipped.path)
        if skipped.is_table and (kind := table_format(name)):
            tables[skipped.path] = LogSource(kind, (name,))
    return tables


def known_tables(index: Index) -> dict[str, LogSource]:
    """Map the path of each table whose columns the user may choose to its source."""
    tables = _unread_tables(index.finder)
    for state in index.folder_states().values():
        tables |= _tables_in(state)
    return tables


def _tables_towards(index: Index, path: str, root: str) -> dict[str, LogSource]:
    """Search the folders on the way to `path` for tables, since the index may not have reached them yet."""
    finder = FolderFinder(None, [Path(root)], index.choices)
    tables: dict[str, LogSource] = {}
    for found in finder.search(only=set(map(str, Path(path).parents))):
        state = found.blank_state()
        state.describe()
        tables |= _tables_in(state)
    return tables | _unread_tables(finder)


@dataclass(frozen=True)
class TableFile:
    """A table, with the watched folder that holds it and its first rows."""

    path: str
    root: str
    head: TableHead


def open_table(index: Index, path: str, known: Mapping[str, LogSource]) -> TableFile:
    """Read a table's first rows. Other kinds of file are refused, so that their text is never shown."""
    path, root = watched_path(index, path)
    source = known.get(path) or _tables_towards(index, path, root).get(path)
    if source is None:
        raise NotFound(f"path: {quote(path)} is not a table of another tool's, in CSV, JSONL or JSON")
    return TableFile(path, root, read_head(path, source))


def tables_of_run(index: Index, run_id: str) -> dict[str, LogSource]:
    """Map the paths of the run's files that are tables to their sources."""
    state = index.folder_states().get(index.scope_of(run_id))
    files = set(map(str, index.files(run_id)))
    return {path: source for path, source in _tables_in(state).items() if path in files} if state else {}


def tables_in_scope(index: Index, table: TableFile, scope: str) -> list[str]:
    """List the tables under `scope`: first this one, and then the ones that are named most like it."""
    name, suffix = os.path.basename(table.path), os.path.splitext(table.path)[1]
    others = [path for path in known_tables(index) if is_within(path, scope) and path != table.path]
    others.sort(key=lambda path: (os.path.basename(path) != name, not path.endswith(suffix), path))
    return [table.path, *others]


def preview_runs(index: Index, table: TableFile, scope: str, choices: Mapping[str, Keys]) -> Preview:
    """Read the runs of a table, or of some of a folder's tables, as if only `choices` were kept."""
    tables = [path for path in tables_in_scope(index, table, scope)[:MOST_TABLES] if root_of(index, path)]
    states = index.folder_states()
    by_path = tuple((path, keys) for path, keys in choices.items() if os.path.isabs(path))
    by_folder = tuple((states[run].path, keys) for run, keys in choices.items() if run in states)
    return preview(
        PreviewRequest(table.root, scope, tuple(tables), by_path, by_folder, index.choices.default)
    )
