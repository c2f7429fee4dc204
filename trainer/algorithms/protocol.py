"""What the training loop needs of an algorithm, built-in or plug-in, and what it gives one."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlboard.env_factory.goals import GoalRules
from rlboard.spec.grids import holds_only_bytes
from rlboard.spec.model_sizes import ModelSize
from rlboard.spec.models import MODELS
from rlboard.spec.params import Params
from rlboard.spec.spaces import describe_space
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.envs.space_encoding import SpaceCoder
from rlboard.trainer.networks.base import Network, build_network

Metrics = dict[str, float]
Masks = NDArray[np.bool_]
"""An action mask for each row, in the layout that `env_factory/masks.py` describes."""


@dataclass(frozen=True)
class Task:
    """What an algorithm is told about its run: the spaces, the number of steps, the seed and the device."""

    coder: SpaceCoder
    steps: int
    seed: int
    device: torch.device
    rows: int = 1
    """Observations in each step: one for each player of each environment."""
    model: str = "mlp"
    masked: bool = False
    """Whether the run uses action masks. Each has `coder.mask_size` flags."""
    turn_based: bool = False
    """Whether the players take turns, so that some rows of each `Outcome` are `waiting`."""
    goals: GoalRules | None = None
    """In a run with `use_her`: what the environment pays for any pair of goals."""

    def network(self, params: Params, outputs: int | None = None) -> Network:
        """A new network of the run's model, on the CPU, which `load_policy` will be able to rebuild."""
        coder, space = self.coder, describe_space(self.coder.observation_space)
        return build_network(self.model, params.model_dump(), coder.inputs, outputs or coder.outputs, space)

    @property
    def replay_dtype(self) -> type[Any]:
        """What DQN stores observations as. Grids of flags or pixels take a quarter of the room as bytes."""
        space = describe_space(self.coder.observation_space)
        return np.uint8 if MODELS[self.model].takes_grids and holds_only_bytes(space) else self.coder.dtype

    def tensor(self, values: NDArray[Any]) -> Tensor:
        """The array as a tensor on the run's device."""
        return torch.from_numpy(values).to(self.device)


def model_size(model: str, params: Params, coder: SpaceCoder) -> ModelSize:
    """The size of the network that `Task.network` would build."""
    space = describe_space(coder.observation_space)
    return MODELS[model].size(params.model_dump(), coder.inputs, coder.outputs, space)


class Algorithm(Protocol):
    """An algorithm is built as `Algorithm(params, task)`. A `step` counts the steps of all environments.

    Three more attributes are optional. A policy standardises its input with `observation_moments`.
    `squashed` says that the action is the tanh of the outputs, stretched to the action space's bounds.
    With `STATE_FIELDS`, which `checkpoints/capture.py` describes, a run resumes exactly.
    """

    networks: dict[str, nn.Module]
    """The networks that a checkpoint holds, by name."""
    acting_network: str
    """The name of the network that a downloaded policy runs."""

    def act(self, observations: NDArray[np.float32], step: int) -> NDArray[Any]:
        """An action for each row of observations, with exploration."""

    def learn(self, outcome: Outcome, step: int) -> Metrics:
        """Stores the result of the last `act`, and trains if that is due. Returns metrics if it trained."""


class MaskableAlgorithm(Protocol):
    """How an algorithm whose entry has `takes_masks` is called in a run with action masks."""

    def act(self, observations: NDArray[np.float32], step: int, masks: Masks) -> NDArray[Any]:
        """An action for each row, among those that its mask allows."""

    def learn(self, outcome: Outcome, step: int, next_masks: Masks) -> Metrics:
        """`next_masks` go with `outcome.next_observation`. Each allows at least one action."""


def mean_metrics(updates: list[Metrics]) -> Metrics:
    """The mean of each metric over the updates that have it."""
    if len(updates) == 1:
        return updates[0]
    series = defaultdict(list)
    for update in updates:
        for name, value in update.items():
            series[name].append(value)
    return {name: sum(values) / len(values) for name, values in series.items()}
