"""Finding a table's delimiter and header, below whatever titles, comments and blank rows come first."""

import csv
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rlboard.app.readers.formats.tables.csv_numbers import is_number

MAX_HEADER_LINES = 200
_DELIMITERS = ",;\t| "
_MAX_CELLS_EXAMINED = 200


class Header(NamedTuple):
    """A table's delimiter and column names."""

    delimiter: str
    names: Sequence[str]
    line: int
    """The last line above the rows."""


def is_comment(cell: str) -> bool:
    """Whether a cell starts a comment. A spreadsheet's errors, such as #DIV/0!, do not."""
    return cell.startswith("#") and not re.match(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|##)", cell)


def header_names(cells: Sequence[str]) -> list[str]:
    return [cell.strip().lstrip("\ufeff#").strip() for cell in cells]


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line.lstrip("# ")], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


class _Candidate(NamedTuple):
    known_names: int
    names: int
    header: Header


def _with_delimiter(
    lines: Sequence[str], delimiter: str, is_known: Callable[[str], bool]
) -> _Candidate | None:
    """Find the row of names above the first row of numbers, assuming this delimiter."""
    best: _Candidate | None = None
    for number, line in enumerate(lines, 1):
        comment = is_comment(line.lstrip('"'))
        cells = _cells(line, delimiter)
        names = header_names(cells)
        known, filled = sum(map(is_known, names)), sum(map(bool, names))
        numbers = sum(map(is_number, list(filter(None, cells))[:_MAX_CELLS_EXAMINED]))
        # Some names may be numbers, as long as another shows that the row is a header.
        is_all_text = filled >= 2 and not (numbers or comment or delimiter == " ")
        is_row = best and best.known_names and numbers and len(cells) == len(best.header.names)
        if (known > numbers and not is_row) or is_all_text:
            if best is None or known >= best.known_names:
                best = _Candidate(known, filled, Header(delimiter, names, number))
        elif best and not comment and numbers >= (1 if best.known_names else 2):
            return best if best.names > 1 or filled == 1 else None
    return None


def find_header(lines: Sequence[str], is_known: Callable[[str], bool]) -> Header | None:
    """Find the header and the delimiter.

    Returns None until a row of numbers shows which row is the header.
    """
    lines = lines[:MAX_HEADER_LINES]
    text = "".join(lines)
    delimiters = [delimiter for delimiter in _DELIMITERS if delimiter in text or delimiter == ","]
    found = filter(None, (_with_delimiter(lines, delimiter, is_known) for delimiter in delimiters))
    best = max(found, key=lambda row: (row.known_names, row.header.delimiter != " ", row.names), default=None)
    return best.header if best else None


def numbered_columns(lines: Sequence[str]) -> Header | None:
    """Name the columns 1, 2 and so on if the table starts with a row of numbers. Otherwise return None."""
    filled = (line for line in lines[:MAX_HEADER_LINES] if line.strip() and not is_comment(line))
    first = next(filled, "").strip()
    # The comma is tried last, since it may be a decimal mark.
    for delimiter in (mark for mark in ";\t|, " if mark in first or mark == " "):
        cells = _cells(first, delimiter)
        if cells and all(map(is_number, cells[:_MAX_CELLS_EXAMINED])):
            return Header(delimiter, [str(place) for place in range(1, len(cells) + 1)], 0)
    return None
