"""Numbers as spreadsheets write them, where `1.234` may be one and a bit, or over a thousand."""

import math
import re

_MISSING = frozenset({"", "-", "--", "na", "n/a", "null", "none", "true", "false"})
_SPACES = re.compile(r"(?<=\d)[ '\u00a0\u2009\u2019\u202f](?=\d{3}(?!\d))")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = {
    ".": re.compile(r"[-+]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?"),
}
# What Python prints for a scalar of torch or NumPy.
_WRAPPED = re.compile(r"(?:tensor|array|np\.\w+)\(([^(),]+)(?:,.*)?\)")
_OTHER = {".": ",", ",": "."}
_MAX_LENGTH = 400


class Numbers:
    """Reads one file's cells. Those that can be read only one way show which mark is its decimal one."""

    def __init__(self, delimiter: str, decimals: str = "") -> None:
        self._delimiter = delimiter
        self.decimals = decimals
        """The marks that have been seen as decimal marks."""
        self.ambiguous: dict[str, str] = {}
        """For each mark, the first cell that could have been read either way."""

    def is_decimal(self, mark: str) -> bool:
        if self.decimals:
            return mark in self.decimals
        return mark == "." or self._delimiter != ","

    def is_doubtful(self, mark: str) -> bool:
        """The file gives no clue, and this is not the decimal mark that goes with its delimiter."""
        return not self.decimals and mark != ("," if self._delimiter == ";" else ".")

    def read(self, cell: str) -> float | None:
        """None for an empty cell. Raises `ValueError` for text."""
        if "," not in cell and cell[-4:-3] != "." and "_" not in cell:
            try:
                value = float(cell)
            except ValueError:
                return self._read_slowly(cell)
            if "." not in self.decimals and "." in cell and not _AMBIGUOUS.fullmatch(cell.strip()):
                self.decimals += "."
            return value if math.isfinite(value) else math.nan
        return self._read_slowly(cell)

    def _read_slowly(self, cell: str) -> float | None:
        if len(cell) > _MAX_LENGTH:
            raise ValueError(cell)
        cell = _SPACES.sub("", cell.strip().removeprefix("'").replace("\u2212", "-"))
        if wrapped := _WRAPPED.fullmatch(cell):
            return self.read(wrapped[1])
        if cell.lower() in _MISSING:
            return None
        if found := _AMBIGUOUS.fullmatch(cell):
            self.ambiguous.setdefault(found[1], cell)
            decimal = found[1] if self.is_decimal(found[1]) else _OTHER[found[1]]
        else:
            decimal = next((mark for mark, pattern in _GROUPED.items() if pattern.fullmatch(cell)), "")
            if not decimal:
                raise ValueError(cell)
        value = float(cell.replace(_OTHER[decimal], "").replace(",", "."))
        if not found and decimal not in self.decimals and ("." in cell or "," in cell):
            self.decimals += decimal
        return value if math.isfinite(value) else math.nan
