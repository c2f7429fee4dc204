"""Sends a result as JSON, or as a download in CSV, Markdown or LaTeX. Long responses are streamed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from fastapi import Depends, Response
from fastapi.responses import StreamingResponse

from rlboard.errors import InvalidInput
from rlboard.tables.csv_text import stream_records
from rlboard.tables.formats import TABLE_FORMATS
from rlboard.tables.records import records_table
from rlboard.tables.table import MOST_ROWS, Table

T = TypeVar("T")
ToCsv = Callable[[], Iterator[str]]
ToTables = Callable[[], Iterable[Table]]

DEFAULT_LIMIT = 100
_CHUNK_BYTES = 1 << 20


def _chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Join small pieces into large chunks, since Starlette fetches each chunk from a thread."""
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    if chunk:
        yield bytes(chunk)


def _response(pieces: Iterable[bytes], media_type: str, headers: dict[str, str] | None = None) -> Response:
    """Send a short body whole, with its length. A long one is generated as the client reads it."""
    chunks = _chunks(pieces)
    first = list(islice(chunks, 2))
    if len(first) < 2:
        return Response(b"".join(first), headers=headers, media_type=media_type)
    return StreamingResponse(chain(first, chunks), headers=headers, media_type=media_type)


@dataclass(frozen=True)
class ResponseFormat:
    """The format that a request asks for with its `format` parameter."""

    name: str

    @property
    def csv(self) -> bool:
        return self.name == "csv"

    @property
    def is_json(self) -> bool:
        return self.name == "json"

    def limit(self, requested: int | None) -> int | None:
        """Return the row limit. CSV has none by default, since a file cannot say that rows are missing."""
        if requested is not None or self.csv:
            return requested
        return DEFAULT_LIMIT if self.is_json else MOST_ROWS

    def table(self, requested: T | None, default: T) -> T:
        """Return which of a result's tables goes into the file."""
        if requested and self.is_json:
            raise InvalidInput("table", "goes with format=csv, markdown or latex; JSON has every table")
        return requested or default

    def respond(self, result: object, filename: str, to_csv: ToCsv, to_tables: ToTables) -> Response:
        """Send `result` as JSON, or the lines that `to_csv` yields, or the tables that `to_tables` makes."""
        return self.stream(lambda: [msgspec.json.encode(result)], filename, to_csv, to_tables)

    def respond_records(
        self, result: object, name: str, rows: Iterable[Any], *first: str, to_tables: ToTables | None = None
    ) -> Response:
        """Send `result` as JSON, or `rows` as a CSV file whose columns start with `first`.

        Markdown and LaTeX show what `to_tables` makes, or else every field of `rows`.
        """

        def every_field() -> list[Table]:
            return [records_table(rows, caption=name.capitalize())]

        return self.respond(result, name, lambda: records_csv(rows, first), to_tables or every_field)

    def stream(
        self,
        to_json: Callable[[], Iterable[bytes]],
        filename: str,
        to_csv: ToCsv,
        to_tables: ToTables | None = None,
    ) -> Response:
        """Send a result that may be too large to hold in memory. Points of curves have no `to_tables`."""
        if self.is_json:
            return _response(to_json(), "application/json")
        if self.csv:
            return _response(map(str.encode, to_csv()), "text/csv", _attachment(f"{filename}.csv"))
        if to_tables is None:
            raise InvalidInput("format", f"{self.name} is for tables, not for points of curves; use csv")
        kind = TABLE_FORMATS[self.name]
        headers = _attachment(f"{filename}.{kind.suffix}")
        return Response(kind.render(to_tables()), headers=headers, media_type=kind.media_type)


def _attachment(filename: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{filename}"'}


async def _response_format(format: Literal["json", "csv", "markdown", "latex"] = "json") -> ResponseFormat:
    return ResponseFormat(format)


FormatQuery = Annotated[ResponseFormat, Depends(_response_format)]


def records_csv(records: Iterable[Any], first: Sequence[str]) -> Iterator[str]:
    """Yield CSV lines for dataclasses or dictionaries. The columns in `first` come first."""
    return stream_records(map(msgspec.to_builtins, records), first)
