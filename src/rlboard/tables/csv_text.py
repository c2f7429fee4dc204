"""Writing records as CSV, in pieces, with cells that a spreadsheet cannot mistake for formulas."""

import csv
import io
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, repeat
from typing import Any

import msgspec

from rlboard.nested import flatten

_FORMULA_STARTS = ("=", "+", "-", "@")
_ROWS_AT_ONCE = 1000
_LINE_END = csv.excel.lineterminator


def _cell(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, bool | list | tuple | dict):
        value = json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and (
        value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))
    ):
        return f"'{value}"
    return value


def _lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def stream_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """Yield the header, and then the rows, many lines at a time."""
    yield _lines([columns])
    rows = iter(rows)
    while lines := _lines(islice(rows, _ROWS_AT_ONCE)):
        yield lines


def _cells(column: Any) -> Iterable[str]:
    if isinstance(column, list):
        # JSON spells numbers as CSV does, with null for those that are not finite, and is far quicker.
        return msgspec.json.encode(column).decode()[1:-1].replace("null", "").split(",") if column else []
    return repeat(_lines([[column, None]]).removesuffix("," + _LINE_END))


def stream_columns(names: Sequence[str], blocks: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """Yield the header, and then each block's rows.

    In a block, a list of numbers is a column. Any other value is repeated in all of that block's rows.
    """
    yield _lines([names])
    for block in blocks:
        rows = zip(*(_cells(block[name]) for name in names), strict=False)
        if lines := _LINE_END.join(map(",".join, rows)):
            yield lines + _LINE_END


def stream_records(records: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> Iterator[str]:
    """Yield records as rows. `columns` come first, and are in the header even if there are no records."""
    flat = [dict(flatten(record, levels=1)) for record in records]
    names = list(dict.fromkeys([*columns, *(key for record in flat for key in record)]))
    return stream_rows(names, ([record.get(name) for name in names] for record in flat))
