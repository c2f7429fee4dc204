"""Reading folders into an index, with the edits in their databases, and without writing to them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy.exc import DatabaseError

from rlboard.app.db import annotations, code_merges, folder_projects, key_choices
from rlboard.app.db.engine import describe_trouble
from rlboard.app.db.location import open_for_reading
from rlboard.app.index.index import Index
from rlboard.app.services.folders.key_checks import check_default_keys
from rlboard.app.services.workspace import keys_from_fields
from rlboard.errors import InvalidInput, NotFound, RlboardError
from rlboard.rundir.layout import CONFIG, DEFAULT_DATA, METRICS, DataFolder


def _existing_folder(given: object) -> Path:
    if not isinstance(given, str | os.PathLike) or given == "":
        raise InvalidInput("folders", f"each should be a path, got {given!r}; for a list, write *folders")
    path = Path(given).expanduser().resolve()
    if not path.exists():
        raise NotFound(f"there is no folder {path}")
    if not path.is_dir():
        raise InvalidInput("folders", f"{path} is a file; give the folder that holds it")
    return path


def _has_database(data: DataFolder) -> bool:
    return os.path.exists(data.database) or os.path.exists(data.database_pointer)


def _is_data_folder(data: DataFolder) -> bool:
    """Whether rlboard keeps runs here. A folder `runs` alone does not tell, as TensorBoard's is called so."""
    return _has_database(data) or any(
        os.path.exists(config.with_name(METRICS)) for config in data.runs.glob(f"*/{CONFIG}")
    )


def _data_folder_of(path: Path, known: dict[Path, bool]) -> DataFolder | None:
    """The data folder that `path` is, or in whose `runs` it lies. `known` keeps the answers so far."""
    above = (folder.parent for folder in (path, *path.parents) if folder == DataFolder(folder.parent).runs)
    for candidate in (path, *above):
        if candidate not in known:
            known[candidate] = _is_data_folder(DataFolder(candidate))
        if known[candidate]:
            return DataFolder(candidate)
    return None


def _roots(path: Path, data: DataFolder | None) -> list[Path]:
    """The folders to search for one that was given."""
    if data is None or data.path != path:
        return [path]
    # With no database, it may be a project's folder that has other tools' logs beside `runs`.
    has_others = not _has_database(data) and not set(os.listdir(path)) <= DataFolder.entry_names()
    return [root for root in (data.runs, path) if root.exists() and (root != path or has_others)]


def _load_edits(index: Index, data_folders: Sequence[DataFolder]) -> list[str]:
    """Give the index the edits in these folders' databases. Returns a warning for each that is unreadable."""
    edited, chosen, merges, projects, problems = {}, {}, {}, {}, []
    # In reverse, so that the first folder has the last word.
    for data in filter(_has_database, reversed(data_folders)):
        try:
            with open_for_reading(data) as connection:
                edited.update(annotations.load(connection))
                chosen.update(key_choices.load(connection))
                merges.update(code_merges.load(connection))
                projects.update(folder_projects.load(connection))
        except (RlboardError, DatabaseError, OSError) as error:
            cause = describe_trouble(error) if isinstance(error, DatabaseError) else error
            problems.append(f"Edited names, tags and projects may be missing for {data.path}: {cause}")
    index.merge_code(merges)
    index.place_folders(projects)
    index.annotate(edited)
    index.choices.replace({scope: keys_from_fields(keys) for scope, keys in chosen.items()})
    return problems


@contextmanager
def scanned_index(
    folders: Sequence[str | os.PathLike[str]], keys: Mapping[str, str]
) -> Iterator[tuple[Index, list[str]]]:
    """Yield an index that has read these folders, and warnings about their databases."""
    paths = list(map(_existing_folder, folders or [os.environ.get("RLBOARD_DATA") or DEFAULT_DATA]))
    known: dict[Path, bool] = {}
    homes = {path: _data_folder_of(path, known) for path in paths}
    data_folders = list(dict.fromkeys(filter(None, homes.values())))
    roots = [root for path, data in homes.items() for root in _roots(path, data)]
    # A server's cache saves parsing the files again. It is only read.
    cache = next((data.own_cache for data in data_folders if data.runs in roots), None)
    with closing(Index(None, roots, cache, keys=keys_from_fields(keys))) as index:
        index.finder.runs_folders.update(str(data.runs) for data in data_folders)
        problems = _load_edits(index, data_folders)
        index.scan()
        check_default_keys(index, keys)
        yield index, problems
