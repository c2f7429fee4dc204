"""Tables of text, as scripts write them and as spreadsheets save them."""

import csv
import dataclasses
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rlboard.app.readers.aliases import KNOWN_KEYS
from rlboard.app.readers.formats.csv_header import (
    MOST_LINES_ABOVE,
    find_header,
    header_names,
    is_comment,
    redecode,
)
from rlboard.app.readers.formats.numbers import Numbers
from rlboard.app.readers.formats.table import TOO_LONG, Table, to_batch
from rlboard.app.readers.formats.tail import MAX_LINE_BYTES, Block, Position, new_lines
from rlboard.app.readers.protocol import Batch, Keys
from rlboard.spec.validation import quote

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))


@dataclass
class _State:
    position: Sequence[Any] = ()
    delimiter: str = ""
    names: Sequence[str] = ()
    pending: bytes = b""
    """The start of a row that has not ended yet."""
    decimals: str = ""
    ambiguous: dict[str, str] = field(default_factory=dict)
    provisional: bool = False
    """The last row had every cell but no newline, so its last number may yet grow."""


class Rows(NamedTuple):
    table: Table
    cursor: dict[str, Any]
    restart: bool = False
    notes: Sequence[str] = ()


class _Parser:
    def __init__(self, state: _State, known: Collection[str]) -> None:
        self.state, self._known = state, known
        self.numbers = Numbers(state.delimiter, state.decimals)
        self.numbers.ambiguous = dict(state.ambiguous)
        self.problems: list[tuple[int, str]] = []

    def _records(self, lines: list[str], first_line: int) -> Iterator[tuple[int, list[str]]]:
        state, ran_out = self.state, []

        def feed() -> Iterator[str]:
            yield from lines
            ran_out.append(True)

        reader = csv.reader(feed(), delimiter=state.delimiter, skipinitialspace=True)
        start = 0
        while start < len(lines):
            try:
                cells = next(reader)
            except csv.Error as error:
                self.problems.append((first_line + start, f"is not CSV ({error}), and was skipped"))
                cells = []
            unterminated = reader.line_num == len(lines) and not lines[-1].endswith("\n")
            if ran_out or (unterminated and len(cells) != len(state.names)):
                state.pending = "".join(lines[start:]).encode("latin-1")
                return
            state.provisional = unterminated
            yield first_line + start, cells
            start = reader.line_num

    def _numbers(self, line: int, cells: list[str]) -> dict[str, float]:
        row: dict[str, float] = {}
        for name, cell in zip(self.state.names, cells, strict=False):
            if not cell or not name or name in row:
                continue
            try:
                if (value := self.numbers.read(redecode(cell))) is not None:
                    row[name] = value
            except ValueError:
                if name.lower() in self._known:
                    self.problems.append(
                        (line, f"has {quote(redecode(cell))} for {quote(name)}, which is not a number")
                    )
        return row

    def set_names(self, line: int, names: Sequence[str]) -> None:
        self.state.names = names
        if len(set(filter(None, names))) < sum(map(bool, names)):
            self.problems.append((line, "has two columns of one name, of which the first is used"))

    def rows(self, lines: list[str], first_line: int) -> Iterator[tuple[int, dict[str, float]]]:
        for line, cells in self._records(lines, first_line):
            names, filled = self.state.names, [cell for cell in cells if cell.strip()]
            if not filled or is_comment(filled[0]):
                continue
            if sum(cell.strip().lower() in self._known for cell in cells) > 1 or cells == names:
                # A script that was started again wrote its header again.
                self.set_names(line, header_names(cells))
            elif len(cells) < len(names) - list(names).count("") or any(map(str.strip, cells[len(names) :])):
                self.problems.append(
                    (line, f"has {len(cells)} cells for {len(names)} columns, and was skipped")
                )
            else:
                yield line, self._numbers(line, cells)


def _split(data: bytes) -> list[str]:
    *whole, rest = data.decode("latin-1").replace("\r", "").split("\n")
    return [line + "\n" for line in whole] + ([rest] if rest else [])


def _notes(state: _State, numbers: Numbers, next_line: int) -> list[str]:
    notes = [
        f"has numbers such as {cell}, whose {mark!r} was taken to "
        f"{'be the decimal mark' if numbers.is_decimal(mark) else 'separate thousands'}; "
        "if that is wrong, save it without thousands separators"
        for mark, cell in numbers.ambiguous.items()
        if numbers.is_doubtful(mark)
    ]
    if unread := state.pending.count(b"\n"):
        notes.append(f"line {next_line - unread} opens a quote that is not closed; the rest waits for that")
    return notes


def _parse(block: Block, state: _State, known: Collection[str]) -> tuple[Rows, bool] | None:
    """The block's rows, and whether what it shows changes how earlier numbers read. None without a header."""
    first_line = block.first_line - state.pending.count(b"\n")
    lines, header = _split(state.pending + block.lines), None
    state.pending = b""
    if not state.delimiter:
        if not (header := find_header(lines, known)):
            return None
        state.delimiter, lines, first_line = header.delimiter, lines[header.line :], first_line + header.line
    before = Numbers(state.delimiter, state.decimals)
    parser = _Parser(state, known)
    if header:
        parser.set_names(first_line - 1, header.names)
    table = Table.from_rows(parser.rows(lines, first_line))
    table.problems, numbers = parser.problems, parser.numbers
    if block.too_long or len(state.pending) > MAX_LINE_BYTES:
        table.problems.append((first_line, TOO_LONG))
        state.pending = b""
    state.position, state.decimals, state.ambiguous = block.end, numbers.decimals, numbers.ambiguous
    # With both marks seen, cells in between were read when only one had been.
    changed = numbers.decimals != before.decimals and any(
        len(numbers.decimals) > 1 or numbers.is_decimal(mark) != before.is_decimal(mark)
        for mark in numbers.ambiguous
    )
    return Rows(table, dataclasses.asdict(state), notes=_notes(state, numbers, block.end.line)), changed


def new_rows(path: Path, cursor: dict[str, Any], known: Collection[str]) -> Iterator[Rows]:
    """`known` are the names, in lower case, that mark a row as the header."""
    state = _State(**cursor)
    start_again = _State() if state.provisional else None
    while True:
        if start_again:
            state, start_again = start_again, None
            yield Rows(Table.from_rows([]), dataclasses.asdict(state), restart=True)
        for block in new_lines(path, Position(*state.position), lambda line: True):
            if block.restart:
                start_again = _State()
                break
            if not (parsed := _parse(block, state, known)):
                filled = [
                    line for line in block.lines.split(b"\n", 999) if line.strip()[:1] not in (b"", b"#")
                ]
                has_rows = len(filled) > 1 or block.too_long
                lack = f"has no header above a row of numbers in its first {MOST_LINES_ABOVE} lines"
                yield Rows(Table.from_rows([]), {}, notes=[lack] if has_rows else [])
                return
            if parsed[1]:
                start_again = _State(decimals=state.decimals)
                break
            yield parsed[0]
        if not start_again:
            return


def read_csv(paths: Sequence[Path], cursor: dict[str, Any], keys: Keys) -> Iterator[Batch]:
    [path] = paths
    steps = cursor.get("steps", {})
    for rows in new_rows(path, cursor.get("rows", {}), KNOWN_KEYS | {key.lower() for key in keys if key}):
        batch = to_batch(rows.table, {} if rows.restart else steps, keys.step, path.name)
        steps, batch.restart = batch.cursor, rows.restart
        batch.cursor, batch.notes = (
            {"rows": rows.cursor, "steps": steps},
            [f"{path.name} {note}" for note in rows.notes],
        )
        yield batch
