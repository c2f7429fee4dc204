"""Parsing lines of JSON into a table.

There are two paths, with the same result. The general path takes anything, a line at a time. Once that has
seen a file's keys, a `_FastDecoder` for exactly those keys reads about ten times faster. It leaves any block
that does not fit to the general path.
"""

import codecs
import math
import re
import struct
from collections.abc import Iterator
from functools import partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.formats.limits import MAX_DEPTH, MAX_KEY_LENGTH, MAX_KEYS
from rlboard.app.readers.formats.tables.runs import NewRows, read_rows
from rlboard.app.readers.formats.tables.table import Table, text_column
from rlboard.app.readers.formats.tail import TOO_LONG, Block, Position, new_lines
from rlboard.app.readers.protocol import Chunk, ReadRequest
from rlboard.app.readers.values import clean_text, parse_json
from rlboard.naming.names import is_return
from rlboard.numeric import to_number

_MAX_FAST_KEYS = 200
_MAX_DECODERS = 256
_NUMBER = re.compile(r"\s*[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)\s*", re.IGNORECASE)


def parse_object(line: bytes) -> dict[str, Any] | None:
    """Parse one line, or return None unless it is a JSON object."""
    try:
        row = parse_json(line)
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None


def _finite(value: Any) -> float:
    number = to_number(value)
    return number if number is not None and math.isfinite(number) else math.nan


