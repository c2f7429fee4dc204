"""Critics of continuous actions, and their target networks."""

import copy
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from rlboard.trainer.networks.mlp import Mlp

Module = TypeVar("Module", bound=nn.Module)


class Critics(nn.Module):
    """One or more Q-networks. They take actions from -1 to 1, and give values of shape (critics, batch).

    With an `extractor`, which they share, they read its features in place of the observation. With
    `n_quantiles`, each gives that many quantiles of the return, along a third axis.
    """

    def __init__(
        self,
        count: int,
        inputs: int,
        hidden: Sequence[int],
        activation: str,
        extractor: nn.Module | None = None,
        n_quantiles: int | None = None,
    ) -> None:
        super().__init__()
        self.extractor, self.n_quantiles = extractor, n_quantiles
        self.q = nn.ModuleList(Mlp(inputs, hidden, n_quantiles or 1, activation) for _ in range(count))

    def forward(self, observation: Tensor, action: Tensor, count: int | None = None) -> Tensor:
        features = observation if self.extractor is None else self.extractor(observation)
        pair = torch.cat([features, action], dim=-1)
        values = torch.stack([q(pair) for q in list(self.q)[:count]])
        return values if self.n_quantiles else values.squeeze(-1)


def target_of(network: Module) -> Module:
    """Make a target network: a copy that takes no gradients."""
    return copy.deepcopy(network).requires_grad_(False)


def polyak_update(source: nn.Module, target: nn.Module, tau: float) -> None:
    """Move a target network toward its source: target <- (1 - tau) target + tau source."""
    for target_parameter, parameter in zip(target.parameters(), source.parameters(), strict=True):
        target_parameter.data.lerp_(parameter.data, tau)
