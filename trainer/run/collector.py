"""`Collector`, the protocol for taking many steps in one call, and the loop that drives one."""

import time
from collections.abc import Callable
from typing import Protocol

from rlboard.trainer import liveness
from rlboard.trainer.run.state import RunState


class Counts(Protocol):
    """The part of a run's `Progress` that a collector adds to."""

    step: int

    @property
    def learned(self) -> dict[str, list[float]]: ...


class Collector(Protocol):
    """Acts, steps and learns as the algorithm would step by step, with no Python for each step.

    A compiled algorithm offers one through its optional method `collector(envs)`, which may return None.
    """

    def collect(self, progress: Counts, until: int, seconds: dict[str, float]) -> None:
        """Take one step or more, and add the time spent on `acting` and in the `environment` to `seconds`.

        It returns at the latest on reaching `until`, on solving the task, or after about 0.05 seconds of
        collecting. Where it returns changes nothing that is learned.
        """


def collector_of(run: RunState) -> Collector | None:
    """The collector of the run's present agent, if it has one for these environments."""
    # A plug-in's attribute of that name is its own affair.
    make = getattr(run.agent.algorithm, "collector", None) if run.agent.backend == "numba" else None
    return make(run.envs) if make else None


def collect_until(
    collector: Collector, run: RunState, until: int, poll_at: float, should_stop: Callable[[], bool]
) -> bool:
    """Train to that step, to the one that solves the task, or to the time `poll_at`. True if stopped."""
    episodes, progress = run.envs.episodes, run.progress
    was_solved = episodes.solved
    while progress.step < until and episodes.solved == was_solved:
        if should_stop():
            return True
        collector.collect(progress, until, run.timings.seconds)
        liveness.beat()
        if time.perf_counter() >= poll_at:
            break
    return False
