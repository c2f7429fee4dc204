"""A run's files: its weights and its log."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec

from rlboard.app.analytics.index import Index
from rlboard.app.analytics.listing import RunFilter
from rlboard.app.analytics.runs import Run
from rlboard.app.readers.formats.tail import open_regular
from rlboard.errors import NotFound
from rlboard.rundir.checkpoints import CheckpointIndex, checkpoint_path, read_index
from rlboard.rundir.layout import CHECKPOINT_INDEX, LOG
from rlboard.spec.validation import quote, unknown

MAX_LOG_BYTES = 8 << 20


@dataclass(frozen=True)
class CheckpointInfo:
    step: int
    best: bool
    latest: bool
    eval_return: float | None
    validation_return: float | None
    test_return: float | None
    size: int
    sha256: str


@dataclass(frozen=True)
class OpenWeights:
    """Already open, so a run that is training can prune the checkpoint without spoiling the download."""

    run_id: str
    step: int
    sha256: str
    file: BinaryIO

    @property
    def filename(self) -> str:
        return f"{self.run_id}-step-{self.step}.safetensors"


def _open_inside(folder: Path, path: Path) -> BinaryIO:
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
        raise PermissionError(0, "it is a link that leaves the run's folder")
    return open_regular(path)


def _merit(run: Run) -> tuple[int, float, str, str]:
    """Validation scores first. A run still in training has only `eval_return`, which luck inflates."""
    scores = (run.best.validation_return, run.best.eval_return, 0.0) if run.best else (0.0,)
    tier, score = next((tier, score) for tier, score in enumerate(scores) if score is not None)
    return -tier, score, run.created_at or "", run.id


class DownloadService:
    def __init__(self, index: Index) -> None:
        self._index = index

    def _folder(self, run_id: str) -> Path:
        self._index.refresh(run_id)
        return self._index.folder(run_id)

    def _read_index(self, run_id: str) -> CheckpointIndex:
        try:
            return read_index(self._folder(run_id))
        except (OSError, msgspec.MsgspecError) as error:
            raise NotFound(f"{CHECKPOINT_INDEX} of run {run_id} could not be read: {error}") from error

    def checkpoints(self, run_id: str) -> list[CheckpointInfo]:
        index = self._read_index(run_id)
        return [
            CheckpointInfo(
                best=each.step == index.best, latest=each.step == index.latest, **msgspec.structs.asdict(each)
            )
            for each in index.checkpoints
        ]

    def open_weights(self, run_id: str, which: str = "best") -> OpenWeights:
        folder, index = self._folder(run_id), self._read_index(run_id)
        while checkpoint := index.find(which):
            try:
                file = _open_inside(folder, checkpoint_path(folder, checkpoint.step))
                return OpenWeights(run_id, checkpoint.step, checkpoint.sha256, file)
            except OSError as error:
                # It may have been pruned just now, and then the index has changed.
                earlier, index = index, self._read_index(run_id)
                if index == earlier:
                    raise NotFound(f"the checkpoint of step {checkpoint.step}: {error.strerror}") from error
        if not index.checkpoints:
            raise NotFound(f"run {run_id} has no checkpoints")
        names = ", ".join(["best", "latest", *(str(each.step) for each in index.checkpoints)])
        raise NotFound(f"run {run_id} has no checkpoint {quote(which)}; it has {names}")

    def open_best(self, wanted: RunFilter) -> OpenWeights:
        saved = [run for run in self._index.runs() if run.best]
        if candidates := wanted.apply(saved):
            return self.open_weights(max(candidates, key=_merit).id)
        envs = sorted({run.env for run in saved if run.env})
        if wanted.env and envs and wanted.env not in envs:
            raise NotFound(f"env: among runs with weights, {unknown('environment', wanted.env, envs)}")
        raise NotFound("no run that matches has saved any weights yet")

    def log(self, run_id: str, tail: int = MAX_LOG_BYTES) -> str:
        """The last `tail` bytes."""
        folder = self._folder(run_id)
        try:
            with _open_inside(folder, folder / LOG) as file:
                start = file.seek(max(0, os.fstat(file.fileno()).st_size - tail))
                text = file.read(tail).decode(errors="replace")
        except FileNotFoundError:
            return ""
        except OSError as error:
            return f"[{LOG} could not be read: {error.strerror}]\n"
        return f"[the first {start:,} bytes are left out; {LOG} has them]\n{text}" if start else text
