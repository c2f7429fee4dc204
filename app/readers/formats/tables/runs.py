"""Splitting the rows of a growing table, in any format, into runs. Start at `read_rows`."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import msgspec
import numpy as np

from rlboard.app.readers.formats.limits import MAX_KEYS
from rlboard.app.readers.formats.resumes import is_at_start, previous
from rlboard.app.readers.formats.tables.layout import (
    SAMPLE_ROWS,
    TableLayout,
    group_codes,
    main_return,
    plan_layout,
    reshaped,
    step_keys,
)
from rlboard.app.readers.formats.tables.reshape import runs_in_columns
from rlboard.app.readers.formats.tables.series import OutOfOrder, RowsRead, RunRows
from rlboard.app.readers.formats.tables.table import Table
from rlboard.app.readers.formats.tail import BLOCK_BYTES
from rlboard.app.readers.protocol import OWN_WRITERS, Chunk, NewPoints, ReadRequest
from rlboard.naming.names import ROW
from rlboard.spec.validation import quote

MAX_RUNS = 5_000
_MAX_NOTES = 5
TOO_MANY_RUNS = f"holds more than {MAX_RUNS:,} runs, and the rest of it was not read"


class NewRows(NamedTuple):
    """A block of rows from a file, and the cursor after it."""

    table: Table
    cursor: Any
    restart: bool = False
    notes: Sequence[str] = ()
    offset: int = 0
    """How many bytes of the file have now been read."""


RowReader = Callable[[Any], Iterator[NewRows]]
"""A function that yields a file's rows after a cursor, which is empty at first."""


class _State(msgspec.Struct, omit_defaults=True):
    cursor: Any = {}
    layout: TableLayout | None = None
    rows: int = 0
    is_settled: bool = False
    """Whether all the rows that decide the layout have been read."""
    seen_keys: set[str] = set()
    other_steps: dict[str, str] = {}
    runs: dict[str, RowsRead] = {}
    labels: dict[str, str] = {}
    """The label columns' values in the last row, for later rows that leave them empty."""
    constants: dict[str, str] = {}
    first_step: float | None = None
    last_step: float | None = None
    starts: int = 0
    """How often the steps have started again."""
    has_repeats: bool = False
    """Whether some step may not have been higher than the one before."""
    parameters: dict[str, bool] = {}
    """Columns that later rows showed to be parameters (True), or then showed not to be (False)."""
    out_of_order: set[str] = set()
    """Returns whose steps later rows have shown to be slightly out of order."""
    spellings: dict[str, set[str]] = {}
    """The values of each label column, by their form without letter case, spaces and dots."""
    typos: dict[str, str] = {}
    """A note for each entry of `spellings` that has several values."""

    def progress_of(self, labels: dict[str, str]) -> RowsRead:
        """Return the progress of the run with these labels, and add the run if it is new."""
        run = msgspec.json.encode(labels).decode()
        if run not in self.runs:
            self.runs[run] = RowsRead()
            for label, value in labels.items():
                self._check_spelling(label, value)
        return self.runs[run]

    def _check_spelling(self, label: str, value: str) -> None:
        """Note a value that differs from another in its column only as a typing slip would."""
        letters = re.sub(r"[\s\0.*]+(?!\d)", "", unicodedata.normalize("NFKC", value).casefold())
        key = f"{label}\n{letters}"
        values = self.spellings.setdefault(key, set())
        values.add(value)
        if len(values) > 1:
            first, second = map(quote, sorted(values)[:2])
            self.typos[key] = f"has both {first} and {second}, which are taken to be different runs"

    def at_the_start(self) -> "_State":
        """Return the state for reading the file again, keeping what its later rows have shown."""
        return _State(parameters=self.parameters, out_of_order=set(self.out_of_order))

    @property
    def run_count(self) -> int:
        return sum(progress.launch for progress in self.runs.values())


class _LayoutChanged(Exception):
    """The new rows show that the earlier ones must be read again with another layout."""


