"""The runs in MLflow's SQLite store, `mlflow.db`.

`read_runs` and `new_metrics` raise `BlockingIOError` while a writer is in the way, and `ValueError` for a
file that is not such a store.
"""

import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlboard.app.readers.formats.limits import MAX_KEY_LENGTH, first_few, is_valid_step
from rlboard.app.readers.formats.mlflow.run_record import MlflowRun, make_run, to_series
from rlboard.app.readers.formats.mlflow.sqlite_file import stored_columns, transaction
from rlboard.app.readers.protocol import Series
from rlboard.spec.validation import quote

MAX_RUNS = 100_000
MAX_VALUES = 2_000_000
"""The limit on the parameters of all runs together, and likewise on their tags."""
MAX_TEXT_LENGTH = 256 << 20
"""The limit on the text in any one table, except that of the metrics."""
MAX_VALUE_LENGTH = 16 << 10

ROWS_AT_ONCE = 20_000
"""The rows read in one transaction, during which a writer has to wait."""

_ROWS_COUNTED_AT_EACH_CALL = 250_000
_BEFORE_ALL_ROWS = -(2**63)

_Row = tuple[Any, ...]


class MetricRows(NamedTuple):
    """A block of rows from the table of metrics."""

    series: dict[str, dict[str, Series]]
    """The points by run and key, in the order of logging, so steps may repeat or fall."""
    cursor: dict[str, Any]
    restart: bool
    """Whether to forget all earlier blocks, because rows were deleted or the file was replaced."""
    problems: list[str]


def _text(column: str, limit: int = MAX_KEY_LENGTH) -> str:
    """Return SQL that reads a column of any type as text, cut one character past the limit."""
    return f"substr(CAST(coalesce({column}, '') AS TEXT), 1, {limit + 1})"


def _number(column: str) -> str:
    return f"CASE WHEN typeof({column}) IN ('integer', 'real') THEN {column} END"


def _rows_after(database: sqlite3.Connection, table: str, columns: str, last: int, count: int) -> list[_Row]:
    """Fetch the rows after rowid `last`. Each starts with its rowid, which gives the order of insertion."""
    query = f"SELECT rowid, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
    rows = database.execute(query, [last, count]).fetchall()
    if rows and rows[-1][0] <= last:
        raise ValueError(f"its table of {table} is damaged")
    return rows


