"""One result as JSON, or with `format=csv` as a file for a spreadsheet. A long one is streamed."""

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
    """Few and large, since each one is fetched from a thread."""
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    if chunk:
        yield bytes(chunk)


def _response(pieces: Iterable[bytes], media_type: str, headers: dict[str, str] | None = None) -> Response:
    """A short answer is sent whole, with its length. The rest of a long one is made as the client reads."""
    chunks = _chunks(pieces)
    first = list(islice(chunks, 2))
    if len(first) < 2:
        return Response(b"".join(first), headers=headers, media_type=media_type)
    return StreamingResponse(chain(first, chunks), headers=headers, media_type=media_type)


@dataclass(frozen=True)
class ResponseFormat:
    csv: bool

    def limit(self, asked: int | None) -> int | None:
        """A file has no place to say that there is more, so unless asked it leaves nothing out."""
        return DEFAULT_LIMIT if asked is None and not self.csv else asked

    def table(self, asked: T | None, default: T) -> T:
        """Which of an answer's tables a file is to hold."""
        if asked and not self.csv:
            raise InvalidInput("table", "goes with format=csv; JSON has every table")
        return asked or default

    def respond(self, result: object, filename: str, to_csv: Callable[[], Iterator[str]]) -> Response:
        return self.stream(lambda: [msgspec.json.encode(result)], filename, to_csv)

    def stream(
        self, to_json: Callable[[], Iterable[bytes]], filename: str, to_csv: Callable[[], Iterator[str]]
    ) -> Response:
        """For a result that may be too large to hold in memory, in either format."""
        if not self.csv:
            return _response(to_json(), "application/json")
        headers = {"Content-Disposition": f'attachment; filename="{filename}.csv"'}
        return _response(map(str.encode, to_csv()), "text/csv", headers)


async def _export(format: Literal["json", "csv"] = "json") -> ResponseFormat:
    return ResponseFormat(format == "csv")


FormatQuery = Annotated[ResponseFormat, Depends(_export)]


def records_csv(records: Iterable[Any], first: Sequence[str]) -> Iterator[str]:
    return stream_records(map(msgspec.to_builtins, records), first)
