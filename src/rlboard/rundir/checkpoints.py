"""The `checkpoints/` folder: weights by step, and an index that says which is best."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import Annotated, BinaryIO, cast

import msgspec

from rlboard.rundir.atomic import link_synced, read_json, write_bytes, write_json
from rlboard.rundir.layout import CHECKPOINT_INDEX, CHECKPOINTS, STATES
from rlboard.spec.measures import BY_RETURN, Criterion, Rank

FINALISTS = 3
"""How many of the best-evaluated checkpoints are kept, to be validated at the end of the run."""
MOST_PINNED = 10


class Checkpoint(msgspec.Struct, omit_defaults=True):
    """One saved weights file and its scores, as `index.json` lists it."""

    step: int
    size: int
    sha256: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    eval_return: float | None = None
    validation_return: float | None = None
    test_return: float | None = None
    pinned: bool = False
    """Whether a user asked for this checkpoint, which is then kept whatever its score."""
    seen_return: float | None = None
    """The test return on the training environment, for a run that is tested on a held-out one."""
    cut_return: float | None = None
    """The mean return so far, if an evaluation episode was cut off before it ended. It is not a score."""
    eval_means: dict[str, float] = {}
    validation_means: dict[str, float] = {}
    test_means: dict[str, float] = {}
    """Each of these has the round's `success_rate` and `info/KEY`, where the environment gives them."""

    @property
    def evaluation(self) -> float | None:
        """The return that it is ranked on until it has been validated."""
        return self.cut_return if self.eval_return is None else self.eval_return

    def rank(self, criterion: Criterion) -> Rank | None:
        """Its sort key on its evaluation, if it has had one."""
        if self.evaluation is None:
            return None
        return criterion.rank(self.evaluation, self.eval_means, is_cut=self.eval_return is None)


class CheckpointIndex(msgspec.Struct):
    """`checkpoints/index.json`: the checkpoints that are kept, and the steps of the best and the latest."""

    best: int | None = None
    latest: int | None = None
    checkpoints: list[Checkpoint] = []

    def find(self, which: str) -> Checkpoint | None:
        """The checkpoint that `which` names: `best`, `latest` or a step."""
        step = str({"best": self.best, "latest": self.latest}.get(which, which))
        return next((checkpoint for checkpoint in self.checkpoints if str(checkpoint.step) == step), None)


def best_until(checkpoints: list[Checkpoint], step: int | None, criterion: Criterion) -> Checkpoint | None:
    """Return the best checkpoint of a run that was extended at `step`. The extension pinned it."""
    kept = [saved for saved in checkpoints if step is None or (saved.pinned and saved.step <= step)]
    validated = [saved for saved in kept if saved.validation_return is not None]
    if validated:
        return max(
            validated,
            key=lambda saved: (
                criterion.rank(saved.validation_return or 0, saved.validation_means),
                saved.step,
            ),
        )
    return max(kept, key=lambda saved: saved.step, default=None)


def checkpoint_path(folder: Path, step: int) -> Path:
    """The weights file of a step."""
    return folder / CHECKPOINTS / f"step-{step}.safetensors"


def state_path(folder: Path, step: int) -> Path:
    """The full checkpoint of a step, from which training can resume."""
    return folder / STATES / f"step-{step}.safetensors"


def state_steps(folder: Path) -> list[int]:
    """The steps of the run's full checkpoints, the latest first."""
    names = (path.stem.removeprefix("step-") for path in (folder / STATES).glob("step-*.safetensors"))
    return sorted((int(name) for name in names if name.isdecimal()), reverse=True)


def drop_states(folder: Path, after: int = -1) -> None:
    """Delete the full checkpoints later than step `after`, and what a killed worker left half written."""
    later = [state_path(folder, step) for step in state_steps(folder) if step > after]
    for path in [*later, *(folder / STATES).glob(".*"), *(folder / CHECKPOINTS).glob(".*.tmp")]:
        path.unlink(missing_ok=True)


def digest_of(file: BinaryIO) -> str:
    """The SHA-256 of an open file, which is then rewound to its start."""
    digest = hashlib.file_digest(cast(BufferedReader, file), "sha256")
    file.seek(0)
    return digest.hexdigest()


def _is_intact(folder: Path, checkpoint: Checkpoint) -> bool:
    try:
        with checkpoint_path(folder, checkpoint.step).open("rb") as file:
            return digest_of(file) == checkpoint.sha256
    except FileNotFoundError:
        return False


def intact_checkpoints(folder: Path) -> list[Checkpoint]:
    """The checkpoints in the index whose files still match their checksums."""
    with suppress(msgspec.MsgspecError):
        return [listed for listed in read_index(folder).checkpoints if _is_intact(folder, listed)]
    return []


def read_index(folder: Path) -> CheckpointIndex:
    """Read the index, which is empty if there is none. A damaged one raises `msgspec.MsgspecError`."""
    return read_json(folder / CHECKPOINT_INDEX, CheckpointIndex) or CheckpointIndex()


