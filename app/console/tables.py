"""What the SQL console can see, written as files and as the statements that load them.

Every column's type is declared: inference would miss a key that comes late, and cut large steps.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from rlboard.app.index.index import Index
from rlboard.app.index.runs import SQL_TYPES, Run
from rlboard.app.index.storage.sql_files import load_query, parquet_source, path_literal
from rlboard.numeric import to_number

MOST_CONFIGURATION_COLUMNS = 1000

_TEXT, _WHOLE, _TIME = "VARCHAR", "BIGINT", "TIMESTAMPTZ"
_SERIES_COLUMNS = {
    "series": "INTEGER",
    **dict.fromkeys(("run_id", "key", "experiment_name", "role"), _TEXT),
    "makes_a_row": "BOOLEAN",
}
_ROLES = {
    "episode_length": "length",
    "loss": "loss",
    "oracle_return": "oracle_reward",
    "pct_oracle": "pct_oracle",
}


def _identifier(name: str) -> str:
    return '"' + (name.replace("\0", "").replace('"', '""') or "_") + '"'


def _load(table: str, columns: Mapping[str, str], rows: Iterable[Sequence[Any]], folder: Path) -> str:
    """Columns are numbered in the file, so that users' names reach SQL only as quoted identifiers."""
    path, keys = folder / f"{table}.jsonl", [f"c{place}" for place in range(len(columns))]
    cells = ({key: value for key, value in zip(keys, row, strict=True) if value is not None} for row in rows)
    path.write_bytes(msgspec.json.Encoder().encode_lines(list(cells)))
    types = ", ".join(f"{key}: '{kind}'" for key, kind in zip(keys, columns.values(), strict=True))
    names = ", ".join(f"{key} AS {_identifier(name)}" for key, name in zip(keys, columns, strict=True))
    options = f"format = 'newline_delimited', hive_partitioning = false, columns = {{{types}}}"
    return f"CREATE TABLE {table} AS SELECT {names} FROM read_json({path_literal(str(path))}, {options})"


def _experiment_names(runs: Sequence[Run]) -> dict[str, str]:
    """The two MPN-RL views are joined on this name, so runs that share one are told apart by their ids."""
    uses = Counter(run.name for run in runs)
    return {run.id: run.name if uses[run.name] == 1 else f"{run.name} ({run.id})" for run in runs}


def _column_type(values: Iterable[Any]) -> str:
    kinds = {type(value) for value in values if value is not None}
    for allowed, name in (
        ({int}, _WHOLE),
        ({int, float}, "DOUBLE"),
        ({bool}, "BOOLEAN"),
        ({list, dict}, "JSON"),
    ):
        if kinds <= allowed:
            return name
    return _TEXT


def _experiments(runs: Sequence[Run], names: Mapping[str, str], folder: Path) -> list[str]:
    columns = dict.fromkeys(("experiment_name", "algorithm", "model_type", "env_name"), _TEXT) | {
        "created_at": _TIME
    }
    configs = [{**run.params, **run.details, "seed": run.seed, "steps": run.steps} for run in runs]
    taken, keys = {*columns, "run_id"}, []
    for key, _ in Counter(key for config in configs for key in config).most_common(
        MOST_CONFIGURATION_COLUMNS
    ):
        name = key
        # SQL does not tell names apart by case.
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        keys.append(key)
        columns[name] = _column_type(config.get(key) for config in configs)
        # Numbers that YAML or JSON could only hold as text, such as 1e-3 and inf, must not sort as text.
        present = [config for config in configs if config.get(key) is not None]
        if columns[name] == _TEXT and any(not isinstance(config[key], str) for config in present):
            numbers = [to_number(config[key]) for config in present]
            if None not in numbers:
                columns[name] = "DOUBLE"
                for config, number in zip(present, numbers, strict=True):
                    config[key] = number
    rows = (
        [names[run.id], run.algorithm, run.model, run.env, run.created_at, *map(config.get, keys), run.id]
        for run, config in zip(runs, configs, strict=True)
    )
    load = _load("experiments", columns | {"run_id": _TEXT}, rows, folder)
    # Local time with no offset, as MPN-RL wrote it.
    return [load, "ALTER TABLE experiments ALTER created_at TYPE TIMESTAMP"]


def _series_rows(run: Run, name: str, numbers: Mapping[str, int]) -> Iterator[list[Any]]:
    reward = run.metric or ("eval_return" if "eval_return" in numbers else "train_return")
    every_row_counts = reward not in numbers or run.aliases.get(reward) == "reward"
    for key, number in numbers.items():
        role = "reward" if key == reward else _ROLES.get(key)
        yield [number, run.id, key, name, role, every_row_counts or role == "reward"]


def _run_row(run: Run) -> list[Any]:
    row = {name: getattr(run, name) for name in SQL_TYPES}
    return list((row | {"seed": run.seed if isinstance(run.seed, int) else None}).values())


def prepare_tables(index: Index, runs: Sequence[Run], folder: Path) -> tuple[list[str], list[str]]:
    """The statements that make the views, and the files that those go on reading."""
    segments, numbers = index.export([run.id for run in runs], folder)
    names = _experiment_names(runs)
    series = (row for run in runs for row in _series_rows(run, names[run.id], numbers.get(run.id, {})))
    statements = [
        "CREATE SCHEMA internal",
        _load("runs", SQL_TYPES, map(_run_row, runs), folder),
        *_experiments(runs, names, folder),
        _load("internal.series", _SERIES_COLUMNS, series, folder),
        f"CREATE VIEW internal.points AS {parquet_source(segments)}",
        load_query("console_views"),
    ]
    return statements, segments
