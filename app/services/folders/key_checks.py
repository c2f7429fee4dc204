"""Refusing keys that could have no effect, such as a `step_key` that names no column.

Keys can be chosen for a table (`check_columns`), a folder (`check_in_folder`), a run (`check_run_keys`),
or all the runs that a command reads (`check_default_keys`).
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import chain, combinations, islice

from rlboard.app.index.index import Index
from rlboard.app.index.preview.table_head import TableHead, read_head
from rlboard.app.index.preview.table_runs import is_within
from rlboard.app.index.runs import Run
from rlboard.app.readers.formats.tables.layout import find_key
from rlboard.app.readers.protocol import FILE, Keys
from rlboard.app.services.folders.tables import known_tables, tables_of_run
from rlboard.errors import InvalidInput
from rlboard.naming.names import ROW, simple
from rlboard.spec.validation import quote, unknown

_MOST_NAMED = 30
_MOST_TABLES_NAMED = 50
_METRIC_KEYS = {"step_key", "return_key"}
_NOT_COLUMNS = {"step_key": ROW, "seed_key": FILE, "config_key": FILE, "env_key": FILE}


def named_columns(keys: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Pair each field, such as `step_key`, with the column that it names. `config_key` may name several."""
    for field, key in keys.items():
        names = Keys(config=key).config_columns if field == "config_key" else [key]
        if field != "env_name":
            yield from ((field, name) for name in names if name and name != _NOT_COLUMNS.get(field))


def _listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join([name[:100] for name in names][:_MOST_NAMED]) + more


def check_distinct(keys: Mapping[str, str]) -> None:
    """Refuse one column in two roles, such as both the step and the return."""
    for (first, name), (second, other) in combinations(named_columns(keys), 2):
        if first != second and simple(name) == simple(other):
            raise InvalidInput(second, f"{quote(other)} is already the {first.removesuffix('_key')}")


def check_columns(keys: Mapping[str, str], heads: Sequence[TableHead], metrics: Collection[str] = ()) -> None:
    """Refuse keys that are not columns of these tables, and a step or return that holds no numbers.

    `metrics` are the keys of the tables' runs, to which later rows or a column of names may have added.
    """
    columns = list(dict.fromkeys(name for head in heads for name in head.columns))
    numeric = list(dict.fromkeys(name for head in heads for name in head.numeric))
    for field, name in named_columns(keys):
        is_number = field in _METRIC_KEYS
        if find_key([*numeric, *metrics] if is_number else columns, name):
            continue
        if not columns:
            raise InvalidInput(
                field, f"there is no column {quote(name)}, since no rows of numbers were found"
            )
        if find_key(columns, name):
            raise InvalidInput(field, f"{quote(name)} holds no numbers; those that do are {_listed(numeric)}")
        raise InvalidInput(field, f"there is no column {quote(name)}; the columns are {_listed(columns)}")


def check_in_folder(index: Index, folder: str, keys: Mapping[str, str]) -> None:
    """Refuse keys that no run or table under `folder` has. A folder with neither takes any keys."""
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
        problems = [(field, _not_in_folder(name, names)) for field, name in missing]
        raise InvalidInput(*problems[0], problems[1:])


def _not_in_folder(wanted: str, names: Collection[str]) -> str:
    nearest_first = dict.fromkeys([*get_close_matches(wanted, names), *names])
    return f"no run here has the key {quote(wanted)}; the keys are {_listed(nearest_first)}"


def metrics_read_from(index: Index, path: str) -> set[str]:
    """Collect the metric keys of the runs that the table at `path` is now read into."""
    return {
        key
        for state in index.folder_states().values()
        if path.startswith(state.path)
        for log in state.runs.values()
        if os.path.relpath(path, state.path) in log.files
        for key in log.series_ids
    }


