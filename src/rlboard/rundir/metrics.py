"""Appending rows to `metrics.jsonl`."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec

from rlboard.rundir.layout import METRICS


class MetricsWriter:
    """Writes each row as one whole line, unbuffered, so that readers see it at once."""

    def __init__(self, folder: Path) -> None:
        self._file = (folder / METRICS).open("ab", buffering=0)

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        line = msgspec.json.encode({"step": step, "time": round(time.time(), 3), **metrics}) + b"\n"
        while line:
            line = line[self._file.write(line) :]

    def close(self) -> None:
        with self._file:
            os.fsync(self._file.fileno())
