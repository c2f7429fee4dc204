"""Parsing delimited text into tables, as scripts write it and as spreadsheets save it."""

import csv
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.formats.limits import MAX_KEYS
from rlboard.app.readers.formats.tables.csv_header import (
    MAX_HEADER_LINES,
    Header,
    find_header,
    header_names,
    is_comment,
    numbered_columns,
)
from rlboard.app.readers.formats.tables.csv_numbers import ColumnReader, Marks
from rlboard.app.readers.formats.tables.runs import NewRows, read_rows
from rlboard.app.readers.formats.tables.table import Rows, Table
from rlboard.app.readers.formats.tail import MAX_LINE_BYTES, TOO_LONG, Block, Position, new_lines
from rlboard.app.readers.protocol import Chunk, ReadRequest
from rlboard.naming.names import is_known, simple, step_rank
from rlboard.spec.validation import quote

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))

_NUMBERS = msgspec.json.Decoder(list[float])
_REPLACEMENT_CHARACTER = "\ufffd".encode()


class _State(msgspec.Struct, omit_defaults=True):
    position: Position = Position()
    delimiter: str = ""
    names: list[str] = []
    pending: str = ""
    """The start of a row that has not ended yet."""
    marks: dict[str, Marks] = {}
    provisional: bool = False
    """Whether the last row had every cell but no newline, so that its last number may yet grow."""

    def at_the_start(self) -> "_State":
        """Return the state for reading the file again, keeping what is known about its decimal marks."""
        return _State(marks={name: Marks(marks.decimal) for name, marks in self.marks.items()})


def _lines(text: str) -> list[str]:
    *whole, rest = text.split("\n")
    return [line + "\n" for line in whole] + ([rest] if rest else [])


def _is_whole_line(line: bytes) -> bool:
    """Whether a last line may be complete. One that ends inside a character is still being written."""
    return not line.endswith(_REPLACEMENT_CHARACTER)


