"""Critics of continuous actions, and the targets that trail them."""

import copy
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from rlboard.trainer.networks.mlp import Mlp

Network = TypeVar("Network", bound=nn.Module)


class Critics(nn.Module):
    """Values of shape (critics, batch) for observations and actions, where actions span -1 to 1."""

    def __init__(self, count: int, inputs: int, hidden: Sequence[int], activation: str) -> None:
        super().__init__()
        self.q = nn.ModuleList(Mlp(inputs, hidden, 1, activation) for _ in range(count))

    def forward(self, observation: Tensor, action: Tensor, count: int | None = None) -> Tensor:
        pair = torch.cat([observation, action], dim=-1)
        return torch.stack([q(pair).squeeze(-1) for q in list(self.q)[:count]])


def target_of(network: Network) -> Network:
    return copy.deepcopy(network).requires_grad_(False)


@torch.no_grad()
def trail(target: Sequence[Tensor], trained: Sequence[Tensor], tau: float) -> None:
    """Polyak averaging: target <- (1 - tau) target + tau trained."""
    for behind, ahead in zip(target, trained, strict=True):
        behind.lerp_(ahead, tau)
