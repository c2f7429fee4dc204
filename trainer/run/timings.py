"""Where a run's time goes."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rlboard.spec.metrics import PHASE_SECONDS, PHASES


class Timings:
    """Seconds so far, by the clock. Each moment counts for one phase: the innermost."""

    STATE_FIELDS = ("seconds",)

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(PHASES, 0.0)

    def go_on_from(self, row: Mapping[str, float]) -> None:
        self.seconds = {phase: row.get(PHASE_SECONDS + phase, 0.0) for phase in PHASES}

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started, counted = time.perf_counter(), sum(self.seconds.values())
        try:
            yield
        finally:
            self.seconds[phase] += time.perf_counter() - started - (sum(self.seconds.values()) - counted)

    def metrics(self, step: int) -> dict[str, float]:
        training = sum(self.seconds[phase] for phase in ("environment", "acting", "learning"))
        each = {f"{PHASE_SECONDS}{phase}": round(total, 3) for phase, total in self.seconds.items()}
        return {"steps_per_second": round(step / training, 1), **each} if training else each
