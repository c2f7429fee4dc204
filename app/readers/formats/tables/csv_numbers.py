"""Parsing numbers as spreadsheets write them, where `1.234` may mean about one or over a thousand."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from rlboard.app.readers.formats.tables.table import Column, text_column
from rlboard.numeric import to_number

_MISSING = frozenset({"", "-", "--", "na", "n/a", "null", "none"})
_SPACES = re.compile(r"(?<=\d)[ '\u00a0\u2009\u2019\u202f](?=\d{3}(?!\d))")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = {
    ".": re.compile(r"[-+]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?"),
}
# What Python prints for a scalar of torch or NumPy, or for a list of one.
_WRAPPED = re.compile(r"(?:tensor|array|np\.\w+)\(\[?([^()\[\],]+)\]?(?:,[^\]]*)?\)|\[([^\[\], ]+) ?\]")
_OTHER = {".": ",", ",": "."}
_MAX_LENGTH = 400


class Marks(msgspec.Struct, omit_defaults=True):
    """What one column's cells have shown about its decimal mark. Each column is decided by itself."""

    decimal: str = ""
    """The marks that have been seen in cells that can be read only one way."""
    ambiguous: dict[str, str] = {}
    """For each mark, the first cell that could be read either way."""


class _Cell(NamedTuple):
    digits: str
    decimal: str = ""
    """The decimal mark that it shows."""
    ambiguous: str = ""
    """Its one mark, if that could also separate thousands."""


def _examine(cell: str) -> _Cell | None:
    """Parse a cell as far as is possible without the rest of its column.

    Returns None if it is not a number.
    """
    if len(cell) > _MAX_LENGTH:
        return None
    cell = unicodedata.normalize("NFKC", cell).strip().removeprefix("'").replace("\u2212", "-")
    cell = _SPACES.sub("", cell)
    if wrapped := _WRAPPED.fullmatch(cell):
        inner = (wrapped[1] or wrapped[2]).strip()
        return _Cell(inner, ".") if _is_float(inner) else None
    if found := _AMBIGUOUS.fullmatch(cell):
        return _Cell(cell, ambiguous=found[1])
    if _is_float(cell):
        return _Cell(cell, "." if "." in cell else "")
    for mark, pattern in _GROUPED.items():
        if pattern.fullmatch(cell) and _is_float(digits := cell.replace(_OTHER[mark], "").replace(",", ".")):
            return _Cell(digits, mark)
    return None


def _is_float(text: str) -> bool:
    return "_" not in text and to_number(text) is not None


def is_number(cell: str) -> bool:
    return _examine(cell) is not None


class ColumnReader:
    """Reads the cells of one column, and records in `marks` what they show about the decimal mark."""

    def __init__(self, marks: Marks, delimiter: str, is_step: bool) -> None:
        self.marks, self._delimiter, self._is_step = marks, delimiter, is_step

    def is_decimal(self, mark: str) -> bool:
        """Whether a mark is this column's decimal mark, and not a separator of thousands."""
        if self.marks.decimal:
            return mark in self.marks.decimal
        if self._is_step:
            # Steps are whole, so the mark separates thousands, unless it is that of `%.3f`.
            return mark == "." and self._delimiter != ";"
        return mark == "." or self._delimiter != ","

    def ambiguity_warnings(self) -> list[str]:
        """Describe the marks whose meaning neither the column nor the delimiter settles."""
        if self.marks.decimal or (self._is_step and self._delimiter in ",;"):
            return []
        usual = "," if self._delimiter == ";" else "."
        return [
            f"numbers such as {cell}, whose {mark!r} was taken to "
            + ("be the decimal mark" if self.is_decimal(mark) else "separate thousands")
            for mark, cell in self.marks.ambiguous.items()
            if mark != usual or (self._is_step and self.is_decimal(mark))
        ]

    def read(self, cells: Sequence[str]) -> tuple[Column, Column | None]:
        """Return the column's numbers, and any of its cells that are not plain numbers."""
        where = None
        if not all(cells):
            where = np.flatnonzero(np.fromiter(map(bool, cells), bool, len(cells)))
            cells = list(filter(None, cells))
        if (values := self._read_plain(cells)) is not None:
            return (where, values), None
        rows = np.arange(len(cells)) if where is None else where
        numbers = self._read_each(list(dict.fromkeys(cells)))
        is_numeric = np.fromiter(map(numbers.__contains__, cells), bool, len(cells))
        values = np.array([numbers[cell] for cell in cells if cell in numbers], np.float64)
        texts = {
            cell: cell.strip()
            for cell in set(cells)
            if cell.strip().lower() not in _MISSING and not (cell in numbers and _is_float(cell))
        }
        is_text = np.fromiter(map(texts.__contains__, cells), bool, len(cells))
        written = text_column(rows[is_text], [texts[cell] for cell in cells if cell in texts])
        return (rows[is_numeric], values), written

    def _read_plain(self, cells: Sequence[str]) -> np.ndarray | None:
        """Read numbers with at most one kind of mark, which is many times faster.

        Returns None for any others.
        """
        text = "\n".join(cells)
        mark = next((mark for mark in ",." if mark in text), "")
        if "_" in text or (mark == "," and ("." in text or self._delimiter == ",")):
            return None
        try:
            plain = [cell.replace(",", ".") for cell in cells] if mark == "," else cells
            values = np.fromiter(map(float, plain), np.float64, len(cells))
        except ValueError:
            return None
        if mark and mark not in self.marks.decimal:
            marked = [cell.strip() for cell in cells if mark in cell]
            if all(map(_AMBIGUOUS.fullmatch, marked)):
                self.marks.ambiguous.setdefault(mark, marked[0])
            else:
                self.marks.decimal += mark
        if mark and not self.is_decimal(mark):
            return None
        values[np.isinf(values)] = np.nan
        return values

    def _read_each(self, cells: list[str]) -> dict[str, float]:
        examined = {cell: found for cell in cells if (found := _examine(cell))}
        for found in examined.values():
            if found.ambiguous:
                self.marks.ambiguous.setdefault(found.ambiguous, found.digits)
            elif found.decimal not in self.marks.decimal:
                self.marks.decimal += found.decimal
        return {cell: self._value(found) for cell, found in examined.items()}

    def _value(self, cell: _Cell) -> float:
        digits = cell.digits
        if cell.ambiguous:
            digits = digits.replace(cell.ambiguous, "." if self.is_decimal(cell.ambiguous) else "")
        value = float(digits)
        return value if math.isfinite(value) else math.nan
