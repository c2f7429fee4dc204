"""The run's clocks: where its time goes, and when the next full checkpoint is due."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rlboard.spec.metrics import PHASE_SECONDS, PHASES
from rlboard.trainer.compile_wait import working_clock

MIN_SAVE_SECONDS, MAX_SAVE_SECONDS = 1.0, 60.0
MAX_SHARE_SAVING = 0.02


class Timings:
    """The wall-clock seconds spent in each phase so far. Where phases nest, the innermost gets the time.

    Time spent compiling kernels is in none of them.
    """

    STATE_FIELDS = ("seconds",)

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(PHASES, 0.0)

    def resume_from_row(self, row: Mapping[str, float]) -> None:
        """Take the totals from a row of metrics, where there is no full checkpoint to hold them."""
        self.seconds = {phase: row.get(PHASE_SECONDS + phase, 0.0) for phase in PHASES}

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started, total_before = working_clock(), sum(self.seconds.values())
        try:
            yield
        finally:
            in_inner_phases = sum(self.seconds.values()) - total_before
            self.seconds[phase] += working_clock() - started - in_inner_phases

    def metrics(self, step: int) -> dict[str, float]:
        training = sum(self.seconds[phase] for phase in ("environment", "acting", "learning"))
        totals = {f"{PHASE_SECONDS}{phase}": round(total, 3) for phase, total in self.seconds.items()}
        return {"steps_per_second": round(step / training, 1), **totals} if training else totals


class SaveTimer:
    """Spaces full checkpoints so that a crash costs a fifth of the attempt or a minute, whichever is less.

    They are further apart if saving itself is slow.
    """

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._due_at = math.inf

    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def restart(self, seconds_saving: float = 0.0) -> None:
        age = time.monotonic() - self._started
        pause = min(max(age / 4, MIN_SAVE_SECONDS), MAX_SAVE_SECONDS)
        self._due_at = time.monotonic() + max(pause, seconds_saving / MAX_SHARE_SAVING)
