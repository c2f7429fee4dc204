"""Opening one run's checkpoints and log for download. `best_weights.py` chooses among runs."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import msgspec

from rlboard.app.index.index import Index
from rlboard.app.readers.files import open_regular
from rlboard.app.readers.foreign_weights import best_and_latest, find_weights
from rlboard.credentials import LONGEST_IN_PIECES, hide_in_text
from rlboard.errors import NotFound, WrongState
from rlboard.rundir.checkpoints import CheckpointIndex, checkpoint_path, digest_of, read_index
from rlboard.rundir.credentials import copy_without_credentials, run_credentials
from rlboard.rundir.layout import CHECKPOINT_INDEX, LOG
from rlboard.rundir.logged_weights import how_to_load, read_metadata
from rlboard.rundir.script_output import OUTPUT
from rlboard.spec.validation import quote

MAX_LOG_BYTES = 8 << 20


@dataclass(frozen=True)
class CheckpointInfo:
    """One weights file of a run, with its scores."""

    name: str
    """The name to download it by: its step, or the path of another tool's file."""
    step: int | None
    best: bool
    latest: bool
    size: int
    eval_return: float | None = None
    validation_return: float | None = None
    test_return: float | None = None
    sha256: str | None = None
    pinned: bool = False
    seen_return: float | None = None
    cut_return: float | None = None
    eval_means: dict[str, float] = field(default_factory=dict)
    validation_means: dict[str, float] = field(default_factory=dict)
    test_means: dict[str, float] = field(default_factory=dict)
    """Each of these has the round's `success_rate` and `info/KEY`, where the environment gives them."""


@dataclass(frozen=True)
class OpenWeights:
    """A weights file that is already open, so that a run can prune it without spoiling the download."""

    run_id: str
    checkpoint: CheckpointInfo
    file: BinaryIO
    warning: str | None = None
    """What the user should know about how these weights were chosen."""

    @property
    def filename(self) -> str:
        found = self.checkpoint
        return f"{self.run_id}-step-{found.step}.safetensors" if found.sha256 else Path(found.name).name

    @property
    def how_to_load(self) -> str | None:
        """Advice on loading weights that the user's own code trained, which `load_policy` cannot rebuild."""
        return how_to_load(read_metadata(self.file)) if self.checkpoint.sha256 else None


def _without_credentials(stored: OpenWeights) -> OpenWeights:
    """Swap in a copy without the credentials that early releases put into the metadata, if it has any."""
    copy = copy_without_credentials(stored.file) if stored.checkpoint.sha256 else None
    if copy is None:
        return stored
    stored.file.close()
    checkpoint = replace(stored.checkpoint, size=os.fstat(copy.fileno()).st_size, sha256=digest_of(copy))
    return OpenWeights(stored.run_id, checkpoint, copy)


def _find_checkpoint(checkpoints: list[CheckpointInfo], which: str) -> CheckpointInfo | None:
    """Find the checkpoint that `which` means: `best`, `latest`, a name, or else a step."""
    if which in ("best", "latest"):
        return next((checkpoint for checkpoint in checkpoints if getattr(checkpoint, which)), None)
    by_name = (checkpoint for checkpoint in checkpoints if checkpoint.name == which)
    by_step = (checkpoint for checkpoint in checkpoints if str(checkpoint.step) == which)
    return next(by_name, None) or next(by_step, None)


