"""Checkpoints as ONNX files and as SB3's zips, made on demand by a child process and kept in the cache.

Exporting needs torch, which the server never imports.
"""

import hashlib
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

import rlboard
from rlboard.app.index.index import Index
from rlboard.app.services.children.child_processes import ChildProcesses
from rlboard.app.services.disk.file_cache import FileCache
from rlboard.app.services.weights.downloads import OpenWeights
from rlboard.errors import TooBusy, WrongState
from rlboard.output_files import SUFFIXES, WeightsFormat

TIME_LIMIT_SECONDS = 80.0
MAX_CACHE_BYTES = 256 << 20
MAX_WAITING = 8
_TITLES = {"onnx": "ONNX", "sb3": "SB3"}


@dataclass(frozen=True)
class ExportedFile:
    """An exported checkpoint."""

    filename: str
    data: bytes

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


def _export(children: ChildProcesses, weights: OpenWeights, format: WeightsFormat) -> bytes:
    """Run the child process, and return its file or raise its failure."""
    try:
        result = children.run([weights.file.fileno()], TIME_LIMIT_SECONDS, [format])
    except subprocess.TimeoutExpired:
        advice = "download the weights, and use rlboard export"
        raise WrongState(f"format: exporting took over {TIME_LIMIT_SECONDS:g} s; {advice}") from None
    if result.status == 0:
        return result.answer
    cause = result.cause or f"its process ended with status {result.status}"
    raise WrongState(f"format: no {_TITLES[format]} file could be made: {cause}")


class ExportService:
    """Exports one checkpoint at a time. Nothing is started or written until one is asked for."""

    def __init__(self, index: Index, folder: Path) -> None:
        self._index, self._cache = index, FileCache(folder, MAX_CACHE_BYTES)
        self._turn, self._places = threading.Lock(), threading.Semaphore(MAX_WAITING)
        self._children = ChildProcesses("rlboard.trainer.playing.export_process", "format")

    def convert(self, weights: OpenWeights, format: WeightsFormat) -> ExportedFile:
        """Export open weights, and close them. Another tool's file of that format is returned as it is."""
        with weights.file:
            filename = Path(weights.filename)
            if filename.suffix == SUFFIXES[format]:
                return ExportedFile(filename.name, weights.file.read())
            if not (run := self._index.run(weights.run_id)).can.play or not weights.checkpoint.sha256:
                cause = f"rlboard did not train run {weights.run_id} (its source is {run.source})"
                raise WrongState(f"format: {cause}, so it cannot export its weights as {_TITLES[format]}")
            name = f"{weights.checkpoint.sha256[:40]}-{rlboard.__version__}-{format}"
            data = self._cache.get(name) or self._make(name, weights, format)
            return ExportedFile(filename.with_suffix(SUFFIXES[format]).name, data)

    def _make(self, name: str, weights: OpenWeights, format: WeightsFormat) -> bytes:
        if not self._places.acquire(blocking=False):
            raise TooBusy(f"format: {MAX_WAITING} exports are waiting already; try again shortly")
        try:
            with self._turn:
                if not (data := self._cache.get(name)):
                    data = _export(self._children, weights, format)
                    self._cache.add({name: data})
                return data
        finally:
            self._places.release()
