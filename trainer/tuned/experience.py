"""Buffers of experience in the kernels' layout, where a transition is one row of floats."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.kernels import experience
from rlboard.trainer.kernels.compiling import Indices, Matrix, bind
from rlboard.trainer.kernels.experience import OBSERVATION, PRESENT, REWARD, TERMINATED, TRUNCATED
from rlboard.trainer.tuned.flat import zeros


class Step:
    """The step that is being taken. Environments write straight into `outcome`, whose arrays view `rows`."""

    STATE_FIELDS = ("rows",)

    def __init__(self, task: Task) -> None:
        coder = task.coder
        self.inputs, self.action = coder.inputs, OBSERVATION + coder.inputs
        self.following = self.action + (1 if coder.discrete else coder.outputs)
        self.rows = zeros(task.rows, self.following + coder.inputs)
        # Its flags are floats too.
        rows: Any = self.rows
        rows[:, PRESENT] = 1
        self.outcome = Outcome(
            observation=rows[:, OBSERVATION : self.action],
            action=rows[:, self.action] if coder.discrete else rows[:, self.action : self.following],
            reward=rows[:, REWARD],
            next_observation=rows[:, self.following :],
            terminated=rows[:, TERMINATED],
            truncated=rows[:, TRUNCATED],
            present=rows[:, PRESENT],
        )

    def adopt(self, outcome: Outcome) -> None:
        """For one that was written elsewhere. What was seen and chosen stays as `act` left it."""
        for name in ("reward", "next_observation", "terminated", "truncated", "present"):
            getattr(self.outcome, name)[:] = getattr(outcome, name)

    def gatherer(
        self, rows: Matrix, picks: Indices, into: Matrix, following: bool = False
    ) -> Callable[[int, int], None]:
        """Copies the observations that `count` picks from `start` on name, and their actions if they fit."""
        first, width = (self.following, self.inputs) if following else (OBSERVATION, into.shape[1])
        return bind(experience.gather, rows, picks, into, first, width)


class Ring:
    """`ReplayBuffer`, as rows."""

    STATE_FIELDS = ("rows", "added")

    def __init__(self, step: Step, capacity: int, batch_size: int, seed: int) -> None:
        self._step, self._capacity = step, capacity
        self.rows, self.picks = zeros(capacity, step.rows.shape[1]), np.zeros(batch_size, np.int64)
        self.added = 0
        self._append = bind(experience.append, self.rows, step.rows)
        self._pick = bind(experience.pick, self.picks, seed)

    def rows_in_use(self) -> dict[str, int]:
        return {"rows": self.added}

    def add(self, outcome: Outcome) -> None:
        if outcome is not self._step.outcome:
            self._step.adopt(outcome)
        self.added = self._append(self.added)

    def pick(self, update: int) -> None:
        self._pick(update, min(self.added, self._capacity))
