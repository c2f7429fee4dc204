"""Finding a table's delimiter and header, below whatever titles, comments and blank rows come first."""

import csv
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from rlboard.app.readers.formats.numbers import Numbers

MOST_LINES_ABOVE = 200
_DELIMITERS = ",;\t| "


class Header(NamedTuple):
    delimiter: str
    names: Sequence[str]
    line: int


def redecode(cell: str) -> str:
    """Files are split as Latin-1, which takes any byte. This gives a cell its real characters."""
    if cell.isascii():
        return cell
    data = cell.encode("latin-1")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def is_comment(cell: str) -> bool:
    """A spreadsheet's errors, such as #DIV/0!, start as comments do."""
    return cell.startswith("#") and not re.match(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|##)", cell)


def header_names(cells: Sequence[str]) -> list[str]:
    return [redecode(cell).strip().lstrip("\ufeff#").strip() for cell in cells]


def _count_numbers(cells: Sequence[str], delimiter: str) -> int:
    numbers, count = Numbers(delimiter), 0
    for cell in cells:
        with suppress(ValueError):
            count += numbers.read(redecode(cell)) is not None
    return count


def _try(lines: Sequence[str], delimiter: str, known: Collection[str]) -> tuple[int, int, Header] | None:
    """The row of names above the first row of numbers; and how many known names, and names, it has."""
    best: tuple[int, int, Header] | None = None
    for number, line in enumerate(lines, 1):
        comment = is_comment(line.lstrip('"'))
        try:
            cells = next(csv.reader([line.lstrip("# ")], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error:
            continue
        names = header_names(cells)
        score = sum(name.lower() in known for name in names), sum(map(bool, names))
        numbers = _count_numbers(cells, delimiter)
        # Some names may be numbers, as long as another shows that the row is a header.
        if score[1] >= 2 and (score[0] > numbers or not (numbers or comment or delimiter == " ")):
            if best is None or score[0] >= best[0]:
                best = (*score, Header(delimiter, names, number))
        elif best and not comment and numbers >= (1 if best[0] else 2):
            return best
    return None


def find_header(lines: Sequence[str], known: Collection[str]) -> Header | None:
    """None until a row of numbers shows which row is the header."""
    found = [each for delimiter in _DELIMITERS if (each := _try(lines[:MOST_LINES_ABOVE], delimiter, known))]
    return max(found, key=lambda each: (each[0], each[2].delimiter != " ", each[1]))[2] if found else None
