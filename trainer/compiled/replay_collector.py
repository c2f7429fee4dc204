"""The `Collector` of the algorithms that learn from replay."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.trainer.algorithms.off_policy import OffPolicy
from rlboard.trainer.algorithms.update_schedule import updates_due
from rlboard.trainer.compiled import native
from rlboard.trainer.compiled.buffers import native_gather
from rlboard.trainer.compiled.native import Call, Repeat, int_cell
from rlboard.trainer.compiled.twin_steps import TwinSteps
from rlboard.trainer.run.collector import Counts

BLOCK = 1024
"""The most steps for which the schedules are worked out at once."""

Steps = NDArray[np.int64]


class ReplayCollector:
    """Takes the steps between updates in one call, and lets the algorithm train as it does step by step.

    The kernels know no schedule. The algorithm's own methods give their values for a block of steps.
    """

    def __init__(self, algorithm: OffPolicy[Any], steps: TwinSteps) -> None:
        self.algorithm, self.steps = algorithm, steps
        self._schedules: list[tuple[NDArray[Any], Callable[[Steps], Any]]] = []

    def follow(self, schedule: Callable[[Steps], Any], cell: NDArray[Any]) -> Call:
        """The call that puts a schedule's value in a cell. It is asked about the count before each step."""
        table = np.zeros(BLOCK, cell.dtype)
        self._schedules.append((table, schedule))
        return native_gather(table, self.steps.turn, cell)

    def when(self, condition: Callable[[Steps], Any], calls: list[Call]) -> list[Call]:
        """The calls, made only at the steps that meet the condition."""
        times = int_cell()
        return [self.follow(condition, times), Call(Repeat(calls, int_cell()).run, 0, times)]

    def plan(self, step: int, until: int) -> Steps:
        """Works out the schedules for the next block. Returns the count after each of its steps."""
        n_envs = self.algorithm.params.n_envs
        before = np.arange(step, min(until, step + BLOCK * n_envs), n_envs)
        for table, schedule in self._schedules:
            table[: len(before)] = schedule(before)
        after: Steps = before + n_envs
        return after

    def collect(self, progress: Counts, until: int, seconds: dict[str, float]) -> None:
        self.collect_planned(self.plan(progress.step, until), progress, seconds)

    def collect_planned(self, after: Steps, progress: Counts, seconds: dict[str, float]) -> None:
        algorithm, episodes = self.algorithm, self.steps.envs.episodes
        was_solved, deadline, done = episodes.solved, time.perf_counter() + native.LONGEST_CALL_SECONDS, 0
        must_return = updates_due(algorithm.params, after) > 0
        must_return[-1] = True
        for end in (np.flatnonzero(must_return) + 1).tolist():
            done = self.steps.run(done, end, seconds)
            progress.step = after.item(done - 1)
            for name, value in algorithm.train_if_due(progress.step).items():
                progress.learned[name].append(value)
            if done < end or episodes.solved != was_solved or time.perf_counter() >= deadline:
                return
