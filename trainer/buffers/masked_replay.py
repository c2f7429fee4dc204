"""DQN's replay buffer for a run with action masks."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rlboard.trainer.buffers.replay import ReplayBuffer


class MaskedTransitions(NamedTuple):
    """`Transitions`, with the actions that are allowed at each next observation."""

    observation: NDArray[np.float32]
    action: NDArray[Any]
    reward: NDArray[np.float32]
    next_observation: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    next_mask: NDArray[np.bool_]


class MaskedReplayBuffer(ReplayBuffer):
    """Also holds each transition's next mask, which limits the maximum in DQN's target."""

    STATE_FIELDS = (*ReplayBuffer.STATE_FIELDS, "next_masks")

    def __init__(self, capacity: int, inputs: int, n_actions: int, observation_dtype: DTypeLike) -> None:
        super().__init__(capacity, (inputs,), (), observation_dtype)
        self.next_masks = np.zeros((capacity, n_actions), np.bool_)

    def rows_in_use(self) -> dict[str, int]:
        return super().rows_in_use() | {"next_masks": len(self)}

    def add_masks(self, next_masks: NDArray[np.bool_], present: NDArray[np.bool_]) -> None:
        """Stores the next masks of the step that is about to be added."""
        kept = next_masks[present]
        self.next_masks[np.arange(self.added, self.added + len(kept)) % self.capacity] = kept

    def gather(self, indices: NDArray[np.int64]) -> Any:
        return MaskedTransitions(*super().gather(indices), self.next_masks[indices])
