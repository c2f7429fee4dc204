"""The columns and first rows of a table, as the readers parse them."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from rlboard.app.readers.files import peek_text
from rlboard.app.readers.folders.tables import is_json_lines
from rlboard.app.readers.formats.tables.csv_numbers import is_number
from rlboard.app.readers.formats.tables.csv_rows import CsvFile
from rlboard.app.readers.formats.tables.json_documents import document_table
from rlboard.app.readers.formats.tables.json_rows import parse_lines
from rlboard.app.readers.formats.tables.table import Table
from rlboard.app.readers.formats.tail import Position, new_lines
from rlboard.app.readers.protocol import LogSource
from rlboard.app.readers.values import clean_text
from rlboard.credentials import hide_credentials, hide_in_text
from rlboard.naming.names import is_known
from rlboard.usercode.data_files import Stamp, stamp_of

TABLE_FORMATS = ("csv", "jsonl", "json")
FIRST_ROWS = 5
_LONGEST_CELL = 200


@dataclass(frozen=True)
class TableHead:
    """A table's columns and first rows."""

    columns: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    """The columns that hold numbers."""
    rows: list[list[str]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    """The start of the file as it is, if no rows were found."""


def _csv_start(path: Path, header: tuple[str, ...], text: str) -> Table:
    """Parse the start of a CSV file.

    A header of unknown names may not stand out, so line one is tried too.
    """
    first_line = text.strip("# \r\n").partition("\n")[0]
    cells = re.split("[,;\t|]" if re.search("[,;\t|]", first_line) else " ", first_line)
    first_names = {name for cell in cells if (name := cell.strip('" \r')) and not is_number(name)}
    for marks_header in (is_known, first_names.__contains__):
        for rows in CsvFile(path, marks_header, header).new_rows({}):
            if len(rows.table):
                return rows.table
            if not rows.restart:
                break
    return Table.from_rows([])


def _start(path: Path, kind: str, header: tuple[str, ...], text: str) -> Table:
    """Parse the first block of a file, or the whole of a JSON document."""
    if kind == "csv":
        return _csv_start(path, header, text)
    if kind == "json" and not is_json_lines(text):
        return document_table(path)
    blocks = (block for block in new_lines(path, Position(), lambda _: True) if not block.restart)
    return next(map(parse_lines, blocks), Table.from_rows([]))


def _cells(table: Table, column: str) -> list[str]:
    codes, names = table.categories(column)
    return [
        hide_credentials(names[code], column)[:_LONGEST_CELL] if code >= 0 else "" for code in codes.tolist()
    ]


def _columns(table: Table, text: str) -> list[str]:
    """The columns in the file's order. Rows of JSON keep texts apart from numbers, which loses that order."""
    filled = set(table.all_keys)
    if table.columns.keys() >= filled:
        return [key for key in table.columns if key in filled]
    places = {key: text.find(f'"{key.partition("/")[0]}"') for key in table.all_keys}
    return sorted(places, key=lambda key: (places[key] < 0, places[key]))


@lru_cache(maxsize=128)
def _head(path: Path, kind: str, header: tuple[str, ...], stamp: Stamp) -> TableHead:
    text, table = peek_text(path), Table.from_rows([])
    with suppress(OSError, ValueError, RecursionError):
        table = _start(path, kind, header, text)
    if not table.numeric_keys:
        lines = map(hide_in_text, text.splitlines()[:FIRST_ROWS])
        return TableHead(lines=[clean_text(line[:_LONGEST_CELL]) for line in lines])
    columns, first = _columns(table, text), table.between(0, FIRST_ROWS)
    rows = zip(*(_cells(first, column) for column in columns), strict=True)
    return TableHead(columns, table.numeric_keys, list(map(list, rows)))


def read_head(path: str, source: LogSource) -> TableHead:
    """Read the head of a table. The result is cached until the file changes."""
    try:
        return _head(Path(path), source.format, source.header, stamp_of(path))
    except OSError:
        return TableHead()