def _cell(value: str | bool) -> float | str:
    """Convert a string or a boolean to a cell. A number in quotes becomes a number."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return _finite(value) if _NUMBER.fullmatch(value) else clean_text(value)


def row_cells(row: dict[str, Any], prefix: str = "", depth: int = 0) -> dict[str, float | str]:
    """Return a row's numbers and texts, with nested keys joined by `/`.

    A number that is not finite becomes NaN.
    """
    # A section's name is repeated in the name of each key under it, so its length is limited too.
    if depth > MAX_DEPTH or len(prefix) > MAX_KEY_LENGTH + 1:
        raise RecursionError
    cells: dict[str, float | str] = {}
    for key, value in row.items():
        if len(cells) > 2 * MAX_KEYS:
            break
        kind, name = type(value), clean_text(prefix + key)
        if kind is dict:
            cells.update(row_cells(value, f"{name}/", depth + 1))
        elif kind is float or kind is int:
            cells[name] = _finite(value)
        elif kind is str or kind is bool:
            cells[name] = _cell(value)
        elif kind is list and value and is_return(name) and {int, float}.issuperset(map(type, value)):
            # The returns of several episodes, as of one evaluation.
            cells[name] = _finite(sum(map(_finite, value)) / len(value))
    return cells


class _FastDecoder:
    """A decoder for flat rows with known keys. `numeric` says which keys hold numbers and which hold text."""

    def __init__(self, numeric: dict[str, bool]) -> None:
        self.numeric = numeric
        names = {key: f"f{position}" for position, key in enumerate(numeric)}
        fields = [
            (names[key], float | None, math.nan) if numeric[key] else (names[key], str | bool | None, None)
            for key in numeric
        ]
        rename = {name: key for key, name in names.items()}
        row = msgspec.defstruct("Row", fields, rename=rename, forbid_unknown_fields=True, gc=False)
        self._decoder = msgspec.json.Decoder(row)
        self._keys = [key for key in numeric if numeric[key]]
        self._texts = {key: attrgetter(names[key]) for key in numeric if not numeric[key]}
        self._cells = (
            attrgetter(*map(names.__getitem__, self._keys)) if self._texts else msgspec.structs.astuple
        )

    def _to_array(self, rows: list[Any]) -> NDArray[np.float64]:
        """Return the numbers as an array with one row for each key."""
        cells = tuple(chain.from_iterable(map(self._cells, rows)))
        try:
            # Twice as fast as NumPy, but it takes no null.
            values = np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*cells))
        except struct.error:
            values = np.array(cells, np.float64)
        return values.reshape(len(rows), len(self._keys)).T.copy()

    def parse(self, block: Block) -> Table | None:
        try:
            rows = self._decoder.decode_lines(block.lines)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None
        if len(rows) != block.line_count:
            return None
        table = Table(np.arange(block.first_line, block.first_line + len(rows)), {})
        cells = self._to_array(rows)
        # A literal NaN would not have been decoded, so here NaN can only be a missing value.
        for key, values, gaps in zip(self._keys, cells, np.isnan(cells), strict=True):
            if gaps.any():
                table.columns[key] = np.flatnonzero(~gaps), values[~gaps]
            else:
                table.columns[key] = None, values.copy()
        for key, text_of in self._texts.items():
            _add_texts(table, key, list(map(text_of, rows)))
        return table


def _add_texts(table: Table, key: str, written: list[str | bool | None]) -> None:
    read: dict[object, Any] = {value: _cell(value) for value in set(written) if value is not None}
    cells = np.array(list(map(read.get, written)), object)
    kinds = np.array(list(map(type, cells)), object)
    if (where := np.flatnonzero(kinds == np.array([float], object))).size:
        table.columns[key] = where, cells[where].astype(np.float64)
    if (where := np.flatnonzero(kinds == np.array([str], object))).size:
        table.texts[key] = text_column(where, cells[where].tolist())


class JsonRows:
    """Parses blocks of JSON lines, and keeps a fast decoder for each set of keys that it has seen."""

    def __init__(self) -> None:
        self._decoders: dict[tuple[str, ...], _FastDecoder] = {}

    def parse(self, block: Block) -> Table:
        first_keys = tuple(parse_object(block.lines[: block.lines.find(b"\n") + 1 or None]) or ())
        decoder = self._decoders.get(first_keys)
        if decoder and (table := decoder.parse(block)):
            return table
        seen: dict[str, type] = {}
        problems: list[tuple[int, str]] = []
        table = Table.from_rows(self._rows(block, seen, problems))
        table.problems = problems
        self._learn(first_keys, seen, decoder)
        return table

    def _rows(
        self, block: Block, seen: dict[str, type], problems: list[tuple[int, str]]
    ) -> Iterator[tuple[int, dict[str, float | str]]]:
        for number, line in enumerate(block.lines.split(b"\n"), block.first_line):
            line = line.removeprefix(codecs.BOM_UTF8)
            if not line.strip():
                continue
            row = parse_object(line)
            if row is None:
                problems.append((number, "is not a JSON object, and was skipped"))
                continue
            seen.update(
                {key: type(value) for key, value in row.items() if value is not None or key not in seen}
            )
            try:
                yield number, row_cells(row)
            except RecursionError:
                limits = f"{MAX_DEPTH} deep, or under a name of over {MAX_KEY_LENGTH:,} characters"
                problems.append((number, f"is nested more than {limits}, and was skipped"))

    def _learn(self, first_keys: tuple[str, ...], seen: dict[str, type], known: _FastDecoder | None) -> None:
        numeric = dict(known.numeric) if known else {}
        numeric |= {key: kind not in (str, bool) for key, kind in seen.items()}
        flat = {dict, list}.isdisjoint(seen.values())
        plain_keys = all(key.isprintable() and '"' not in key and "\\" not in key for key in numeric)
        is_new = not known or numeric != known.numeric
        if flat and plain_keys and is_new and 1 < sum(numeric.values()) <= _MAX_FAST_KEYS:
            if len(self._decoders) >= _MAX_DECODERS:
                self._decoders.clear()
            self._decoders[first_keys] = _FastDecoder(numeric)


_rows = JsonRows()


def parse_lines(block: Block) -> Table:
    """Parse a block of JSON lines, with the decoders that all files share."""
    table = _rows.parse(block)
    if block.too_long:
        table.problems.append((block.first_line, TOO_LONG))
    return table


def _new_rows(path: Path, cursor: Any) -> Iterator[NewRows]:
    for block in new_lines(path, Position(*cursor), lambda line: parse_object(line) is not None):
        yield NewRows(parse_lines(block), block.end, block.restart, offset=block.end.offset)


def read_jsonl(request: ReadRequest, cursor: Any) -> Iterator[Chunk]:
    """Read the new points of a file with a JSON object on each line."""
    [path] = request.paths
    return read_rows(partial(_new_rows, path), request, cursor)
