"""Checkpoints as ONNX files, made on demand by a child process and kept in the cache.

Exporting needs torch, which the server never imports.
"""

import hashlib
import logging
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import rlboard
from rlboard.app.index.index import Index
from rlboard.app.services.downloads import OpenWeights
from rlboard.app.services.probe import without_secrets
from rlboard.errors import TooBusy, WrongState
from rlboard.rundir.atomic import write_bytes

log = logging.getLogger("rlboard")

TIME_LIMIT_SECONDS = 80.0
MAX_CACHE_BYTES = 256 << 20
MAX_WAITING = 8
_LONGEST_CAUSE = 1000


@dataclass(frozen=True)
class OnnxFile:
    """An exported checkpoint."""

    filename: str
    data: bytes

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


def _export(weights: OpenWeights) -> bytes:
    """Run the child process, and return its file or raise its failure."""
    descriptor = weights.file.fileno()
    command = [sys.executable, "-P", "-m", "rlboard.trainer.playing.onnx_process", f"/dev/fd/{descriptor}"]
    with tempfile.TemporaryFile() as answer:
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=answer,
            stderr=subprocess.DEVNULL,
            pass_fds=[descriptor],
            env=without_secrets() | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
        ) as process:
            try:
                status = process.wait(TIME_LIMIT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                advice = "download the weights, and use rlboard export"
                raise WrongState(f"format: exporting took over {TIME_LIMIT_SECONDS:g} s; {advice}") from None
        answer.seek(0)
        data = answer.read()
    if status == 0:
        return data
    said = data.decode(errors="replace")[:_LONGEST_CAUSE] if status == 1 else ""
    raise WrongState(
        f"format: no ONNX file could be made: {said or f'its process ended with status {status}'}"
    )


class OnnxService:
    """Exports one checkpoint at a time. Nothing is started or written until one is asked for."""

    def __init__(self, index: Index, folder: Path) -> None:
        self._index, self._folder = index, folder
        self._turn, self._places = threading.Lock(), threading.Semaphore(MAX_WAITING)

    def convert(self, weights: OpenWeights) -> OnnxFile:
        """Export open weights, and close them. Another tool's ONNX file is returned as it is."""
        with weights.file:
            filename = Path(weights.filename)
            if filename.suffix == ".onnx":
                return OnnxFile(filename.name, weights.file.read())
            if not (run := self._index.run(weights.run_id)).can.play or not weights.checkpoint.sha256:
                cause = f"rlboard did not train run {weights.run_id} (its source is {run.source})"
                raise WrongState(f"format: {cause}, so it cannot export its weights as ONNX")
            name = f"{weights.checkpoint.sha256[:40]}-{rlboard.__version__}"
            data = self._cached(name) or self._make(name, weights)
            return OnnxFile(filename.with_suffix(".onnx").name, data)

    def _make(self, name: str, weights: OpenWeights) -> bytes:
        if not self._places.acquire(blocking=False):
            raise TooBusy(f"format: {MAX_WAITING} exports are waiting already; try again shortly")
        try:
            with self._turn:
                if not (data := self._cached(name)):
                    data = _export(weights)
                    self._add_to_cache(name, data)
                return data
        finally:
            self._places.release()

    def _cached(self, name: str) -> bytes | None:
        """A stored file follows its checksum, so that one that has been damaged is made again."""
        try:
            stored = (self._folder / name).read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(self._folder / name)
        checksum, data = stored[:32], stored[32:]
        return data if hashlib.sha256(data).digest() == checksum else None

    def _add_to_cache(self, name: str, data: bytes) -> None:
        """Store a file, and evict the least recently downloaded ones to make room."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            room = MAX_CACHE_BYTES - len(data)
            for path in sorted(self._folder.iterdir(), key=lambda file: -file.stat().st_mtime_ns):
                if (room := room - path.stat().st_size) < 0:
                    path.unlink(missing_ok=True)
            write_bytes(self._folder / name, hashlib.sha256(data).digest() + data)
        except OSError as error:
            log.warning("an ONNX file could not be kept in the cache: %s", error)