class DownloadService:
    """Lists and opens the files of the index's runs, and nothing outside their folders."""

    def __init__(self, index: Index) -> None:
        self._index = index

    def _folder(self, run_id: str) -> Path:
        self._index.refresh(run_id)
        return self._index.folder(run_id)

    def _read_index(self, run_id: str, folder: Path) -> CheckpointIndex:
        try:
            return read_index(folder)
        except (OSError, msgspec.MsgspecError) as error:
            raise NotFound(f"{CHECKPOINT_INDEX} of run {run_id} could not be read: {error}") from error

    def _open_inside(self, run_id: str, path: Path) -> BinaryIO:
        # Users may link a run's folder into the data folder. A watched folder's links lead nowhere else.
        folder, root = self._index.folder(run_id), self._index.root(run_id)
        bounds = [folder] if str(root) == self._index.finder.own else [folder, root]
        if not all(Path(os.path.realpath(path)).is_relative_to(os.path.realpath(bound)) for bound in bounds):
            raise PermissionError(
                0, "it is reached by a link that leaves the run's folder or the watched one"
            )
        return open_regular(path)

    def checkpoints(self, run_id: str) -> list[CheckpointInfo]:
        """List a run's checkpoints. For another tool's run, these are the weights files in its folder.

        A script's run has those that it gave to `start_run`, and then the files under its `{run_dir}`.
        """
        folder = self._folder(run_id)
        if not self._index.run(run_id).can.list_checkpoints:
            return self._weights_files(folder)
        index = self._read_index(run_id, folder)
        listed = [
            CheckpointInfo(
                str(saved.step),
                best=saved.step == index.best,
                latest=saved.step == index.latest,
                **msgspec.structs.asdict(saved),
            )
            for saved in index.checkpoints
        ]
        files = self._weights_files(folder, f"{OUTPUT}/")
        return listed + [replace(file, best=False, latest=False) for file in files] if listed else files

    def _weights_files(self, folder: Path, below: str = "") -> list[CheckpointInfo]:
        files = find_weights(folder / below, self._index.is_run)
        best, latest = best_and_latest(files)
        return [
            CheckpointInfo(below + saved.name, saved.step, saved is best, saved is latest, saved.size)
            for saved in files
        ]

    def open_weights(self, run_id: str, which: str = "best") -> OpenWeights:
        """Open a checkpoint and verify its checksum. `which` is `best`, `latest`, a step or a name."""
        listed, folder = self.checkpoints(run_id), self._index.folder(run_id)
        while found := _find_checkpoint(listed, which):
            path = checkpoint_path(folder, int(found.name)) if found.sha256 else folder / found.name
            failure: NotFound | WrongState
            try:
                file = self._open_inside(run_id, path)
            except OSError as error:
                failure = NotFound(f"the checkpoint {quote(found.name)}: {error.strerror}")
            else:
                if not found.sha256 or digest_of(file) == found.sha256:
                    return _without_credentials(OpenWeights(run_id, found, file))
                file.close()
                others = ", ".join(other.name for other in listed if other is not found) or "none"
                failure = WrongState(
                    f"the checkpoint {found.name} of run {run_id} is damaged: its checksum is not the one "
                    f"recorded when it was saved; the run's others are: {others}"
                )
            # It may have been pruned or saved again just now, and then the list has changed.
            earlier, listed = listed, self.checkpoints(run_id)
            if listed == earlier:
                raise failure
        if not listed:
            raise NotFound(f"run {run_id} has no checkpoints")
        flags = ["best", "latest"] if any(other.best for other in listed) else []
        names = ", ".join([*flags, *(other.name for other in listed[:10])])
        raise NotFound(f"run {run_id} has no checkpoint {quote(which)}; it has {names}")

    def log(self, run_id: str, tail: int = MAX_LOG_BYTES) -> str:
        """Return the last `tail` bytes of the worker's output, with credentials hidden."""
        folder = self._folder(run_id)
        try:
            with self._open_inside(run_id, folder / LOG) as file:
                start = max(0, os.fstat(file.fileno()).st_size - tail)
                earlier = start - file.seek(max(0, start - LONGEST_IN_PIECES))
                before, text = (file.read(size).decode(errors="replace") for size in (earlier, tail))
                text = hide_in_text(text, run_credentials(folder), before)
        except FileNotFoundError:
            return ""
        except OSError as error:
            exists = os.path.lexists(folder / LOG)
            return f"[{LOG} could not be read: {error.strerror}]\n" if exists else ""
        return f"[the first {start:,} bytes are left out; {LOG} has them]\n{text}" if start else text
