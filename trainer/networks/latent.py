"""A network that also gives its last hidden layer, which gSDE's noise is made from."""

import copy
from typing import Any

import torch
from torch import Tensor

from rlboard.trainer.networks.mlp import Mlp


class _HeadWithLatent(Mlp):
    def __init__(self, head: Mlp) -> None:
        vars(self).update(vars(head))

    def forward(self, x: Tensor) -> Tensor:
        latent = self.latent(x)
        return torch.cat([self.from_latent(latent), latent], dim=-1)


def with_latent(network: Any) -> Any:
    """A network with the very same weights, whose outputs are followed by its head's `latent`."""
    head = _HeadWithLatent(network.head)
    if network.head is network:
        return head
    twin = copy.copy(network)
    twin._modules = {**network._modules, "head": head}
    return twin
