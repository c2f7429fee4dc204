"""From rows of numbers, in any format, to one series for each key."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.aliases import STEP_KEYS, TIME_KEYS
from rlboard.app.readers.formats.tail import MAX_LINE_BYTES
from rlboard.app.readers.protocol import Batch, Series

MAX_KEYS = 20_000
TOO_MANY_KEYS = f"more than {MAX_KEYS:,} keys, and the rest were skipped"
TOO_LONG = f"is longer than {MAX_LINE_BYTES >> 20} MB, and was skipped"
MAX_STEP = 2**53
"""Beyond this, neither a double nor a browser can tell steps apart."""

Column = tuple[NDArray[np.int64] | None, NDArray[np.float64]]
"""The rows that have a key (None for all of them), and their values."""


@dataclass
class Table:
    lines: NDArray[np.int64]
    """Each row's line in its file."""
    columns: dict[str, Column]
    problems: list[tuple[int, str]] = field(default_factory=list)

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[int, Mapping[str, float]]]) -> "Table":
        lines: list[int] = []
        cells: dict[str, tuple[list[int], list[float]]] = {}
        for line, row in rows:
            for key, value in row.items():
                # One past the limit, so that passing it is noticed.
                if len(cells) > MAX_KEYS + 2 and key not in cells:
                    continue
                where, values = cells.setdefault(key, ([], []))
                where.append(len(lines))
                values.append(value)
            lines.append(line)
        columns: dict[str, Column] = {
            key: (np.array(where), np.array(values, np.float64)) for key, (where, values) in cells.items()
        }
        return cls(np.array(lines, np.int64), columns)

    def dense(self, key: str) -> NDArray[np.float64]:
        where, values = self.columns.get(key, (np.empty(0, np.int64), np.empty(0)))
        if where is None:
            return values
        column = np.full(len(self.lines), np.nan)
        column[where] = values
        return column


def _choose_step_key(table: Table, by_lower_case: Mapping[str, str], chosen: str | None) -> str | None:
    """The first row that has any step decides, so the choice does not depend on how the file was cut."""
    if chosen and chosen.lower() in by_lower_case:
        return by_lower_case[chosen.lower()]
    present = (by_lower_case[key] for key in STEP_KEYS if key in by_lower_case)
    first_rows = {
        key: int(rows[0]) for key in present if len(rows := np.flatnonzero(np.isfinite(table.dense(key))))
    }
    return min(first_rows, key=first_rows.__getitem__, default=None)


def _current_rows(table: Table, raw: NDArray[np.float64], batch: Batch) -> NDArray[np.bool_]:
    """The rows that have a step, and that no later row has replaced."""
    keep = (np.abs(raw) <= MAX_STEP) & (raw == np.floor(raw))
    for line, value in zip(table.lines[~keep].tolist(), raw[~keep].tolist(), strict=True):
        cause = "has no step" if np.isnan(value) else f"has the step {value:g}, not a whole number up to 2^53"
        table.problems.append((line, f"{cause}, and was skipped"))
    if len(valid := raw[keep]):
        went_back = valid < np.concatenate(([batch.cursor.get("last_step", valid[0])], valid[:-1]))
        batch.cursor["last_step"] = int(valid[-1])
        if went_back.any():
            for line, step in zip(
                table.lines[keep][went_back].tolist(), valid[went_back].tolist(), strict=True
            ):
                table.problems.append(
                    (line, f"goes back to step {step:,.0f}, and replaces the rows from there on")
                )
            # A row is abandoned if some later row went back to its step or before it.
            lowest = np.minimum.accumulate(np.where(went_back, valid, np.inf)[::-1])[::-1]
            keep[keep] = valid < np.append(lowest[1:], np.inf)
            batch.rewind_to = int(lowest[0])
    return np.asarray(keep)


def to_batch(table: Table, before: dict[str, Any], chosen_step: str | None, filename: str) -> Batch:
    """`before` is the cursor of the batch that this function made from the rows before."""
    present = [key for key, (_, values) in table.columns.items() if len(values)]
    by_lower_case = {key.lower(): key for key in reversed(present)}
    step_key = before.get("step_key") or _choose_step_key(table, by_lower_case, chosen_step)
    batch = Batch(before | {"step_key": step_key}, step_key=step_key, columns=present)
    raw = (
        table.dense(by_lower_case.get(step_key.lower(), step_key))
        if step_key
        else np.full(len(table.lines), np.nan)
    )
    keep = _current_rows(table, raw, batch)
    batch.warnings = [f"{filename} line {line} {cause}" for line, cause in sorted(table.problems)]
    step, complete = np.where(keep, raw, 0).astype(np.int64), bool(keep.all())
    time = table.dense(next((by_lower_case[key] for key in TIME_KEYS if key in by_lower_case), TIME_KEYS[0]))
    for key, (where, values) in table.columns.items():
        if key.lower() in ((step_key or "").lower(), TIME_KEYS[0]):
            continue
        points = Series(step, time, values) if where is None else Series(step[where], time[where], values)
        if not complete:
            points = points.select(keep if where is None else keep[where])
        if len(points.step):
            batch.series[key] = points
    return batch