class _RunSplitter:
    """Sorts one block's rows into runs, and advances `state`."""

    def __init__(self, state: _State, layout: TableLayout, request: ReadRequest) -> None:
        self._state, self._request = state, request
        found = {key: f"={key}" for key, is_parameter in state.parameters.items() if is_parameter}
        self._layout = msgspec.structs.replace(
            layout, labels=layout.labels | found, out_of_order=state.out_of_order
        )
        self._planned_return = layout.returns

    def curves(self, table: Table, problems: set[tuple[int, str]]) -> Iterator[NewPoints]:
        state, layout, request = self._state, self._layout, self._request
        table = reshaped(table, layout, request)
        metric = PurePath(request.source.files[0]).stem
        by_column = runs_in_columns(table, metric) if request.writer == "other" and not layout.labels else []
        if not by_column:
            self._watch_parameters(table)
        for labels, rows in by_column or self._by_labels(table):
            if request.writer not in OWN_WRITERS:
                layout.returns = layout.returns or main_return(rows.numeric_keys, request.keys.returns)
                self._find_other_steps(rows)
            progress = state.progress_of(labels)
            run_rows = RunRows(layout, state.other_steps, request.writer, progress, problems)
            for curves in run_rows.curves(rows, labels):
                if max(len(state.runs), progress.launch) > MAX_RUNS:
                    return
                yield curves

    def _find_other_steps(self, table: Table) -> None:
        """Find the keys whose first row lacks the main step, and log them against the step that it has."""
        state, layout = self._state, self._layout
        new = [key for key in table.numeric_keys if key not in state.seen_keys]
        if not new or len(state.seen_keys) > MAX_KEYS:
            return
        others = [key for key in step_keys(table.numeric_keys) if key != layout.step]
        has = {key: np.isfinite(table.dense(key)) for key in [layout.step, *others]}
        has_any = np.logical_or.reduce(list(has.values()))
        for key in new:
            rows = table.rows_with(key)
            if len(rows := rows[has_any[rows]]):
                state.seen_keys.add(key)
                step_key = next(name for name, present in has.items() if present[rows[0]])
                chose_the_step = layout.step and key == self._planned_return
                if step_key and step_key != layout.step and not chose_the_step:
                    state.other_steps[key] = step_key

    def _by_labels(self, table: Table) -> list[tuple[dict[str, str], Table]]:
        state, columns = self._state, {}
        if not self._layout.labels:
            return [({}, table)]
        for key in self._layout.labels:
            codes, names = table.categories(key)
            carried = state.labels.get(key, "")
            names = [*names, carried] if carried not in names else names
            last_filled = np.maximum.accumulate(np.where(codes >= 0, np.arange(len(table)), -1))
            codes = np.where(last_filled >= 0, codes[last_filled], names.index(carried))
            columns[key], state.labels[key] = (codes, names), names[codes[-1]]
        groups = group_codes((codes for codes, _ in columns.values()), len(table))

        def labels_at(row: int) -> dict[str, str]:
            values = {self._layout.labels[key]: names[codes[row]] for key, (codes, names) in columns.items()}
            return {label: value for label, value in values.items() if value}

        return [(labels_at(row), rows) for row, rows in table.split(groups)]

    def _watch_parameters(self, table: Table) -> None:
        """Raise `_LayoutChanged` if a column turns out to be a parameter, or not to be one.

        A parameter changes only where the steps start again.
        """
        state, layout = self._state, self._layout
        promoted = [key for key, is_parameter in state.parameters.items() if is_parameter]
        if not state.constants:
            return
        step = table.dense(layout.step)
        rows = table.rows_with(layout.returns) if layout.returns else np.arange(len(table))
        rows = rows[np.isfinite(step[rows])]
        if not len(rows):
            return
        step = step[rows]
        before = previous(step, step[0] if state.last_step is None else state.last_step)
        state.first_step = float(step[0]) if state.first_step is None else state.first_step
        state.last_step = float(step[-1])
        starts = (step < before) & is_at_start(step, state.first_step, before)
        earlier_starts = state.starts + np.cumsum(starts) - starts
        state.starts += int(starts.sum())
        for key, value in list(state.constants.items()):
            codes, names = table.categories(key)
            values = np.array([*names, value], object)[codes[rows]]
            changes = np.flatnonzero(values != np.concatenate((np.array([value], object), values[:-1])))
            if not len(changes):
                continue
            state.constants[key] = values[-1]
            if key in promoted:
                if starts[changes].all():
                    continue
                state.parameters[key] = False
                raise _LayoutChanged
            del state.constants[key]
            # What changes with the very first new seed is that run's own, such as the time it began.
            is_of_one_run = bool(layout.labels) and not earlier_starts[changes[0]]
            if starts[changes[0]] and not is_of_one_run and key not in state.parameters:
                state.parameters[key] = True
                raise _LayoutChanged


