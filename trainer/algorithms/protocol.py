"""What the shared loop needs of an algorithm, and what it gives one."""

import pkgutil
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlboard.spec.algorithms import AlgorithmEntry
from rlboard.spec.params import Params
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.envs.coding import SpaceCoder
from rlboard.trainer.networks.build import Network, build_network


@dataclass(frozen=True)
class Task:
    coder: SpaceCoder
    steps: int
    seed: int
    device: torch.device
    rows: int = 1
    """Observations in each step: one for each player of each environment."""
    model: str = "mlp"

    def network(self, params: Params, outputs: int | None = None) -> Network:
        """A new network of the run's model, on the CPU, which `load_policy` will be able to rebuild."""
        coder, shape = self.coder, self.coder.observation_space.shape
        return build_network(self.model, params.model_dump(), coder.inputs, outputs or coder.outputs, shape)

    def tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.from_numpy(values).to(self.device)


class Algorithm(Protocol):
    """Built as `Algorithm(params, task)`. A `step` counts the steps of all environments so far.

    It may also have `observation_moments`, with which a policy standardises its input, and `squashed`, which
    says that the policy's action is the tanh of the outputs, stretched to the action space's bounds. With
    `STATE_FIELDS`, as `trainer/state.py` describes them, it is resumed exactly, not from its weights alone.
    """

    networks: dict[str, nn.Module]
    """All that a checkpoint holds, by name."""
    acting_network: str
    """The one that a downloaded policy runs."""

    def act(self, observations: NDArray[np.float32], step: int) -> NDArray[Any]:
        """Exploring choices, one for each row."""

    def learn(self, outcome: Outcome, step: int) -> dict[str, float]:
        """Takes in the result of the last `act`. Returns metrics whenever it updated the networks."""


def build_algorithm(entry: AlgorithmEntry, params: Params, task: Task) -> Algorithm:
    algorithm: Algorithm = pkgutil.resolve_name(entry.implementation_for(task.model))(params, task)
    return algorithm
