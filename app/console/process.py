"""The child side of `console.py`: runs the query in a folder's `request.json`, into `answer.json`."""

import glob
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from rlboard.processes.parent import watch_parent

_ENCODER = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
_CONTEXT = 60


def _open(request: dict[str, Any]) -> duckdb.DuckDBPyConnection:
    config = {
        "threads": request["threads"],
        "memory_limit": f"{request['memory_bytes']}B",
        "temp_directory": "",
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "allow_community_extensions": False,
        "python_enable_replacements": False,
    }
    connection = duckdb.connect(config=config)
    connection.execute("SET enable_progress_bar = false")
    for statement in request["statements"]:
        connection.execute(statement)
    files = request["files"]
    connection.execute("SET allowed_paths = ?", [[*files, *map(glob.escape, files)]])
    connection.execute("SET enable_external_access = false")
    connection.execute("SET lock_configuration = true")
    return connection


def _encode(row: tuple[Any, ...]) -> bytes:
    try:
        return _ENCODER.encode(row)
    except TypeError:
        # A map whose keys JSON cannot hold.
        return _ENCODER.encode([str(value) if isinstance(value, dict | list) else value for value in row])


def _position(connection: duckdb.DuckDBPyConnection, query: str) -> str:
    """Where a query's mistake is, which query() does not say. Planning it runs nothing."""
    with suppress(duckdb.Error, KeyError, ValueError):
        [(plan,)] = connection.execute("SELECT json_serialize_plan(?::VARCHAR)", [query]).fetchall()
        offset = int(msgspec.json.decode(plan)["position"])
        before = query.encode()[:offset].decode(errors="ignore")
        row, column = before.count("\n"), len(before.rpartition("\n")[2])
        line, start = query.split("\n")[row].replace("\t", " "), max(0, column - _CONTEXT)
        excerpt = line[start : column + _CONTEXT].rstrip()
        return f"\n\nAt line {row + 1}, column {column + 1}:\n{excerpt}\n{' ' * (column - start)}^"
    return ""


def _describe(error: Exception) -> str:
    return str(error).partition("\n\nLINE 1: FROM query(?)")[0]


def _run(request: dict[str, Any]) -> dict[str, Any]:
    connection = _open(request)
    try:
        # Through query(), which takes one SELECT and nothing else, not even a COPY inside a CTE.
        cursor = connection.execute("FROM query(?)", [request["query"]])
    except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
        return {"error": _describe(error) + _position(connection, request["query"])}
    rows: list[msgspec.Raw] = []
    size, truncated = 0, False
    while (row := cursor.fetchone()) is not None:
        encoded = _encode(row)
        size += len(encoded)
        if truncated := len(rows) == request["rows"] or size > request["answer_bytes"]:
            break
        rows.append(msgspec.Raw(encoded))
    return {"columns": [column[0] for column in cursor.description], "rows": rows, "truncated": truncated}


def main() -> None:
    folder = Path(sys.argv[1])
    request = msgspec.json.decode((folder / "request.json").read_bytes())
    os.nice(10)
    # The parent enforces the limits on time and memory, so the query must not outlive it.
    watch_parent()
    try:
        answer = _run(request)
    except (duckdb.OutOfMemoryException, MemoryError):
        answer = {"out_of_memory": True}
    except Exception as error:
        answer = {"error": _describe(error)}
    (folder / "answer.json").write_bytes(_ENCODER.encode(answer))
    os._exit(0)


if __name__ == "__main__":
    main()
