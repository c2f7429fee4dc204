"""On-policy experience, and the advantages computed from it."""

import numpy as np
from numpy.typing import NDArray

from rlboard.trainer.buffers.frames import FrameSteps
from rlboard.trainer.buffers.transitions import Outcome, Transitions, allocate


class Rollout:
    """Arrays of shape (steps, rows, ...)."""

    STATE_FIELDS = ("_stored", "_steps")

    def __init__(self, n_steps: int, rows: int, inputs: int, action_shape: tuple[int, ...]) -> None:
        shape = (n_steps, rows)
        self._stored = Outcome(*allocate(shape, (inputs,), action_shape), present=np.ones(shape, np.bool_))
        self._steps = 0

    @property
    def full(self) -> bool:
        return self._steps == len(self._stored.reward)

    def rows_in_use(self) -> dict[str, int]:
        return {"_stored": self._steps}

    def add(self, step: Outcome) -> None:
        for column, values in zip(self._stored, step, strict=True):
            column[self._steps] = values
        self._steps += 1

    def drain(self) -> Outcome:
        """Views of what was added, valid until the next `add`."""
        steps, self._steps = self._steps, 0
        return Outcome._make(column[:steps] for column in self._stored)


def generalised_advantages(
    rollout: Transitions | Outcome | FrameSteps,
    value: NDArray[np.float32],
    next_value: NDArray[np.float32],
    gamma: float,
    gae_lambda: float,
) -> NDArray[np.float32]:
    """GAE (Schulman et al. 2016).

    A time limit is not an ending, so only `terminated` stops the bootstrap. Either flag stops the sum,
    because the next row belongs to another episode.
    """
    advantages = np.asarray(rollout.reward + gamma * ~rollout.terminated * next_value - value, np.float32)
    carry = gamma * gae_lambda * ~(rollout.terminated | rollout.truncated)
    for t in reversed(range(len(advantages) - 1)):
        advantages[t] += carry[t] * advantages[t + 1]
    return advantages
