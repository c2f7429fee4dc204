"""Passing the environments' action masks to an algorithm."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from rlboard.errors import RlboardError
from rlboard.trainer.algorithms.protocol import Algorithm, MaskableAlgorithm, Metrics
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.envs.batch import EnvBatch


class MaskedSteps:
    """The `act` and `learn` that the loop calls in a run with masks. Other runs call the algorithm's own."""

    def __init__(self, algorithm: Algorithm, envs: EnvBatch) -> None:
        self._algorithm, self._envs = cast(MaskableAlgorithm, algorithm), envs

    def act(self, observations: NDArray[np.float32], step: int) -> NDArray[Any]:
        return self._algorithm.act(observations, step, masks=self._copy(self._envs.action_masks()))

    def learn(self, outcome: Outcome, step: int) -> Metrics:
        return self._algorithm.learn(outcome, step, next_masks=self._copy(self._envs.next_action_masks()))

    def _copy(self, masks: NDArray[np.bool_] | None) -> NDArray[np.bool_]:
        """A copy, which the algorithm may keep."""
        if masks is None:
            raise RlboardError(f"the run uses action masks, but {type(self._envs).__name__} supplies none")
        return masks.copy()