class _Parser:
    """Turns one block's text into a table, and advances `state`."""

    def __init__(self, state: _State, is_known: Callable[[str], bool]) -> None:
        self._state, self._is_known = state, is_known
        self.problems: list[tuple[int, str]] = []
        self.misread_earlier = False
        """Whether a cell has shown that earlier ones of its column were read with the wrong mark."""

    def set_names(self, line: int, names: Sequence[str]) -> None:
        self._state.names = list(names)
        if len(set(filter(None, names))) < sum(map(bool, names)):
            self.problems.append((line, "has two columns of one name, of which the first is used"))

    def column_reader(self, name: str) -> ColumnReader:
        marks = self._state.marks.setdefault(name, Marks())
        return ColumnReader(marks, self._state.delimiter, is_step=step_rank(name) is not None)

    def parse(self, text: str, first_line: int) -> Table:
        whole, newline, rest = text.rpartition("\n")
        tables = []
        if newline and (regular := self._regular(whole + newline, first_line)):
            tables, text, first_line = [regular], rest, first_line + len(regular)
        table = Table.joined([*tables, *self._irregular(_lines(text), first_line)])
        table.problems = self.problems
        return table

    def _regular(self, text: str, first_line: int) -> Table | None:
        """Parse text in which every line is a full row, far faster than `csv` does.

        Returns None for other text.
        """
        delimiter, names = self._state.delimiter, self._state.names
        if delimiter == " " or len(names) < 2 or '"' in text or "#" in text:
            return None
        data = np.frombuffer(text.encode(), np.uint8)
        ends = np.flatnonzero((data == ord(delimiter)) | (data == ord("\n")))
        is_newline = data[ends] == ord("\n")
        line_ends = ends[len(names) - 1 :: len(names)]
        if not np.array_equal(ends[is_newline], line_ends):
            return None
        has_blank_row = (np.diff(line_ends, prepend=-1) == len(names)).any()
        if has_blank_row or max(names, key=lambda name: (self._is_known(name), len(name))) in text:
            return None
        lines = np.arange(first_line, first_line + len(line_ends))
        with_points = np.bincount(np.searchsorted(ends, np.flatnonzero(data == ord("."))) % len(names))
        if (numbers := self._plain_numbers(text, np.flatnonzero(with_points).tolist())) is not None:
            return Table(lines, {name: (None, values) for name, values in zip(names, numbers, strict=True)})
        cells = text[:-1].replace("\n", delimiter).split(delimiter)
        return self._table(lines, [cells[place :: len(names)] for place in range(len(names))])

    def _plain_numbers(self, text: str, with_points: list[int]) -> list[NDArray[np.float64]] | None:
        """Return the columns if every cell is a JSON number and every dot is known to be a decimal mark."""
        state = self._state
        if len(set(filter(None, state.names))) < len(state.names) or len(state.names) > MAX_KEYS:
            return None
        if any("." not in state.marks.get(state.names[place], Marks()).decimal for place in with_points):
            return None
        if state.delimiter != "," and "," in text:
            return None
        cells = text[:-1].replace("\n", ",").replace(state.delimiter, ",")
        try:
            numbers = _NUMBERS.decode(f"[{cells}]")
        except msgspec.DecodeError:
            return None
        values = np.frombuffer(struct.Struct(f"{len(numbers)}d").pack(*numbers))
        return [column.copy() for column in values.reshape(-1, len(state.names)).T]

    def _records(self, lines: list[str], first_line: int) -> Iterator[tuple[int, list[str]]]:
        state, ran_out = self._state, []

        def feed() -> Iterator[str]:
            yield from lines
            ran_out.append(True)

        reader = csv.reader(feed(), delimiter=state.delimiter, skipinitialspace=True)
        # The number of the last line, if it has no newline yet.
        unterminated = len(lines) if lines and not lines[-1].endswith("\n") else 0
        start = 0
        while start < len(lines):
            try:
                cells = next(reader)
            except csv.Error as error:
                self.problems.append((first_line + start, f"is not CSV ({error}), and was skipped"))
                cells = []
            state.provisional = reader.line_num == unterminated
            if ran_out or (state.provisional and len(cells) != len(state.names)):
                state.pending, state.provisional = "".join(lines[start:]), False
                return
            yield first_line + start, cells
            start = reader.line_num

    def _irregular(self, lines: list[str], first_line: int) -> Iterator[Table]:
        """Yield a table for each header, without comments, blank rows and rows of the wrong length."""
        numbers: list[int] = []
        rows: list[list[str]] = []
        names = self._state.names
        named = set(filter(None, names))
        for line, cells in self._records(lines, first_line):
            first = next(filter(None, map(str.strip, cells)), "")
            if not first or is_comment(first):
                continue
            if not named.isdisjoint(cells) and self._is_header(header_names(cells)):
                # A script that was started again wrote its header again.
                yield self._table(np.array(numbers, np.int64), list(zip(*rows, strict=True)))
                self.set_names(line, header_names(cells))
                numbers, rows, names = [], [], self._state.names
                named = set(filter(None, names))
                continue
            if len(cells) != len(names):
                if len(cells) < len(names) - names.count("") or any(map(str.strip, cells[len(names) :])):
                    cause = f"has {len(cells)} cells for {len(names)} columns, and was skipped"
                    self.problems.append((line, cause))
                    continue
                cells = (cells + [""] * len(names))[: len(names)]
            numbers.append(line)
            rows.append(cells)
        if rows:
            yield self._table(np.array(numbers, np.int64), list(zip(*rows, strict=True)))

    def _is_header(self, cells: list[str]) -> bool:
        names = self._state.names
        if all(map(str.isdigit, names)):
            return False
        return cells == names or sum(map(self._is_known, cells)) > 1

    def _table(self, lines: Rows, columns: Sequence[Sequence[str]]) -> Table:
        table = Table(lines, {})
        for name, cells in zip(self._state.names[: MAX_KEYS + 3], columns, strict=False):
            if not name or name in table.columns:
                continue
            reader = self.column_reader(name)
            earlier = {mark: reader.is_decimal(mark) for mark in reader.marks.ambiguous}
            table.columns[name], texts = reader.read(cells)
            self.misread_earlier |= any(reader.is_decimal(mark) != was for mark, was in earlier.items())
            if texts:
                table.texts[name] = texts
                self._report_texts(table, name)
        return table

    def _report_texts(self, table: Table, name: str) -> None:
        if not self._is_known(name):
            return
        where, texts = table.texts[name]
        for place in np.flatnonzero(~np.isin(np.asarray(where), table.rows_with(name))).tolist():
            line = int(table.lines[where][place])
            cause = f"has {quote(texts[place])} for {quote(name)}, which is not a number"
            self.problems.append((line, cause))


