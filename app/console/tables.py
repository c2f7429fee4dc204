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

_COLUMN_TYPES = {"BIGINT": (int,), "DOUBLE": (int, float), "BOOLEAN": (bool,), "JSON": (list, dict)}
_SERIES_COLUMNS = {
    "series": "INTEGER",
    **dict.fromkeys(("run_id", "key", "experiment_name", "role"), "VARCHAR"),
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
    """Write rows to a file, and return the statement that loads them as a table.

    Columns are numbered in the file, so that users' names reach SQL only as quoted identifiers.
    """
    path, keys = folder / f"{table}.jsonl", [f"c{place}" for place in range(len(columns))]
    cells = ({key: value for key, value in zip(keys, row, strict=True) if value is not None} for row in rows)
    path.write_bytes(msgspec.json.Encoder().encode_lines(list(cells)))
    types = ", ".join(f"{key}: '{kind}'" for key, kind in zip(keys, columns.values(), strict=True))
    names = ", ".join(f"{key} AS {_identifier(name)}" for key, name in zip(keys, columns, strict=True))
    options = f"format = 'newline_delimited', hive_partitioning = false, columns = {{{types}}}"
    return f"CREATE TABLE {table} AS SELECT {names} FROM read_json({path_literal(str(path))}, {options})"


def _experiment_names(runs: Sequence[Run]) -> dict[str, str]:
    """A distinct name for each run, since the two MPN-RL views are joined on it."""
    uses = Counter(run.name for run in runs)
    return {run.id: run.name if uses[run.name] == 1 else f"{run.name} ({run.id})" for run in runs}


def _column_type(values: Iterable[Any]) -> str:
    kinds = {type(value) for value in values if value is not None}
    return next((name for name, allowed in _COLUMN_TYPES.items() if kinds.issubset(allowed)), "VARCHAR")


def _experiments(runs: Sequence[Run], names: Mapping[str, str], folder: Path) -> list[str]:
    """The statements that make `experiments`, which has a column for each common configuration key."""
    columns = dict.fromkeys(("experiment_name", "algorithm", "model_type", "env_name"), "VARCHAR")
    columns["created_at"] = "TIMESTAMPTZ"
    configs = [{**run.params, **run.details, "seed": run.seed, "steps": run.steps} for run in runs]
    taken, keys = {*columns, "run_id"}, []
    uses = Counter(key for config in configs for key in config)
    for key, _ in uses.most_common(MOST_CONFIGURATION_COLUMNS):
        name = key
        # SQL does not tell names apart by case.
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        keys.append(key)
        columns[name] = _column_type(config.get(key) for config in configs)
        # Numbers that YAML or JSON could only hold as text, such as 1e-3 and inf, must not sort as text.
        present = [config for config in configs if config.get(key) is not None]
        if columns[name] == "VARCHAR" and any(not isinstance(config[key], str) for config in present):
            numbers = [to_number(config[key]) for config in present]
            if None not in numbers:
                columns[name] = "DOUBLE"
                for config, number in zip(present, numbers, strict=True):
                    config[key] = number
    rows = (
        [names[run.id], run.algorithm, run.model, run.env, run.created_at, *map(config.get, keys), run.id]
        for run, config in zip(runs, configs, strict=True)
    )
    load = _load("experiments", columns | {"run_id": "VARCHAR"}, rows, folder)
    # Local time with no offset, as MPN-RL wrote it.
    return [load, "ALTER TABLE experiments ALTER created_at TYPE TIMESTAMP"]


def _series_rows(run: Run, name: str, series_ids: Mapping[str, int]) -> Iterator[list[Any]]:
    """A run's rows of `internal.series`, which says what each series of points is."""
    reward = run.metric or ("eval_return" if "eval_return" in series_ids else "train_return")
    every_row_counts = reward not in series_ids or run.aliases.get(reward) == "reward"
    for key, series_id in series_ids.items():
        role = "reward" if key == reward else _ROLES.get(key)
        yield [series_id, run.id, key, name, role, every_row_counts or role == "reward"]


def _run_row(run: Run) -> list[Any]:
    row = {name: getattr(run, name) for name in SQL_TYPES}
    return list((row | {"seed": run.seed if isinstance(run.seed, int) else None}).values())


def prepare_tables(index: Index, runs: Sequence[Run], folder: Path) -> tuple[list[str], list[str]]:
    """Write the tables into `folder`. Returns the statements that load them, and the files that they read."""
    segments, series_ids = index.export([run.id for run in runs], folder)
    names = _experiment_names(runs)
    series = (row for run in runs for row in _series_rows(run, names[run.id], series_ids.get(run.id, {})))
    statements = [
        "CREATE SCHEMA internal",
        _load("runs", SQL_TYPES, map(_run_row, runs), folder),
        *_experiments(runs, names, folder),
        _load("internal.series", _SERIES_COLUMNS, series, folder),
        f"CREATE VIEW internal.points AS {parquet_source(segments)}",
        load_query("console_views"),
    ]
    return statements, segments
