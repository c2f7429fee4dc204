"""Checking the keys that a command names for all runs at once."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice

from rlboard.app.index.index import Index
from rlboard.app.index.preview.table_head import read_head
from rlboard.app.readers.formats.tables.layout import find_key
from rlboard.app.services.key_checks import check_distinct, listed, named_columns
from rlboard.app.services.tables import known_tables
from rlboard.errors import InvalidInput
from rlboard.naming.names import simple
from rlboard.spec.validation import quote, unknown

_MOST_TABLES_NAMED = 50


def _columns(index: Index) -> Iterator[list[str]]:
    return (read_head(path, source).columns for path, source in known_tables(index).items())


def _no_such_key(index: Index, name: str, logged: list[str]) -> str:
    keys = list(dict.fromkeys(chain(*islice(_columns(index), _MOST_TABLES_NAMED), logged)))
    if not keys:
        return f"no run can use {quote(name)}, since none is read from a table"
    cause = unknown("key", name, keys)
    return cause if "(choose from" in cause else f"{cause} (choose from {listed(keys)})"


def _check_step(index: Index, name: str, logged: list[str]) -> None:
    runs = index.runs()
    if any(simple((run.step_key or "").removeprefix("cumulative ")) == simple(name) for run in runs):
        return
    cause = f"no run can take its step from {quote(name)}"
    if find_key(logged, name) or any(find_key(columns, name) for columns in _columns(index)):
        if any(index.keys_of(run.id).step not in (None, name) for run in runs):
            cause += "; the kept choices come first, and `rlboard folders choices` lists them"
        raise InvalidInput("step_key", cause)
    steps = sorted({run.step_key for run in runs if run.step_key})
    raise InvalidInput("step_key", f"{cause}: {_no_such_key(index, name, steps + logged)}")


def check_default_keys(index: Index, keys: Mapping[str, str]) -> None:
    """Refuses one that no run can use."""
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
    of_settings = [field for field in keys if field not in ("step_key", "return_key")]
    if of_settings and not known_tables(index) and not any(run.can.choose_columns for run in runs):
        raise InvalidInput(
            of_settings[0], "rlboard wrote these runs' settings, so they come from no other place"
        )
    for field, name in named_columns(keys):
        metrics = logged if field == "return_key" else []
        if field == "step_key":
            _check_step(index, name, logged)
        elif not find_key(metrics, name) and not any(find_key(columns, name) for columns in _columns(index)):
            raise InvalidInput(field, _no_such_key(index, name, metrics))
    if runs and "env_name" in keys and all(run.env != keys["env_name"] for run in runs):
        raise InvalidInput("env_name", "every run has an environment already; to select runs, use --env")
