"""The critic's values of a rollout's next observations, with as few forward passes as they need."""

import numpy as np
from torch import nn

from rlboard.trainer import liveness
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.compiled.buffers import bind_gather
from rlboard.trainer.compiled.networks import FlatWeights, MlpPass, zeros
from rlboard.trainer.kernels import values
from rlboard.trainer.kernels.compiling import Vector, bind

_MOST_ROWS = 256


class NextValues:
    """Fills `next_value` for a flattened rollout whose `value` is known.

    Most steps lead to the observation of the following step, and take its value. The critic is asked about
    the rest: at a time limit, at the rollout's end, and wherever normalisation has moved on in between.
    """

    def __init__(
        self,
        critic: nn.Module,
        weights: FlatWeights,
        rollout: Outcome,
        rows: int,
        value: Vector,
        next_value: Vector,
    ) -> None:
        self._next_value, self._unknown = next_value, np.zeros(len(value), np.int64)
        self._share = bind(
            values.share_next_values,
            *(rollout.observation, rollout.next_observation, rollout.terminated),
            *(value, next_value, self._unknown, rows),
        )
        self._indices = np.zeros(min(len(value), _MOST_ROWS), np.int64)
        batch = zeros(len(self._indices), rollout.observation.shape[1])
        self._gather = bind_gather(rollout.next_observation, self._indices, batch)
        self._critic = MlpPass(critic, weights, batch)

    def fill(self, size: int) -> None:
        """For the first `size` entries."""
        unknown = self._unknown[: self._share(size)]
        for start in range(0, len(unknown), _MOST_ROWS):
            batch = unknown[start : start + _MOST_ROWS]
            count = len(batch)
            self._indices[:count] = batch
            self._gather(count)
            self._critic.forward(count)
            self._next_value[batch] = self._critic.outputs[:count, 0]
            liveness.beat()
