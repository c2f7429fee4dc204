"""The `checkpoints/` folder: weights by step, and an index that says which is best."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec

from rlboard.rundir.atomic import link_or_copy, write_bytes, write_json
from rlboard.rundir.layout import CHECKPOINT_INDEX, CHECKPOINTS, STATES

FINALISTS = 3
MOST_PINNED = 10


def rank_key(mean_return: float, is_cut: bool) -> tuple[bool, float]:
    """Sorts the best last. A loss that was cut would have gone on growing, so it is below whole returns."""
    return not (is_cut and mean_return < 0), mean_return


class Checkpoint(msgspec.Struct, omit_defaults=True):
    step: int
    size: int
    sha256: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    eval_return: float | None = None
    validation_return: float | None = None
    test_return: float | None = None
    pinned: bool = False
    """Somebody asked for it, so it is kept whatever its score."""
    seen_return: float | None = None
    """Where the test is held out: the same on the environment that it was trained on."""
    cut_return: float | None = None
    """The mean return as far as its episodes were played, where one did not end. It is no score."""

    @property
    def evaluation(self) -> float | None:
        """What it is ranked on until it has been validated."""
        return self.cut_return if self.eval_return is None else self.eval_return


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


def state_path(folder: Path, step: int) -> Path:
    return folder / STATES / f"step-{step}.safetensors"


def state_steps(folder: Path) -> list[int]:
    """Of the full checkpoints, the latest first."""
    names = (path.stem.removeprefix("step-") for path in (folder / STATES).glob("step-*.safetensors"))
    return sorted((int(name) for name in names if name.isdecimal()), reverse=True)


def drop_states(folder: Path, after: int = -1) -> None:
    """Also what a worker that was killed left half written."""
    later = [state_path(folder, step) for step in state_steps(folder) if step > after]
    for path in [*later, *(folder / STATES).glob(".*"), *(folder / CHECKPOINTS).glob(".*.tmp")]:
        path.unlink(missing_ok=True)


def digest_of(file: BinaryIO) -> str:
    """Leaves the file at its start."""
    digest = hashlib.sha256()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()


def _is_sound(folder: Path, checkpoint: Checkpoint) -> bool:
    try:
        with checkpoint_path(folder, checkpoint.step).open("rb") as file:
            return digest_of(file) == checkpoint.sha256
    except FileNotFoundError:
        return False


def sound_checkpoints(folder: Path) -> list[Checkpoint]:
    """Those that the index lists, and that are as they were saved."""
    with suppress(msgspec.MsgspecError):
        return [each for each in read_index(folder).checkpoints if _is_sound(folder, each)]
    return []


def read_index(folder: Path) -> CheckpointIndex:
    """Raises `msgspec.MsgspecError` for a damaged file."""
    try:
        return msgspec.json.decode((folder / CHECKPOINT_INDEX).read_bytes(), type=CheckpointIndex)
    except (FileNotFoundError, NotADirectoryError):
        return CheckpointIndex()


class CheckpointStore:
    """Keeps the latest checkpoint, the three with the highest `eval_return`, and the last ten pinned ones."""

    def __init__(self, folder: Path, fence: Callable[[], None] = lambda: None) -> None:
        """`fence` is called before each change, and may raise to prevent it."""
        self._folder, self._fence = folder, fence
        self._kept: list[Checkpoint] = []
        self._best: Checkpoint | None = None

    def reopen(self, step: int) -> list[Path]:
        """Goes on from the sound checkpoints up to `step`. Returns the files that are no longer listed."""
        self._kept = [each for each in sound_checkpoints(self._folder) if each.step <= step]
        if self._kept:
            best = read_index(self._folder).find("best")
            self.publish(next((each for each in self._kept if each == best), self.finalists()[0]))
        else:
            for name in ("index.json", "best.safetensors", "latest.safetensors"):
                (self._folder / CHECKPOINTS / name).unlink(missing_ok=True)
        listed = {checkpoint_path(self._folder, each.step) for each in self._kept}
        return sorted(set((self._folder / CHECKPOINTS).glob("step-*.safetensors")) - listed)

    def has(self, step: int) -> bool:
        return any(each.step == step for each in self._kept)

    def evaluation(self, step: int) -> float | None:
        return next((each.evaluation for each in self._kept if each.step == step), None)

    def finalists(self) -> list[Checkpoint]:
        """Best first. A tie goes to the later one, which has trained longer."""
        scored = [
            (rank_key(each.evaluation, is_cut=each.eval_return is None), each.step, each)
            for each in self._kept
            if each.evaluation is not None
        ]
        scored.sort(key=lambda entry: entry[:2], reverse=True)
        return [checkpoint for _, _, checkpoint in scored[:FINALISTS]] or self._kept[-1:]

    def save(
        self, step: int, weights: bytes, eval_return: float | None = None, cut_return: float | None = None
    ) -> None:
        """Saving a step again replaces it, and keeps its scores if the weights are the same."""
        new = Checkpoint(
            step, len(weights), hashlib.sha256(weights).hexdigest(), eval_return, cut_return=cut_return
        )
        if new.evaluation is None and any(
            (each.step, each.sha256) == (step, new.sha256) for each in self._kept
        ):
            return
        new.pinned = any(each.pinned for each in self._kept if each.step == step)
        self._fence()
        path = checkpoint_path(self._folder, step)
        path.parent.mkdir(exist_ok=True)
        write_bytes(path, weights)
        self._kept = [*(each for each in self._kept if each.step != step), new]
        wanted = [new, *self.finalists(), *[each for each in self._kept if each.pinned][-MOST_PINNED:]]
        self._drop([each for each in self._kept if each not in wanted])

    def set_score(self, step: int, eval_return: float) -> None:
        """For an evaluation that is reported after its weights were saved. They may no longer be kept."""
        for each in self._kept:
            if each.step == step:
                each.eval_return = eval_return
                self.publish(self.finalists()[0])

    def pin(self, step: int | None = None) -> None:
        """That step's checkpoint, or the best."""
        if self._best:
            for each in self._kept:
                each.pinned |= each.step == (self._best.step if step is None else step)
            self.publish(self._best)

    def forget_scores(self) -> None:
        """For when the task has changed, so that earlier scores do not compete with later ones."""
        for each in self._kept:
            each.eval_return = each.cut_return = each.validation_return = None
            each.test_return = each.seen_return = None
        if self._kept:
            self.publish(self._kept[-1])

    def drop_damaged(self) -> list[Checkpoint]:
        """The latest is taken on trust, having only just been written."""
        damaged = [each for each in self._kept[:-1] if not _is_sound(self._folder, each)]
        if damaged:
            self._drop(damaged)
        return damaged

    def _drop(self, dropped: list[Checkpoint]) -> None:
        self._kept = [each for each in self._kept if each not in dropped]
        self.publish(self.finalists()[0])
        # Only now, so that the index never names a missing file.
        for checkpoint in dropped:
            checkpoint_path(self._folder, checkpoint.step).unlink(missing_ok=True)

    def publish(self, best: Checkpoint) -> None:
        self._fence()
        self._best, index = best, CheckpointIndex(best.step, self._kept[-1].step, self._kept)
        for name, checkpoint in (("best", best), ("latest", self._kept[-1])):
            path = checkpoint_path(self._folder, checkpoint.step)
            with suppress(FileNotFoundError):
                link_or_copy(path, path.with_stem(name))
        write_json(self._folder / CHECKPOINT_INDEX, index)
