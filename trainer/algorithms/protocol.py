"""What the shared loop needs of an algorithm, and what it gives one."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from rlboard.trainer.buffers.transitions import Transitions
from rlboard.trainer.envs.coding import SpaceCoder
from rlboard.trainer.envs.normalize import RunningMoments


@dataclass(frozen=True)
class Task:
    coder: SpaceCoder
    steps: int
    seed: int
    device: torch.device


class Algorithm(Protocol):
    """Built as `Algorithm(params, task)`. A `step` counts the transitions of all environments so far."""

    networks: dict[str, nn.Module]
    """All that a checkpoint holds, by name."""
    acting_network: str
    """The one that a downloaded policy runs."""
    observation_moments: RunningMoments | None

    def act(self, observations: NDArray[np.float32], step: int) -> NDArray[Any]:
        """Exploring choices, one for each environment."""

    def learn(self, transitions: Transitions, step: int) -> dict[str, float]:
        """Takes in the result of the last `act`. Returns metrics whenever it updated the networks."""
