"""Monitor files: one row for each episode, and one file for each parallel environment."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.formats.csv_rows import new_rows
from rlboard.app.readers.formats.tail import peek_text
from rlboard.app.readers.plain import to_number
from rlboard.app.readers.protocol import Batch, Keys, Series

_COLUMNS = ("r", "l", "t")
_LONGEST_EPISODE = 2**40
# Not parsed as JSON, which the line no longer is once a spreadsheet has split and quoted it.
_STARTED = re.compile(r't_start"*: *"*(\d+(?:[.,]\d+)?)')
_ENV = re.compile(r'env_id"*: *"+([^"\r\n]+)')


def monitor_header(path: Path) -> tuple[float | None, str | None]:
    """When the file was begun, and the environment's id."""
    text = peek_text(path, 4096)
    started, env = _STARTED.search(text), _ENV.search(text)
    return started and to_number(started[1].replace(",", ".")), env[1] if env and env[1] != "None" else None


class _Restart(Exception):
    """An episode that was read before has changed, or a new one belongs before it."""


def _read_file(path: Path, cursor: dict[str, Any], batch: Batch) -> list[dict[str, NDArray[np.float64]]]:
    """Columns of new episodes, with `when` they ended. It moves `cursor` on."""
    started, read_before = monitor_header(path)[0], bool(cursor.get("rows"))
    parts: list[dict[str, NDArray[np.float64]]] = []
    warnings: list[str] = []
    for rows in new_rows(path, cursor.get("rows", {}), _COLUMNS):
        if rows.restart:
            if read_before:
                raise _Restart
            parts, warnings, cursor["latest"] = [], [], 0
        table = rows.table
        cursor["rows"], cursor["notes"] = rows.cursor, [f"{path.name} {note}" for note in rows.notes]
        columns = {key.lower() if key.lower() in _COLUMNS else key: table.dense(key) for key in table.columns}
        length, elapsed = (columns.setdefault(key, table.dense(key)) for key in ("l", "t"))
        usable = (
            (length >= 0) & (length < _LONGEST_EPISODE) & (length == np.floor(length)) & ~np.isnan(elapsed)
        )
        problems = [
            (line, "lacks a whole l or a t, and was skipped") for line in table.lines[~usable].tolist()
        ]
        warnings += [f"{path.name} line {line} {cause}" for line, cause in sorted(table.problems + problems)]
        if usable.any():
            if started is None:
                cursor["notes"].append(f"{path.name} has no t_start, so its episodes may be out of order")
            # A resumed run appends to the file, with a clock that starts again.
            when = np.maximum.accumulate(
                np.maximum(elapsed[usable] + (started or 0), cursor.get("latest", 0))
            )
            cursor["latest"] = float(when[-1])
            parts.append({key: values[usable] for key, values in columns.items()} | {"when": when})
    batch.warnings += warnings
    return parts


def _merge(paths: Sequence[Path], cursor: dict[str, Any]) -> Batch:
    files = {path.name: dict(cursor.get("files", {}).get(path.name, {})) for path in paths}
    batch = Batch(
        cursor | {"files": files},
        step_key="cumulative l",
        aliases={"train_return": "r", "episode_length": "l"},
    )
    parts = []
    for place, path in enumerate(paths):
        try:
            parts += [(place, columns) for columns in _read_file(path, files[path.name], batch)]
        except OSError as error:
            batch.notes.append(f"{path.name} could not be read, so steps are too low: {error.strerror}")
        batch.notes += files[path.name].get("notes", [])
    if not parts:
        return batch

    def column(key: str) -> NDArray[np.float64]:
        return np.concatenate([each.get(key, np.full(len(each["when"]), np.nan)) for _, each in parts])

    when, places = (
        column("when"),
        np.concatenate([np.full(len(each["when"]), place) for place, each in parts]),
    )
    order = np.argsort(when, kind="stable")
    first, last = ([float(when[at]), int(places[at])] for at in order[[0, -1]])
    if first < cursor.get("last", first):
        raise _Restart
    step = cursor.get("step", 0) + column("l")[order].astype(np.int64).cumsum()
    for key in dict.fromkeys(key for _, each in parts for key in each if key != "when"):
        batch.series[key] = Series(step, when[order], column(key)[order])
    batch.cursor |= {"last": last, "step": int(step[-1])}
    return batch


def read_monitors(paths: Sequence[Path], cursor: dict[str, Any], keys: Keys) -> Iterator[Batch]:
    """Episodes in the order in which they ended. The step is the running sum of their lengths."""
    try:
        yield _merge(paths, cursor)
    except _Restart:
        batch = _merge(paths, {})
        batch.restart = True
        yield batch
