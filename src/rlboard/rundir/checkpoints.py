"""The `checkpoints/` folder: weights by step, and an index that says which is best."""

import hashlib
from pathlib import Path
from typing import Annotated

import msgspec

from rlboard.rundir.atomic import link_or_copy, write_bytes, write_json
from rlboard.rundir.layout import CHECKPOINT_INDEX, CHECKPOINTS

FINALISTS = 3


class Checkpoint(msgspec.Struct, omit_defaults=True):
    step: int
    size: int
    sha256: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    eval_return: float | None = None
    validation_return: float | None = None
    test_return: float | None = None


class CheckpointIndex(msgspec.Struct):
    best: int | None = None
    latest: int | None = None
    checkpoints: list[Checkpoint] = []

    def find(self, which: str) -> Checkpoint | None:
        """`which` is `best`, `latest` or a step."""
        step = str({"best": self.best, "latest": self.latest}.get(which, which))
        return next((checkpoint for checkpoint in self.checkpoints if str(checkpoint.step) == step), None)


def checkpoint_path(folder: Path, step: int) -> Path:
    return folder / CHECKPOINTS / f"step-{step}.safetensors"


def read_index(folder: Path) -> CheckpointIndex:
    """Raises `msgspec.MsgspecError` for a damaged file."""
    try:
        return msgspec.json.decode((folder / CHECKPOINT_INDEX).read_bytes(), type=CheckpointIndex)
    except (FileNotFoundError, NotADirectoryError):
        return CheckpointIndex()


class CheckpointStore:
    """Keeps the latest checkpoint and the three with the highest `eval_return`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kept: list[Checkpoint] = []

    def finalists(self) -> list[Checkpoint]:
        """Best first. A tie goes to the later one, which has trained longer."""
        scored = [checkpoint for checkpoint in self._kept if checkpoint.eval_return is not None]
        scored.sort(key=lambda checkpoint: (checkpoint.eval_return, checkpoint.step), reverse=True)
        return scored[:FINALISTS] or self._kept[-1:]

    def save(self, step: int, weights: bytes, eval_return: float | None = None) -> None:
        """Saving a step again replaces it, and keeps its score if the weights are the same."""
        digest = hashlib.sha256(weights).hexdigest()
        if eval_return is None and any((each.step, each.sha256) == (step, digest) for each in self._kept):
            return
        self._kept = [each for each in self._kept if each.step != step]
        path = checkpoint_path(self._folder, step)
        path.parent.mkdir(exist_ok=True)
        write_bytes(path, weights)
        self._kept.append(Checkpoint(step, len(weights), digest, eval_return))
        finalists = self.finalists()
        dropped = [checkpoint for checkpoint in self._kept[:-1] if checkpoint not in finalists]
        self._kept = [checkpoint for checkpoint in self._kept if checkpoint not in dropped]
        self.publish(finalists[0])
        # Only now, so that the index never names a missing file.
        for checkpoint in dropped:
            checkpoint_path(self._folder, checkpoint.step).unlink(missing_ok=True)

    def publish(self, best: Checkpoint) -> None:
        index = CheckpointIndex(best.step, self._kept[-1].step, self._kept)
        for name, checkpoint in (("best", best), ("latest", self._kept[-1])):
            path = checkpoint_path(self._folder, checkpoint.step)
            link_or_copy(path, path.with_stem(name))
        write_json(self._folder / CHECKPOINT_INDEX, index)
