"""The Parquet files that hold the index's points, and the checksums that show them to be whole.

Parquet notices little damage by itself: a flipped bit is mostly read as another number.
"""

import os
import secrets
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import google_crc32c
import numpy as np
from numpy.typing import NDArray

from rlboard.app.index.storage.sql_files import load_query, parquet_source
from rlboard.processes.cores import usable_cores

TRUST_SECONDS = 60.0
"""A file that has not been written to is checked again after this long, since disks also fail silently."""
# A write within the same tick of the file system's clock leaves a file's time as it was.
SETTLED_NANOSECONDS = 2 * 10**9

_SETTINGS: dict[str, Any] = {
    "memory_limit": "256MB",
    "temp_directory": "",
    "autoinstall_known_extensions": False,
}
COLUMNS = {
    "series": np.int32,
    "position": np.int32,
    "step": np.int64,
    "time": np.float64,
    "value": np.float64,
}


Buffer = dict[str, NDArray[Any]]


class CacheDamaged(Exception):
    """A segment is missing or wrong, and the index has to be built again from the run folders."""


@cache
def _writing_duckdb() -> duckdb.DuckDBPyConnection:
    """The connection that writes. It has one thread, so as not to compete with parsing on a small machine."""
    return duckdb.connect(config=_SETTINGS | {"threads": 1})


def new_path(folder: Path) -> str:
    return str(folder / f"{secrets.token_hex(8)}.parquet")


def _checksum(path: str) -> int:
    checksum = 0
    with open(path, "rb") as file:
        while data := file.read(1 << 18):
            checksum = google_crc32c.extend(checksum, data)
    return checksum


class Segments:
    """Writes, checks and reads the Parquet files. It is thread-safe."""

    def __init__(self, checksums: Mapping[str, int]) -> None:
        self.checksums = dict(checksums)
        self._trusted: dict[str, tuple[int, float]] = {}
        """For each file that passed its check, its time of change then, and until when the check holds."""
        self._connecting = threading.Lock()
        self._duckdb: duckdb.DuckDBPyConnection | None = None

    def close(self) -> None:
        if self._duckdb:
            self._duckdb.close()

    def write(self, buffer: Buffer, size: int, path: str) -> None:
        """Write the first `size` rows of a buffer as a new file."""
        series_ids = buffer["series"][:size]
        # Runs read one after another are nearly in order already. Live ones are interleaved.
        interleaved = np.count_nonzero(series_ids[1:] < series_ids[:-1]) > 64
        order = np.argsort(series_ids, kind="stable") if interleaved else slice(size)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with _writing_duckdb().cursor() as cursor:
            cursor.register("recent", {name: values[order] for name, values in buffer.items()})
            try:
                cursor.execute(load_query("write_segment"), {"path": path})
            except duckdb.IOException as error:
                Path(path).unlink(missing_ok=True)
                raise OSError(f"the cache could not be written: {error}") from error
        self.checksums[path] = _checksum(path)

    def check(self, paths: Iterable[str]) -> None:
        """Raise `CacheDamaged` unless each file is as it was written."""
        for path in paths:
            try:
                changed = os.stat(path).st_ctime_ns
                changed_then, until = self._trusted.get(path, (None, 0.0))
                if changed == changed_then and time.monotonic() < until:
                    continue
                if _checksum(path) != self.checksums.get(path):
                    raise CacheDamaged(f"{path} is not as it was written")
            except OSError as error:
                raise CacheDamaged(str(error)) from error
            if time.time_ns() - changed > SETTLED_NANOSECONDS:
                self._trusted[path] = changed, time.monotonic() + TRUST_SECONDS

    def read(self, paths: Sequence[str], series: Sequence[int] | None = None) -> Buffer:
        """The rows of some series, or all, in no particular order."""
        self.check(paths)
        where = "" if series is None else f"WHERE series IN ({', '.join(map(str, series))})"
        sql = load_query("read_points").format(sources=parquet_source(paths), where=where)
        try:
            with self._cursor() as cursor:
                return dict(cursor.execute(sql).fetchnumpy())
        except (duckdb.Error, UnicodeDecodeError) as error:
            raise CacheDamaged(str(error)) from error

    def _cursor(self) -> duckdb.DuckDBPyConnection:
        with self._connecting:
            if self._duckdb is None:
                self._duckdb = duckdb.connect(config=_SETTINGS | {"threads": min(4, usable_cores())})
                self._duckdb.execute("SET GLOBAL parquet_metadata_cache = true")
                self._duckdb.execute("SET GLOBAL enable_external_file_cache = false")
            return self._duckdb.cursor()
