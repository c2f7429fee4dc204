"""Appending rows to `metrics.jsonl`."""

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from rlboard.errors import InvalidInput
from rlboard.rundir.layout import METRICS


def _scalar(value: Any) -> Any:
    """Convert a NumPy, torch or JAX scalar to a Python number."""
    if not hasattr(value, "item"):
        raise TypeError(f"got {type(value).__name__}")
    number = value.item()
    return int(number) if isinstance(number, bool) else number


_ENCODER = msgspec.json.Encoder(enc_hook=_scalar, decimal_format="number")


def _first_bad_key(metrics: Mapping[str, Any]) -> str:
    for key, value in metrics.items():
        try:
            _ENCODER.encode({key: value})
        except (TypeError, ValueError, RuntimeError):
            return repr(key)
    return "metrics"


class MetricsWriter:
    """Writes each row as one whole line, unbuffered, so that readers see it at once."""

    def __init__(self, folder: Path) -> None:
        self._file = (folder / METRICS).open("ab", buffering=0)

    def write(self, step: int, metrics: Mapping[str, Any]) -> None:
        """Append a row. A value that JSON cannot hold raises `InvalidInput`."""
        row = {"step": step, "time": round(time.time(), 3), **metrics}
        try:
            line = _ENCODER.encode(row)
            if b"null" in line:
                # msgspec writes NaN and infinity as null, which would hide a run that diverged.
                line = json.dumps(row, default=_scalar).encode()
        except (TypeError, ValueError, RuntimeError) as error:
            raise InvalidInput(_first_bad_key(metrics), f"should be a single number: {error}") from error
        line += b"\n"
        while line:
            line = line[self._file.write(line) :]

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        with self._file:
            self.sync()
