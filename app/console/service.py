"""Running users' SQL over a snapshot of the index.

Looking at a statement cannot make it safe. So each query gets a process of its own that can be killed, with a
database of its own, no access to other files or the network, and a locked configuration.
"""

import dataclasses
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import psutil

from rlboard.app.console.tables import prepare_tables
from rlboard.app.index.index import Index
from rlboard.app.index.runs import Run
from rlboard.app.readers.values import clean_text
from rlboard.errors import InvalidInput, RlboardError

MAX_QUERY_LENGTH = 50_000
# For the interpreter, and for what DuckDB allocates without counting it against its own limit.
_MEMORY_MARGIN = 256 << 20


@dataclass(frozen=True)
class QueryLimits:
    """What one query may use. The defaults are the server's."""

    seconds: float = 10.0
    rows: int = 10_000
    answer_bytes: int = 16 << 20
    memory_bytes: int = 1 << 30
    threads: int = 1


@dataclass(frozen=True)
class QueryResult:
    """A query's rows. They are `truncated` if there were more than the limits allow."""

    columns: list[str]
    rows: list[list[Any]]
    truncated: bool


class Console:
    """Runs each query in a child process, and kills that process if it passes a limit."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._running: set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def close(self) -> None:
        self._closed = True
        for process in list(self._running):
            process.kill()
            process.wait()

    def _check_open(self) -> None:
        if self._closed:
            raise RlboardError("the service is shutting down")

    def query(self, sql: str, limits: QueryLimits, runs: Sequence[Run]) -> QueryResult:
        """Run a query over these runs. Raises `InvalidInput` if it fails or is stopped."""
        if not sql.strip() or len(sql) > MAX_QUERY_LENGTH or "\0" in sql or sql != clean_text(sql):
            wanted = f"one SELECT, as text of up to {MAX_QUERY_LENGTH:,} characters"
            raise InvalidInput("query", f"should be {wanted}")
        self._check_open()
        with tempfile.TemporaryDirectory(prefix="rlboard-sql-") as name:
            folder = Path(name)
            statements, files = prepare_tables(self._index, runs, folder)
            request = {"query": sql, "statements": statements, "files": files, **dataclasses.asdict(limits)}
            (folder / "request.json").write_bytes(msgspec.json.encode(request))
            answer = self._execute(folder, limits)
        if answer.get("out_of_memory"):
            megabytes = limits.memory_bytes >> 20
            raise InvalidInput("query", f"was stopped at the memory limit of {megabytes:,} MB")
        if "error" in answer:
            raise InvalidInput("query", answer["error"])
        return QueryResult(**answer)

    def _execute(self, folder: Path, limits: QueryLimits) -> dict[str, Any]:
        command = [sys.executable, "-P", "-m", "rlboard.app.console.process", str(folder)]
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd=folder)
        self._running.add(process)
        deadline = time.monotonic() + limits.seconds
        try:
            with suppress(psutil.Error):
                watched = psutil.Process(process.pid)
                while process.poll() is None:
                    # It may have been started just after `close` killed the others.
                    self._check_open()
                    if time.monotonic() > deadline:
                        raise InvalidInput("query", f"was stopped at the time limit of {limits.seconds:g} s")
                    if watched.memory_info().rss > limits.memory_bytes + _MEMORY_MARGIN:
                        return {"out_of_memory": True}
                    time.sleep(0.01)
        finally:
            process.kill()
            process.communicate()
            self._running.discard(process)
        try:
            return dict(msgspec.json.decode((folder / "answer.json").read_bytes()))
        except (OSError, msgspec.MsgspecError, RecursionError):
            return {"error": f"ended without an answer (exit status {process.returncode})"}