def _first_rows(read: RowReader) -> Table:
    tables = (rows.table for rows in read({}) if len(rows.table))
    return next(tables, Table.from_rows([])).between(0, SAMPLE_ROWS)


def _keeps_layout(table: Table, state: _State, layout: TableLayout) -> bool:
    """Whether new rows surely leave the layout as it is: the same few numbers as before, at higher steps."""
    step, keys = table.dense(layout.step), table.all_keys
    is_simple = not (layout.labels or layout.constants or layout.counter or layout.unordered or table.texts)
    has_same_keys = state.seen_keys.issuperset(keys) and len(step_keys(state.seen_keys)) == 1
    highest = max((span.highest for run in state.runs.values() for span in run.spans.values()), default=0)
    never_fell = state.run_count == 1 and not state.has_repeats
    return is_simple and has_same_keys and never_fell and bool((np.diff(step, prepend=highest) > 0).all())


def _layout_for(new: NewRows, state: _State, read: RowReader | None, request: ReadRequest) -> TableLayout:
    """Return the layout, planning it if these are the first rows.

    If `read` is given, a layout that rests on few rows is checked against the file's first rows as they now
    are.
    """
    table = new.table
    if state.layout is None:
        state.layout = plan_layout(table.between(0, SAMPLE_ROWS), request)
        state.constants = dict(state.layout.constants)
    elif not state.is_settled and not _keeps_layout(table, state, state.layout):
        if read and plan_layout(_first_rows(read), request) != state.layout:
            raise _LayoutChanged
        state.has_repeats = True
    if not state.rows:
        state.has_repeats = not (np.diff(table.dense(state.layout.step)) > 0).all()
    state.rows += len(table)
    is_own = request.writer in OWN_WRITERS
    state.is_settled = is_own or state.rows >= SAMPLE_ROWS or new.offset >= BLOCK_BYTES
    return state.layout


def _name_of_axis(layout: TableLayout) -> str | None:
    if layout.rows_are == "transitions":
        return ROW
    return f"cumulative {layout.step}" if layout.rows_are == "episodes" else layout.step


def _chunk(new: NewRows, state: _State, read: RowReader | None, request: ReadRequest) -> Chunk:
    table, name = new.table, request.source.files[0]
    problems = set(table.problems)
    chunk = Chunk(state, restart=new.restart, notes=[f"{name} {note}" for note in new.notes])
    if len(table):
        layout = _layout_for(new, state, read, request)
        chunk.runs = list(_RunSplitter(state, layout, request).curves(table, problems))
        chunk.columns = table.numeric_keys
    state.cursor = new.cursor
    chunk.warnings = [f"{name} line {line} {cause}" for line, cause in sorted(problems)]
    chunk.other_step_keys = state.other_steps
    if state.layout:
        chunk.step_key = _name_of_axis(state.layout) or next(iter(state.other_steps.values()), None)
        chunk.unit = None if state.layout.rows_are == "points" else "steps"
    chunk.notes += [f"{name} {note}" for note in sorted(state.typos.values())[:_MAX_NOTES]]
    if state.run_count > MAX_RUNS:
        chunk.notes.append(f"{name} {TOO_MANY_RUNS}")
    return chunk


def read_rows(read: RowReader, request: ReadRequest, cursor: Any) -> Iterator[Chunk]:
    """Turn the new rows that `read` yields into curves.

    The file is read again if its layout turns out to differ.
    """
    state = msgspec.convert(cursor, _State)
    while True:
        # When reading from the top, a restart only means another encoding or decimal mark. Forgetting
        # what the rows have shown, or planning from the rows as first read, would then loop for ever.
        is_from_the_top = not state.cursor
        try:
            for new in read(state.cursor):
                if new.restart:
                    state = state.at_the_start() if is_from_the_top else _State()
                elif state.run_count > MAX_RUNS:
                    return
                yield _chunk(new, state, None if is_from_the_top else read, request)
            return
        except _LayoutChanged:
            state = _State(parameters=state.parameters)
        except OutOfOrder as found:
            state = state.at_the_start()
            state.out_of_order.add(found.key)
        yield Chunk(state, restart=True)
