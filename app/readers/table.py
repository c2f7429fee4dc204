"""From rows of numbers, in any format, to one series for each key."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.protocol import Series

STEP_KEYS = (
    "num_env_steps_sampled_lifetime",
    "timesteps_total",
    "time/total_timesteps",
    "global_step",
    "env_steps",
    "frame",
    "step",
    "steps",
    "training_iteration",
)
TIME_KEY = "time"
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


@dataclass
class Points:
    series: dict[str, Series]
    step_key: str | None
    last_step: int | None
    rewind_to: int | None = None


def _choose_step_key(table: Table) -> str | None:
    """The first row that has any step decides, so the choice does not depend on how the file was cut."""
    first_rows = {
        key: int(rows[0])
        for key in STEP_KEYS
        if key in table.columns and len(rows := np.flatnonzero(np.isfinite(table.dense(key))))
    }
    return min(first_rows, key=first_rows.__getitem__, default=None)


def to_points(table: Table, step_key: str | None, last_step: int | None) -> Points:
    """`step_key` and `last_step` come from the rows before. Rows left out go into `table.problems`."""
    step_key = step_key or _choose_step_key(table)
    raw = table.dense(step_key or STEP_KEYS[0])
    keep = (np.abs(raw) <= MAX_STEP) & (raw == np.floor(raw))
    for line, value in zip(table.lines[~keep].tolist(), raw[~keep].tolist(), strict=True):
        cause = "has no step" if np.isnan(value) else f"has the step {value:g}, not a whole number up to 2^53"
        table.problems.append((line, cause))
    if not keep.any():
        return Points({}, step_key, last_step)

    step = np.where(keep, raw, 0).astype(np.int64)
    valid = step[keep]
    before = np.concatenate(([valid[0] if last_step is None else last_step], valid[:-1]))
    rewind_to = None
    if (went_back := valid < before).any():
        # A row is abandoned if some later row went back to its step or before it.
        never = np.iinfo(np.int64).max
        lowest = np.minimum.accumulate(np.where(went_back, valid, never)[::-1])[::-1]
        keep[keep] = valid < np.append(lowest[1:], never)
        rewind_to = int(lowest[0])

    time, complete = table.dense(TIME_KEY), bool(keep.all())
    series = {}
    for key, (where, values) in table.columns.items():
        if key in (step_key, TIME_KEY):
            continue
        points = Series(step, time, values) if where is None else Series(step[where], time[where], values)
        if not complete:
            points = points.select(keep if where is None else keep[where])
        if len(points.step):
            series[key] = points
    return Points(series, step_key, int(valid[-1]), rewind_to)
