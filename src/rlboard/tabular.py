"""Records as CSV that a spreadsheet cannot mistake for formulas."""

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@")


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


def rows_to_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def flatten(record: Mapping[str, Any]) -> dict[str, Any]:
    """`{"scores": {"final": 1}}` becomes `{"scores.final": 1}`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= (
            {f"{key}.{name}": item for name, item in value.items()}
            if isinstance(value, dict)
            else {key: value}
        )
    return flat


def records_to_csv(records: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> str:
    """`columns` come first, and are there even if there are no records."""
    flat = [flatten(record) for record in records]
    names = list(dict.fromkeys([*columns, *(key for record in flat for key in record)]))
    return rows_to_csv(names, ([record.get(name) for name in names] for record in flat))
