"""Finding what a run can go on from, and deciding when to leave something new for that."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rlboard.errors import InvalidInput, NotFound
from rlboard.rundir.checkpoints import checkpoint_path, intact_checkpoints, state_path, state_steps
from rlboard.rundir.population import donor_path
from rlboard.trainer.checkpoints.full import LoadedCheckpoint, read_full_checkpoint
from rlboard.trainer.checkpoints.weights import NewerFormat, read_weights

LEAST_SECONDS, MOST_SECONDS = 1.0, 60.0
MOST_SHARE_SAVING = 0.02


def find_checkpoint(folder: Path) -> tuple[LoadedCheckpoint | None, list[str]]:
    """The latest sound full checkpoint, or else the latest sound weights; and what was wrong on the way."""
    warnings: list[str] = []
    for step in state_steps(folder):
        try:
            return read_full_checkpoint(state_path(folder, step)), warnings
        except NewerFormat:
            raise
        except InvalidInput:
            warnings.append(f"the full checkpoint of step {step:,} was damaged, and could not be used")
    for latest in intact_checkpoints(folder)[-1:]:
        return LoadedCheckpoint(*read_weights(checkpoint_path(folder, latest.step)), None), warnings
    return None, warnings


def find_donor(folder: Path, end: int, step: int) -> LoadedCheckpoint | None:
    """The full checkpoint that a member is to take over after that interval, if it is sound."""
    with suppress(InvalidInput, NotFound):
        if (saved := read_full_checkpoint(donor_path(folder, end))).metadata.step == step:
            return saved
    return None


def from_weights_alone(step: int, reason: str) -> str:
    return f"at step {step:,} it went on from its weights alone, with a new optimiser and replay: {reason}"


class SaveClock:
    """A crash costs a fifth of the attempt or a minute, whichever is less, unless saving itself is slow."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._next = math.inf

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    @contextmanager
    def saving(self) -> Iterator[None]:
        before = time.monotonic()
        try:
            yield
        finally:
            self.wait(time.monotonic() - before)

    def wait(self, cost: float = 0.0) -> None:
        age = time.monotonic() - self._started
        pause = max(min(max(age / 4, LEAST_SECONDS), MOST_SECONDS), cost / MOST_SHARE_SAVING)
        self._next = time.monotonic() + pause
