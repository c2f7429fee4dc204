"""What PPO, A2C and a saved policy need of an action distribution."""

import pkgutil
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from numpy.typing import NDArray
from torch import Tensor, nn

from rlboard.errors import RlboardError
from rlboard.spec.spaces import ACTION_DISTRIBUTIONS, describe_space


class Distribution(nn.Module, ABC):
    """A distribution over `space`, given by the actor's outputs, which are as many as the space flattened.

    It is a module so that it can have trained parameters of its own. Acting works on NumPy arrays, whose
    calls are cheap, and learning on tensors. An action is an index for `Discrete`, and otherwise a vector.
    """

    def __init__(self, space: Space[Any], log_std_init: float = 0.0) -> None:
        super().__init__()
        self.space = space

    @abstractmethod
    def sample(self, outputs: NDArray[np.float32], random: np.random.Generator) -> NDArray[Any]:
        """A random action for each row of outputs."""

    @abstractmethod
    def mode(self, outputs: NDArray[np.float32]) -> NDArray[Any]:
        """The likeliest action for one row of outputs, which is what a saved policy plays."""

    @abstractmethod
    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """For each row: the log probability of its action, and the entropy."""

    @abstractmethod
    def kl_divergence(self, target: Tensor, outputs: Tensor) -> Tensor:
        """KL(target || outputs) for each row. No gradient reaches the target."""

    def mask(self, outputs: Tensor, allowed: Tensor) -> Tensor:
        """Outputs under which only the `allowed` actions have any probability, for all the methods above."""
        raise RlboardError(f"the actions of {self.space} cannot be masked")

    def mask_array(self, outputs: NDArray[np.float32], allowed: NDArray[np.bool_]) -> NDArray[np.float32]:
        """`mask`, for acting."""
        return self.mask(torch.from_numpy(outputs), torch.from_numpy(allowed)).numpy()


def make_distribution(space: Space[Any], log_std_init: float = 0.0) -> Distribution:
    kind: type[Distribution] = pkgutil.resolve_name(ACTION_DISTRIBUTIONS[describe_space(space)["type"]])
    return kind(space, log_std_init)