def check_run_keys(index: Index, run: Run, choice: Mapping[str, str]) -> None:
    """Refuse keys that this run cannot use. Empty keys, which go back to guessing, always pass."""
    keys = {field: key for field, key in choice.items() if key}
    if not keys:
        return
    if not run.can.choose_columns and keys.get("step_key", "step") != "step":
        raise InvalidInput("step_key", "rlboard wrote this run's steps, so there is no other key for them")
    if wanted := keys.get("return_key"):
        if not run.can.choose_return:
            raise InvalidInput(
                "return_key", "rlboard trained this run; to rank by another metric, use rank_by"
            )
        if run.keys and wanted.lower() not in map(str.lower, [*run.keys, run.step_key or ""]):
            raise InvalidInput("return_key", unknown("key", wanted, run.keys))
    for field, key in keys.items():
        if key == FILE and field != "env_name":
            raise InvalidInput(
                field, "files' names tell a folder's runs apart, so choose this for the folder"
            )
    setting_keys = keys.keys() - _METRIC_KEYS
    if setting_keys and not run.can.choose_columns:
        raise InvalidInput(
            min(setting_keys), "rlboard wrote this run's settings, so they come from no other place"
        )
    if tables := tables_of_run(index, run.id):
        if len(tables) < len(index.files(run.id)):
            # Its other files may have the step and the return.
            keys = {field: key for field, key in keys.items() if field in setting_keys}
        check_columns(keys, [read_head(path, source) for path, source in tables.items()], run.keys)
    elif column_keys := setting_keys - {"env_name"}:
        raise InvalidInput(min(column_keys), "this run is not read from a table, so it has no columns")


def _columns_by_table(index: Index) -> Iterator[list[str]]:
    return (read_head(path, source).columns for path, source in known_tables(index).items())


def _no_such_key(index: Index, name: str, logged: list[str]) -> str:
    keys = list(dict.fromkeys(chain(*islice(_columns_by_table(index), _MOST_TABLES_NAMED), logged)))
    if not keys:
        return f"no run can use {quote(name)}, since none is read from a table"
    cause = unknown("key", name, keys)
    return cause if "(choose from" in cause else f"{cause} (choose from {_listed(keys)})"


def _check_default_step(index: Index, name: str, logged: list[str]) -> None:
    runs = index.runs()
    if any(simple((run.step_key or "").removeprefix("cumulative ")) == simple(name) for run in runs):
        return
    cause = f"no run can take its step from {quote(name)}"
    if find_key(logged, name) or any(find_key(columns, name) for columns in _columns_by_table(index)):
        if any(index.keys_of(run.id).step not in (None, name) for run in runs):
            cause += "; the kept choices come first, and `rlboard folders choices` lists them"
        raise InvalidInput("step_key", cause)
    steps = sorted({run.step_key for run in runs if run.step_key})
    raise InvalidInput("step_key", f"{cause}: {_no_such_key(index, name, steps + logged)}")


def check_default_keys(index: Index, keys: Mapping[str, str]) -> None:
    """Refuse a key, given to a command for all its runs, that no run can use."""
    runs = index.runs()
    if not keys or not (runs or known_tables(index)):
        return
    check_distinct(keys)
    others = [run for run in runs if run.can.choose_return]
    logged = sorted({key for run in others for key in run.keys})
    if "return_key" in keys and not others and not known_tables(index):
        raise InvalidInput(
            "return_key", "rlboard trained these runs; to rank by another metric, use --rank-by"
        )
    setting_keys = [field for field in keys if field not in _METRIC_KEYS]
    if setting_keys and not known_tables(index) and not any(run.can.choose_columns for run in runs):
        raise InvalidInput(
            setting_keys[0], "rlboard wrote these runs' settings, so they come from no other place"
        )
    for field, name in named_columns(keys):
        metrics = logged if field == "return_key" else []
        if field == "step_key":
            _check_default_step(index, name, logged)
        elif not find_key(metrics, name) and not any(
            find_key(columns, name) for columns in _columns_by_table(index)
        ):
            raise InvalidInput(field, _no_such_key(index, name, metrics))
    if runs and "env_name" in keys and all(run.env != keys["env_name"] for run in runs):
        raise InvalidInput("env_name", "every run has an environment already; to select runs, use --env")
