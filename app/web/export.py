"""Sends a result as JSON, or with `format=csv` as a CSV download. Long responses are streamed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from fastapi import Depends, Response
from fastapi.responses import StreamingResponse

from rlboard.errors import InvalidInput
from rlboard.tabular import stream_records

T = TypeVar("T")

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

    csv: bool

    def limit(self, requested: int | None) -> int | None:
        """Return the row limit. CSV has none by default, since a file cannot say that rows are missing."""
        return DEFAULT_LIMIT if requested is None and not self.csv else requested

    def table(self, requested: T | None, default: T) -> T:
        """Return which of a result's tables goes into the CSV file."""
        if requested and not self.csv:
            raise InvalidInput("table", "goes with format=csv; JSON has every table")
        return requested or default

    def respond(self, result: object, filename: str, to_csv: Callable[[], Iterator[str]]) -> Response:
        """Send `result` as JSON, or else the lines that `to_csv` yields."""
        return self.stream(lambda: [msgspec.json.encode(result)], filename, to_csv)

    def respond_records(self, result: object, name: str, rows: Iterable[Any], *first: str) -> Response:
        """Send `result` as JSON, or `rows` as a CSV file whose columns start with `first`."""
        return self.respond(result, name, lambda: records_csv(rows, first))

    def stream(
        self, to_json: Callable[[], Iterable[bytes]], filename: str, to_csv: Callable[[], Iterator[str]]
    ) -> Response:
        """Send a result that may be too large to hold in memory, in either format."""
        if not self.csv:
            return _response(to_json(), "application/json")
        headers = {"Content-Disposition": f'attachment; filename="{filename}.csv"'}
        return _response(map(str.encode, to_csv()), "text/csv", headers)


async def _response_format(format: Literal["json", "csv"] = "json") -> ResponseFormat:
    return ResponseFormat(format == "csv")


FormatQuery = Annotated[ResponseFormat, Depends(_response_format)]


def records_csv(records: Iterable[Any], first: Sequence[str]) -> Iterator[str]:
    """Yield CSV lines for dataclasses or dictionaries. The columns in `first` come first."""
    return stream_records(map(msgspec.to_builtins, records), first)
