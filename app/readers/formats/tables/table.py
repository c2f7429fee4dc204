"""Rows of a CSV or JSONL file, held by column."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.formats.limits import MAX_KEYS

Rows = NDArray[np.int64]
Column = tuple[Rows | None, NDArray[Any]]
"""The rows that have a key (None for all of them), and their values."""


class Categories(NamedTuple):
    """A column's values as category codes."""

    codes: Rows
    """Each row's index in `names`, or -1 if the row has no value."""
    names: list[str]


def text_column(rows: Sequence[int] | Rows, values: Sequence[str]) -> Column:
    return np.asarray(rows, np.int64), np.array(values, object)


def _number_as_label(value: float) -> str:
    return str(int(value)) if value.is_integer() else repr(value)


def _between(column: Column, start: int, stop: int) -> Column:
    where, values = column
    if where is None:
        return None, values[start:stop]
    part = slice(*np.searchsorted(where, [start, stop]))
    return where[part] - start, values[part]


def _reordered(column: Column, order: Rows, new_rows: Rows) -> Column:
    where, values = column
    if where is None:
        return None, values[order]
    by_new_row = np.argsort(new_rows[where])
    return new_rows[where][by_new_row], values[by_new_row]


@dataclass
class Table:
    """Some rows of a log, held as columns. A column may have values for only some of the rows."""

    lines: Rows
    """Each row's line in its file."""
    columns: dict[str, Column]
    """The cells that are numbers, by key."""
    texts: dict[str, Column] = field(default_factory=dict)
    """The cells that are not plain numbers, as they were written."""
    problems: list[tuple[int, str]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.lines)

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[int, Mapping[str, float | str]]]) -> "Table":
        """Build a table from pairs of a line number and a row."""
        lines: list[int] = []
        numbers: dict[str, tuple[list[int], list[Any]]] = {}
        texts: dict[str, tuple[list[int], list[Any]]] = {}
        for line, row in rows:
            for key, value in row.items():
                cells = texts if type(value) is str else numbers
                # A few past the limit, so that passing it is noticed.
                if key in cells or len(cells) <= MAX_KEYS + 2:
                    where, values = cells.setdefault(key, ([], []))
                    where.append(len(lines))
                    values.append(value)
            lines.append(line)
        columns: dict[str, Column] = {
            key: (np.array(where), np.array(values, np.float64)) for key, (where, values) in numbers.items()
        }
        text_columns = {key: text_column(*column) for key, column in texts.items()}
        return cls(np.array(lines, np.int64), columns, text_columns)

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        """Concatenate the rows of several tables."""
        if len(tables) < 2:
            return tables[0] if tables else cls.from_rows([])
        starts = np.cumsum([0, *map(len, tables)])

        def join(all_columns: Iterable[dict[str, Column]]) -> dict[str, Column]:
            pieces: dict[str, list[Column]] = {}
            for start, columns in zip(starts, all_columns, strict=False):
                for key, (where, values) in columns.items():
                    rows = start + (np.arange(len(values)) if where is None else where)
                    pieces.setdefault(key, []).append((rows, values))
            return {
                key: (
                    np.concatenate([rows for rows, _ in parts]),
                    np.concatenate([data for _, data in parts]),
                )
                for key, parts in pieces.items()
            }

        return cls(
            np.concatenate([table.lines for table in tables]),
            join(table.columns for table in tables),
            join(table.texts for table in tables),
            [problem for table in tables for problem in table.problems],
        )

    @property
    def numeric_keys(self) -> list[str]:
        return [key for key, (_, values) in self.columns.items() if len(values)]

    @property
    def all_keys(self) -> list[str]:
        with_text = (key for key, (_, values) in self.texts.items() if len(values))
        return list(dict.fromkeys([*self.numeric_keys, *with_text]))

    def rows_with(self, key: str | None) -> Rows:
        """Return the indices of the rows that have a number for the key."""
        if key not in self.columns:
            return np.empty(0, np.int64)
        where, values = self.columns[key]
        return np.arange(len(values)) if where is None else where

    def dense(self, key: str | None) -> NDArray[np.float64]:
        """Return a value for every row, with NaN in the rows that lack the key."""
        if key in self.columns and self.columns[key][0] is None:
            return self.columns[key][1]
        column = np.full(len(self), np.nan)
        if key in self.columns:
            column[self.columns[key][0]] = self.columns[key][1]
        return column

    def categories(self, key: str) -> Categories:
        """Return a column as categories, whether its cells are numbers or text."""
        codes, numbers = np.full(len(self), -1), self.dense(key)
        places: dict[str, int] = {}
        if (finite := np.isfinite(numbers)).any():
            distinct, codes[finite] = np.unique(numbers[finite], return_inverse=True)
            places = {_number_as_label(value): place for place, value in enumerate(distinct.tolist())}
        if key in self.texts:
            where, texts = self.texts[key][0], self.texts[key][1].tolist()
            for text in dict.fromkeys(texts):
                places.setdefault(text, len(places))
            codes[where] = np.fromiter(map(places.__getitem__, texts), np.int64, len(texts))
        return Categories(codes, list(places))

    def between(self, start: int, stop: int) -> "Table":
        if start == 0 and stop >= len(self):
            return self
        return Table(
            self.lines[start:stop],
            {key: _between(column, start, stop) for key, column in self.columns.items()},
            {key: _between(column, start, stop) for key, column in self.texts.items()},
        )

    def split(self, groups: Rows) -> list[tuple[int, "Table"]]:
        """Split the numeric columns by each row's group.

        Returns each group's first row and its table, in order of appearance.
        """
        if groups.min() == groups.max():
            return [(0, self)]
        order = np.argsort(groups, kind="stable")
        new_rows = np.empty_like(order)
        new_rows[order] = np.arange(len(order))
        columns = {key: _reordered(column, order, new_rows) for key, column in self.columns.items()}
        by_group = Table(self.lines[order], columns)
        starts = np.flatnonzero(np.diff(groups[order], prepend=groups.min() - 1)).tolist()
        bounds = zip(starts, [*starts[1:], len(order)], strict=True)
        parts = [(int(order[start]), by_group.between(start, stop)) for start, stop in bounds]
        return sorted(parts, key=lambda part: part[0])
