"""Refusing a choice of keys that could change nothing."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import combinations

from rlboard.app.index.index import Index
from rlboard.app.index.preview.table_head import TableHead, read_head
from rlboard.app.index.preview.table_runs import is_within
from rlboard.app.readers.formats.tables.layout import find_key
from rlboard.app.readers.protocol import FILE, Keys
from rlboard.app.services.tables import known_tables
from rlboard.errors import InvalidInput
from rlboard.naming.names import ROW, simple
from rlboard.spec.validation import quote

_MOST_NAMED = 30
_NOT_COLUMNS = {"step_key": ROW, "seed_key": FILE, "config_key": FILE, "env_key": FILE}


def named_columns(keys: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each field with the column that it names. That of the configuration may name several."""
    for field, key in keys.items():
        names = Keys(config=key).config_columns if field == "config_key" else [key]
        if field != "env_name":
            yield from ((field, name) for name in names if name and name != _NOT_COLUMNS.get(field))


def listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join([name[:100] for name in names][:_MOST_NAMED]) + more


def check_distinct(keys: Mapping[str, str]) -> None:
    for (first, name), (second, other) in combinations(named_columns(keys), 2):
        if first != second and simple(name) == simple(other):
            raise InvalidInput(second, f"{quote(other)} is already the {first.removesuffix('_key')}")


def check_columns(keys: Mapping[str, str], heads: Sequence[TableHead], metrics: Collection[str] = ()) -> None:
    """`metrics` are the keys of the tables' runs, which later rows, or a column of names, may add to."""
    columns = list(dict.fromkeys(name for head in heads for name in head.columns))
    numeric = list(dict.fromkeys(name for head in heads for name in head.numeric))
    for field, name in named_columns(keys):
        is_number = field in ("step_key", "return_key")
        if find_key([*numeric, *metrics] if is_number else columns, name):
            continue
        if not columns:
            raise InvalidInput(
                field, f"there is no column {quote(name)}, since no rows of numbers were found"
            )
        if find_key(columns, name):
            raise InvalidInput(field, f"{quote(name)} holds no numbers; those that do are {listed(numeric)}")
        raise InvalidInput(field, f"there is no column {quote(name)}; the columns are {listed(columns)}")


def check_in_folder(index: Index, folder: str, keys: Mapping[str, str]) -> None:
    """A folder that holds no run or table yet takes any keys."""
    names: dict[str, None] = {}
    for run in index.runs():
        if run.can.choose_return and is_within(run.path, folder):
            step = (run.step_key or "").removeprefix("cumulative ")
            names |= dict.fromkeys(filter(None, [step, *run.aliases.values(), *run.keys]))
    missing = [(field, name) for field, name in named_columns(keys) if not find_key(names, name)]
    for path, source in known_tables(index).items():
        if missing and is_within(path, folder):
            columns = read_head(path, source).columns
            names |= dict.fromkeys(columns)
            missing = [(field, name) for field, name in missing if not find_key(columns, name)]
    if names and missing:
        first, *more = (
            (
                field,
                f"no run here has the key {quote(name)}; the keys are {listed(_nearest_first(name, names))}",
            )
            for field, name in missing
        )
        raise InvalidInput(*first, more)


def _nearest_first(wanted: str, names: Collection[str]) -> list[str]:
    return list(dict.fromkeys([*get_close_matches(wanted, names), *names]))


def metrics_read_from(index: Index, path: str) -> set[str]:
    """The keys of the runs that a table is now read into."""
    return {
        key
        for state in index.folder_states().values()
        if path.startswith(state.path)
        for log in state.runs.values()
        if os.path.relpath(path, state.path) in log.files
        for key in log.series_ids
    }
