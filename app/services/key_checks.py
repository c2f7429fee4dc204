"""Refusing a choice of keys that could change nothing."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations

from rlboard.app.analytics.index import Index
from rlboard.app.analytics.table_heads import Head
from rlboard.app.readers.formats.layout import find_key
from rlboard.app.readers.protocol import FILE, Keys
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


def check_columns(keys: Mapping[str, str], heads: Sequence[Head], metrics: Collection[str] = ()) -> None:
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


def metrics_from(index: Index, path: str) -> set[str]:
    """The keys of the runs that a table is now read into."""
    return {
        key
        for entry in index.entries().values()
        if path.startswith(entry.path)
        for log in entry.logs.values()
        if os.path.relpath(path, entry.path) in log.files
        for key in log.numbers
    }
