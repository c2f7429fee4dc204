"""One result as JSON, or with `format=csv` as a file for a spreadsheet."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from fastapi import Depends, Response

from rlboard.errors import InvalidInput
from rlboard.tabular import records_to_csv, rows_to_csv

T = TypeVar("T")

DEFAULT_LIMIT = 100


@dataclass(frozen=True)
class Export:
    csv: bool

    def limit(self, asked: int | None) -> int | None:
        """A file has no place to say that there is more, so unless asked it leaves nothing out."""
        return DEFAULT_LIMIT if asked is None and not self.csv else asked

    def table(self, asked: T | None, default: T) -> T:
        """Which of an answer's tables a file is to hold."""
        if asked and not self.csv:
            raise InvalidInput("table", "goes with format=csv; JSON has every table")
        return asked or default

    def respond(self, result: object, filename: str, to_csv: Callable[[], str]) -> Response:
        if not self.csv:
            return Response(msgspec.json.encode(result), media_type="application/json")
        headers = {"Content-Disposition": f'attachment; filename="{filename}.csv"'}
        return Response(to_csv(), headers=headers, media_type="text/csv")


async def _export(format: Literal["json", "csv"] = "json") -> Export:
    return Export(format == "csv")


ExportQuery = Annotated[Export, Depends(_export)]


def records_csv(records: Sequence[Any], first: Sequence[str]) -> str:
    return records_to_csv(msgspec.to_builtins(records), first)


def columns_csv(curves: Iterable[Mapping[str, Any]], names: Sequence[str]) -> str:
    """One row for each point. A field that is not a list is the same in each of its curve's rows."""
    columns = (
        [curve[name] if isinstance(curve[name], list) else repeat(curve[name]) for name in names]
        for curve in curves
    )
    return rows_to_csv(names, (row for each in columns for row in zip(*each, strict=False)))
