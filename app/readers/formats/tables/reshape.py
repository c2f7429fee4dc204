"""Reshaping tables that do not have a column for each metric and a row for each step of each run."""

import re
from collections.abc import Iterator

import numpy as np

from rlboard.app.readers.formats.tables.table import Column, Table
from rlboard.naming.names import METRIC_NAME_KEYS, PHASE_KEYS, TIME_KEYS, is_held_out, simple, step_rank

_WANDB_COLUMN = re.compile(r"(?P<run>.+) - (?P<key>.+?)(?P<band>__MIN|__MAX)?")
_SEED_COLUMN = re.compile(r"(?:seed|run|trial)[-_ ]?(\d+)", re.IGNORECASE)
_TRAINING = re.compile(r"train(ing)?|rollout|collect|expl(oration)?", re.IGNORECASE)


def _is_axis(key: str) -> bool:
    return step_rank(key) is not None or simple(key) in TIME_KEYS


def _value_key(table: Table) -> str | None:
    return next((key for key in table.columns if simple(key) == "value"), None)


def find_metric_names(table: Table) -> str | None:
    """Return the column that names the metric of each row's `value`, in a table in the long format."""
    if _value_key(table) is None:
        return None
    return next((key for key in table.texts if simple(key) in METRIC_NAME_KEYS), None)


def find_phases(table: Table) -> str | None:
    """Return the column that says whether a row is from training or from evaluation."""
    for key in (key for key in table.texts if simple(key) in PHASE_KEYS):
        if any(is_held_out(name) or _TRAINING.fullmatch(name) for name in table.categories(key).names):
            return key
    return None


def _by_category(table: Table, key: str, codes: np.ndarray) -> Iterator[tuple[int, Column]]:
    """Split a column's numbers by the code of their rows."""
    rows, values = table.rows_with(key), table.columns[key][1]
    order = np.argsort(codes[rows], kind="stable")
    found, starts = np.unique(codes[rows][order], return_index=True)
    for code, part in zip(found.tolist(), np.split(order, starts[1:]), strict=False):
        yield code, (rows[part], values[part])


def with_named_values(table: Table, names_key: str | None, metric: str) -> Table:
    """Replace the `value` column with a column for each name in `names_key`, or with one named `metric`."""
    value_key = _value_key(table)
    if value_key is None or not (names_key or metric):
        return table
    columns = {key: column for key, column in table.columns.items() if key != value_key}
    if names_key:
        codes, names = table.categories(names_key)
        for code, column in _by_category(table, value_key, codes):
            columns.setdefault(names[code] if code >= 0 else value_key, column)
    else:
        columns[metric] = table.columns[value_key]
    texts = {key: column for key, column in table.texts.items() if key != names_key}
    return Table(table.lines, columns, texts, table.problems)


def with_phase_prefixes(table: Table, phase_key: str | None, labels: set[str]) -> Table:
    """Prefix the metrics of each phase but training with the phase's name, as in `eval/reward`."""
    if phase_key is None:
        return table
    codes, names = table.categories(phase_key)
    is_training = np.array([bool(_TRAINING.fullmatch(name)) for name in names] + [True])
    codes = np.where(is_training[codes], -1, codes)
    columns: dict[str, Column] = {}
    for key, whole in table.columns.items():
        if _is_axis(key) or key in labels:
            columns[key] = whole
        else:
            for code, column in _by_category(table, key, codes):
                columns[key if code < 0 else f"{names[code]}/{key}"] = column
    texts = {key: column for key, column in table.texts.items() if key != phase_key}
    return Table(table.lines, columns, texts, table.problems)


def runs_in_columns(table: Table, metric: str) -> list[tuple[dict[str, str], Table]]:
    """Return each run's labels and table, if each run has columns of its own. Otherwise return [].

    W&B exports a chart with columns such as `red-1 - reward`, and scripts write `seed_0`, `seed_1`.
    """
    shared = {key: column for key, column in table.columns.items() if _is_axis(key) or " - " not in key}
    exported = [_WANDB_COLUMN.fullmatch(key) for key in table.columns if key not in shared]
    runs: dict[tuple[str, str], dict[str, Column]] = {}
    if any(found and found["band"] for found in exported):
        for found in exported:
            if found and not found["band"] and found["key"] != "_step":
                runs.setdefault(("run", found["run"]), {})[found["key"]] = table.columns[found[0]]
    else:
        seeds = list(filter(None, map(_SEED_COLUMN.fullmatch, table.columns)))
        shared = {key: column for key, column in table.columns.items() if _is_axis(key)}
        if len(seeds) > 1:
            runs = {("seed", str(int(found[1]))): {metric: table.columns[found[0]]} for found in seeds}
    return [({label: value}, Table(table.lines, shared | own)) for (label, value), own in runs.items()]