class CheckpointStore:
    """Writes a run's weights files and their index.

    It keeps the latest checkpoint, the three that were evaluated best, and the last ten pinned ones.
    """

    def __init__(
        self, folder: Path, fence: Callable[[], None] = lambda: None, criterion: Criterion = BY_RETURN
    ) -> None:
        """`fence` is called before each change, and may raise to prevent it."""
        self._folder, self._fence, self._criterion = folder, fence, criterion
        self._kept: list[Checkpoint] = []
        self._best: Checkpoint | None = None

    def reopen(self, step: int) -> list[Path]:
        """Continue from the intact checkpoints up to `step`. Return the files that are no longer listed."""
        self._kept = [kept for kept in intact_checkpoints(self._folder) if kept.step <= step]
        if self._kept:
            best = read_index(self._folder).find("best")
            self.publish(next((kept for kept in self._kept if kept == best), self.finalists()[0]))
        else:
            for name in ("index.json", "best.safetensors", "latest.safetensors"):
                (self._folder / CHECKPOINTS / name).unlink(missing_ok=True)
        listed = {checkpoint_path(self._folder, kept.step) for kept in self._kept}
        return sorted(set((self._folder / CHECKPOINTS).glob("step-*.safetensors")) - listed)

    def _at(self, step: int) -> Checkpoint | None:
        return next((kept for kept in self._kept if kept.step == step), None)

    def has(self, step: int) -> bool:
        return self._at(step) is not None

    def evaluation(self, step: int) -> float | None:
        """The value of the criterion in that step's evaluation."""
        kept = self._at(step)
        return self._criterion.value(kept.evaluation, kept.eval_means) if kept else None

    def finalists(self) -> list[Checkpoint]:
        """The best-evaluated checkpoints, best first, or the latest if none has been evaluated.

        A tie goes to the later one, which has trained longer.
        """
        scored = [(rank, kept.step, kept) for kept in self._kept if (rank := kept.rank(self._criterion))]
        scored.sort(key=lambda entry: entry[:2], reverse=True)
        return [checkpoint for _, _, checkpoint in scored[:FINALISTS]] or self._kept[-1:]

    def save(
        self,
        step: int,
        weights: bytes,
        eval_return: float | None = None,
        cut_return: float | None = None,
        eval_means: dict[str, float] | None = None,
    ) -> None:
        """Save a step's weights, and delete the checkpoints that are no longer worth keeping.

        Saving a step again replaces it, unless the weights are the same and there is no new score.
        """
        new = Checkpoint(step, len(weights), hashlib.sha256(weights).hexdigest(), eval_return)
        new.cut_return, new.eval_means = cut_return, eval_means or {}
        if earlier := self._at(step):
            if new.evaluation is None and new.sha256 == earlier.sha256:
                return
            new.pinned = earlier.pinned
        self._fence()
        path = checkpoint_path(self._folder, step)
        path.parent.mkdir(exist_ok=True)
        write_bytes(path, weights)
        self._kept = [*(kept for kept in self._kept if kept.step != step), new]
        pinned = [kept for kept in self._kept if kept.pinned]
        wanted = [new, *self.finalists(), *pinned[-MOST_PINNED:]]
        self._drop([kept for kept in self._kept if kept not in wanted])

    def set_score(self, step: int, eval_return: float) -> None:
        """Record an evaluation that was reported after its weights were saved, if they are still kept."""
        if kept := self._at(step):
            kept.eval_return = eval_return
            self.publish(self.finalists()[0])

    def pin(self, step: int | None = None) -> None:
        """Keep the checkpoint of `step`, or by default the best, whatever its score."""
        if self._best:
            if kept := self._at(self._best.step if step is None else step):
                kept.pinned = True
            self.publish(self._best)

    def forget_scores(self) -> None:
        """Clear all scores after the task has changed, so that they do not compete with later ones."""
        for kept in self._kept:
            kept.eval_return = kept.cut_return = kept.validation_return = None
            kept.test_return = kept.seen_return = None
            kept.eval_means, kept.validation_means, kept.test_means = {}, {}, {}
        if self._kept:
            self.publish(self._kept[-1])

    def drop_damaged(self) -> list[Checkpoint]:
        """Delete and return the damaged checkpoints. The latest was just written, and is not checked."""
        damaged = [kept for kept in self._kept[:-1] if not _is_intact(self._folder, kept)]
        if damaged:
            self._drop(damaged)
        return damaged

    def _drop(self, dropped: list[Checkpoint]) -> None:
        self._kept = [kept for kept in self._kept if kept not in dropped]
        self.publish(self.finalists()[0])
        # Only now, so that the index never names a missing file.
        for checkpoint in dropped:
            checkpoint_path(self._folder, checkpoint.step).unlink(missing_ok=True)

    def publish(self, best: Checkpoint) -> None:
        """Write the index with this `best`, and update `best.safetensors` and `latest.safetensors`."""
        self._fence()
        self._best = best
        index = CheckpointIndex(best.step, self._kept[-1].step, self._kept)
        for name, checkpoint in (("best", best), ("latest", self._kept[-1])):
            path = checkpoint_path(self._folder, checkpoint.step)
            with suppress(FileNotFoundError):
                link_synced(path, path.with_stem(name))
        write_json(self._folder / CHECKPOINT_INDEX, index)
