"""JSON files that hold a whole log: a list of rows, a list for each key, or Hugging Face's `log_history`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlboard.app.readers.files import read_text
from rlboard.app.readers.formats.tables.json_rows import row_cells
from rlboard.app.readers.formats.tables.runs import NewRows, read_rows
from rlboard.app.readers.formats.tables.table import Table
from rlboard.app.readers.protocol import Chunk, ReadRequest
from rlboard.naming.names import step_rank

MAX_DOCUMENT_BYTES = 64 << 20


def _rows_in(document: Any, problems: list[tuple[int, str]]) -> list[Any]:
    if isinstance(document, dict) and isinstance(document.get("log_history"), list):
        return list(document["log_history"])
    if isinstance(document, list):
        # TensorBoard exports a list of time, step and value for each point.
        return [
            dict(zip(("wall_time", "step", "value"), row, strict=True))
            if type(row) is list and len(row) == 3
            else row
            for row in document
        ]
    fields = document if isinstance(document, dict) else {}
    lists = {key: values for key, values in fields.items() if isinstance(values, list)}
    if not lists:
        raise ValueError("it holds no list of rows, nor a list for values key")
    length = next((len(values) for key, values in lists.items() if step_rank(key) is not None), None)
    length = max(map(len, lists.values())) if length is None else length
    for key in [key for key, values in lists.items() if len(values) != length]:
        skipped = lists.pop(key)
        problems.append((1, f"has {len(skipped)} values of {key!r} for {length} rows, so they were skipped"))
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]


def document_table(path: Path) -> Table:
    """Parse a whole JSON document into a table. Row numbers take the place of line numbers."""
    problems: list[tuple[int, str]] = []
    rows = list(enumerate(_rows_in(json.loads(read_text(path, MAX_DOCUMENT_BYTES)), problems), 1))
    table = Table.from_rows((number, row_cells(row)) for number, row in rows if isinstance(row, dict))
    problems += [(line, "is not an object, and was skipped") for line, row in rows if type(row) is not dict]
    table.problems = problems
    return table


def read_json_document(request: ReadRequest, cursor: Any) -> Iterator[Chunk]:
    """Read a JSON document in full, replacing all its earlier points."""
    [path], [name] = request.paths, request.source.files
    try:
        table = document_table(path)
    except (ValueError, RecursionError) as error:
        # It may be half written, so the old points stay.
        yield Chunk({}, notes=[f"{name} could not be read: {error}"])
        return
    for chunk in read_rows(lambda _: iter([NewRows(table, {})]), request, {}):
        chunk.cursor, chunk.restart = {}, True
        chunk.warnings = [warning.replace(f"{name} line ", f"{name} row ", 1) for warning in chunk.warnings]
        yield chunk
