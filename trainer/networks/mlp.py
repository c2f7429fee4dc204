"""The multilayer perceptron."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh}


class Mlp(nn.Module):
    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int, activation: str) -> None:
        super().__init__()
        # The list is kept beside the ModuleList because walking that costs more than a small layer does.
        self.linears = [nn.Linear(n_in, n_out) for n_in, n_out in pairwise([inputs, *hidden, outputs])]
        self.layers = nn.ModuleList(self.linears)
        self._activation = ACTIVATIONS[activation]

    def initialise_orthogonal(self, output_gain: float) -> None:
        for layer in self.linears:
            nn.init.orthogonal_(layer.weight, output_gain if layer is self.linears[-1] else math.sqrt(2))
            nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        *hidden, output = self.linears
        for layer in hidden:
            x = self._activation(functional.linear(x, layer.weight, layer.bias))
        return functional.linear(x, output.weight, output.bias)