class CsvFile:
    """A delimited text file that may be growing.

    `is_known` recognises the names that mark a row as the header. `header` names the columns of a file with
    none.
    """

    def __init__(self, path: Path, is_known: Callable[[str], bool], header: Sequence[str] = ()) -> None:
        self._path, self._is_known, self._header = path, is_known, header

    def new_rows(self, cursor: Any) -> Iterator[NewRows]:
        """Yield the rows after a cursor, which is empty at first."""
        state = msgspec.convert(cursor, _State)
        start_again = _State() if state.provisional else None
        while True:
            if start_again:
                state, start_again = start_again, None
                yield NewRows(Table.from_rows([]), state, restart=True)
            for block in new_lines(self._path, state.position, _is_whole_line):
                if block.restart:
                    start_again = _State(block.end)
                    break
                parser = _Parser(state, self._is_known)
                table = self._parse(block, state, parser)
                if table is None:
                    yield NewRows(Table.from_rows([]), {}, notes=self._why_no_rows(block))
                    return
                if parser.misread_earlier:
                    start_again = state.at_the_start()
                    break
                yield NewRows(table, state, notes=self._notes(state, parser), offset=block.end.offset)
            if not start_again:
                return

    def _find_header(self, lines: list[str]) -> Header | None:
        numbered = numbered_columns(lines)
        if numbered and len(self._header) == len(numbered.names):
            return numbered._replace(names=self._header)
        header = find_header(lines, self._is_known)
        # A header that is a comment, as `numpy.savetxt` writes it, comes before the first row.
        is_above = header and all(is_comment(line) or not line.strip() for line in lines[: header.line])
        return header if is_above else numbered or header

    def _parse(self, block: Block, state: _State, parser: _Parser) -> Table | None:
        """Parse a block, or return None if no header has been found yet."""
        first_line = block.first_line - state.pending.count("\n")
        text, state.pending = state.pending + block.lines.decode().replace("\r", ""), ""
        if not state.delimiter:
            parts = text.split("\n", MAX_HEADER_LINES)
            header = self._find_header([f"{line}\n" for line in parts[:MAX_HEADER_LINES]])
            if header is None:
                return None
            state.delimiter, text = header.delimiter, "\n".join(parts[header.line :])
            first_line += header.line
            parser.set_names(first_line - 1, header.names)
        table = parser.parse(text, first_line)
        if block.too_long or len(state.pending) > MAX_LINE_BYTES:
            table.problems.append((first_line, TOO_LONG))
            state.pending = ""
        state.position = block.end
        state.marks = {name: marks for name, marks in state.marks.items() if marks != Marks()}
        return table

    @staticmethod
    def _why_no_rows(block: Block) -> list[str]:
        filled = [line for line in block.lines.split(b"\n", 999) if line.strip()[:1] not in (b"", b"#")]
        if len(filled) > 1 or block.too_long:
            return [f"has no header above a row of numbers in its first {MAX_HEADER_LINES} lines"]
        return []

    @staticmethod
    def _notes(state: _State, parser: _Parser) -> list[str]:
        notes = [
            f"has in {quote(name)} {warning}; if that is wrong, save it without thousands separators"
            for name, marks in list(state.marks.items())
            if marks.ambiguous
            for warning in parser.column_reader(name).ambiguity_warnings()
        ]
        if unread := state.pending.count("\n"):
            opened = state.position.line - unread
            notes.append(f"line {opened} opens a quote that is not closed; the rest waits for that")
        return notes


def read_csv(request: ReadRequest, cursor: Any) -> Iterator[Chunk]:
    """Read the new points of a CSV or TSV file."""
    [path] = request.paths
    chosen = {simple(key) for key in (request.keys.step, request.keys.returns) if key and not key.isdigit()}
    file = CsvFile(path, lambda name: is_known(name) or simple(name) in chosen, request.source.header)
    return read_rows(file.new_rows, request, cursor)