def _read_table(path: Path, table: str, columns: list[str], limit: int) -> Iterator[_Row]:
    """Yield a table's rows as text, with a transaction for each few thousand."""
    selected = ", ".join(_text(column, MAX_VALUE_LENGTH) for column in columns)
    at_once = max(1, ROWS_AT_ONCE // 4)
    last, count, length = _BEFORE_ALL_ROWS, 0, 0
    while True:
        with transaction(path) as database:
            stored_columns(database, table)
            rows = _rows_after(database, table, selected, last, at_once)
        count += len(rows)
        length += sum(len(text) for row in rows for text in row[1:])
        if count > limit:
            raise ValueError(f"it has more than {limit:,} {table}")
        if length > MAX_TEXT_LENGTH:
            raise ValueError(f"its {table} are larger than {MAX_TEXT_LENGTH >> 20} MB")
        yield from (row[1:] for row in rows)
        if len(rows) < at_once:
            return
        last = rows[-1][0]


def _read_values(path: Path, table: str, problems: dict[str, list[str]]) -> dict[str, dict[str, str]]:
    values: dict[str, dict[str, str]] = defaultdict(dict)
    for run, key, value in _read_table(path, table, ["run_uuid", "key", "value"], MAX_VALUES):
        if len(value) > MAX_VALUE_LENGTH or len(key) > MAX_KEY_LENGTH:
            problems[run].append(f"{quote(key)} in {table} is too long, and was skipped")
        else:
            values[run][key] = value
    return values


def read_runs(path: Path) -> dict[str, MlflowRun]:
    """Return the runs by id, oldest first, including those that are marked as deleted."""
    columns = ["run_uuid", "experiment_id", "name", "status", "start_time", "lifecycle_stage"]
    runs = [dict(zip(columns, row, strict=True)) for row in _read_table(path, "runs", columns, MAX_RUNS)]
    experiments: dict[str, str] = dict(_read_table(path, "experiments", ["experiment_id", "name"], MAX_RUNS))
    problems: dict[str, list[str]] = defaultdict(list)
    params, tags = _read_values(path, "params", problems), _read_values(path, "tags", problems)
    found = {}
    for facts in runs:
        run = facts["run_uuid"]
        facts["experiment"] = experiments.get(facts["experiment_id"])
        found[run] = make_run(facts, params[run], tags[run], problems[run])
    return found


class _Cursor(NamedTuple):
    """How far the metrics have been read."""

    inode: int = 0
    last: int = _BEFORE_ALL_ROWS
    checksum: int = 0
    """A checksum of the last row, since SQLite reuses the rowids of rows that were deleted at the end."""
    rows: int = 0
    uncounted: int = 0
    """Calls since the rows were last counted."""


def _checksum(row: _Row) -> int:
    return zlib.crc32(ascii(row).encode())


def _metric_columns(database: sqlite3.Connection) -> str:
    """Return SQL for run, key, milliseconds, value, step and a NaN flag.

    The oldest stores lack the last two.
    """
    present = stored_columns(database, "metrics")
    step = _number("step") if "step" in present else "0"
    is_nan = "is_nan IS 1" if "is_nan" in present else "0"
    return ", ".join([_text("run_uuid"), _text("key"), _number("timestamp"), _number("value"), step, is_nan])


def _verify_cursor(database: sqlite3.Connection, columns: str, place: _Cursor, inode: int) -> _Cursor | None:
    """Return the cursor to go on from, or None if some of the rows that were read are gone."""
    last_row = _rows_after(database, "metrics", columns, place.last - 1, 1)
    if inode != place.inode or not last_row or _checksum(last_row[0]) != place.checksum:
        return None
    # Counting holds up the writer, so a large table that is growing is counted only now and then.
    [(new,)] = database.execute("SELECT count(*) FROM metrics WHERE rowid > ?", [place.last])
    if new and place.uncounted < place.rows // _ROWS_COUNTED_AT_EACH_CALL:
        return place._replace(uncounted=place.uncounted + 1)
    [(total,)] = database.execute("SELECT count(*) FROM metrics")
    return place._replace(uncounted=0) if total - new == place.rows else None


def _series_by_run(rows: list[_Row]) -> tuple[dict[str, dict[str, Series]], list[str]]:
    numbers = np.array([row[3:] for row in rows], np.float64).reshape(-1, 4)
    points, is_nan = numbers[:, :3], numbers[:, 3] == 1
    usable = is_valid_step(points[:, 2]) & (is_nan | ~np.isnan(points[:, 1]))
    points[is_nan, 1] = np.nan
    places, problems = defaultdict(list), []
    for place, (row, is_usable) in enumerate(zip(rows, usable.tolist(), strict=True)):
        rowid, run, key = row[:3]
        if is_usable and run and 0 < len(key) <= MAX_KEY_LENGTH:
            places[run, key].append(place)
        else:
            problems.append(
                f"row {rowid} of the metrics is not a key, a value and a whole step, and was skipped"
            )
    series: dict[str, dict[str, Series]] = {}
    for (run, key), chosen in places.items():
        series.setdefault(run, {})[key] = to_series(points[chosen])
    return series, first_few(problems)


def new_metrics(path: Path, cursor: dict[str, Any]) -> Iterator[MetricRows]:
    """Yield the points after `cursor`, which is empty at first. No lock is held between blocks."""
    place, is_first = _Cursor(**cursor), True
    while True:
        inode, restart = path.stat().st_ino, False
        with transaction(path) as database:
            columns = _metric_columns(database)
            if place.rows and (is_first or inode != place.inode):
                checked = _verify_cursor(database, columns, place, inode)
                place, restart = checked or _Cursor(), checked is None
            rows = _rows_after(database, "metrics", columns, place.last, ROWS_AT_ONCE)
        if rows:
            place = _Cursor(inode, rows[-1][0], _checksum(rows[-1]), place.rows + len(rows), place.uncounted)
        if rows or restart:
            series, problems = _series_by_run(rows)
            yield MetricRows(series, place._asdict(), restart, problems)
        if len(rows) < ROWS_AT_ONCE:
            return
        is_first = False
