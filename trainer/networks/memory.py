"""Networks with memory. They read sequences of shape (steps, rows, inputs), none of which spans two episodes.

A row's state is one flat vector, which is zero when an episode starts.
"""

import math
from itertools import pairwise
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from rlboard.spec.models import MAX_LAMBDA
from rlboard.trainer.networks.mlp import Mlp

_CELLS = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}


class Recurrent(nn.Module):
    def __init__(self, kind: str, inputs: int, hidden_dim: int, num_layers: int) -> None:
        super().__init__()
        self.cells = _CELLS[kind](inputs, hidden_dim, num_layers)
        self._lstm, self._hidden_dim = kind == "lstm", hidden_dim
        self.state_size = (1 + self._lstm) * num_layers * hidden_dim

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        layers = state.reshape(len(state), -1, self._hidden_dim).transpose(0, 1).contiguous()
        features, last = self.cells(x, layers.chunk(2) if self._lstm else layers)
        return features, (torch.cat(last) if self._lstm else last).transpose(0, 1).flatten(1)


class PlasticLayer(nn.Module):
    """A layer of a multi-plasticity network (Aitken and Mihalas 2023). Its only memory is the matrix M:

    h = tanh((W * (1 + M)) x + b),  and then  M <- lambda M + eta h x^T
    """

    def __init__(self, inputs: int, outputs: int, eta: float, decay: float, frozen: bool) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        self.state_size = 0 if frozen else inputs * outputs
        if not frozen:
            self.eta = nn.Parameter(torch.tensor(eta))
            # Through a sigmoid, so that lambda keeps a gradient as it nears its limit.
            self.lambda_logit = nn.Parameter(torch.tensor(math.log(decay / (MAX_LAMBDA - decay))))

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        steady, weight = self.linear(x), self.linear.weight
        if not self.state_size:
            return steady.tanh(), state
        modulation, decay = state.reshape(-1, *weight.shape), MAX_LAMBDA * self.lambda_logit.sigmoid()
        hidden = []
        for drive, column, row in zip(
            steady.unsqueeze(-1), x.unsqueeze(-1), (self.eta * x).unsqueeze(-2), strict=True
        ):
            hidden.append(torch.baddbmm(drive, weight * modulation, column).tanh())
            modulation = torch.addcmul(decay * modulation, hidden[-1], row)
        return torch.stack(hidden).squeeze(-1), modulation.flatten(1)


def _normal(*shape: int, divisor: float) -> Tensor:
    values = torch.empty(shape)
    # An outline has no values to draw, and arithmetic on it would import torch's compiler.
    return values if values.is_meta else values.normal_() / divisor


class Plastic(nn.Module):
    """M is read only through the input, and a task may show zeros just when the answer is due.

    So the input first goes through a fixed random affine map, whose offset is never zero.
    """

    def __init__(
        self, inputs: int, map_dim: int, widths: list[int], eta: float, decay: float, frozen: bool
    ) -> None:
        super().__init__()
        self._mapped = bool(map_dim)
        if map_dim:
            self.map_weight = nn.Buffer(_normal(map_dim, inputs, divisor=math.sqrt(inputs)))
            self.map_bias = nn.Buffer(_normal(map_dim, divisor=2))
        layers = [PlasticLayer(*pair, eta, decay, frozen) for pair in pairwise([map_dim or inputs, *widths])]
        self.layers = nn.ModuleList(layers)
        self._sizes = [layer.state_size for layer in layers]
        self.state_size = sum(self._sizes)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        if self._mapped:
            x = functional.linear(x, self.map_weight, self.map_bias)
        after = []
        for layer, before in zip(self.layers, torch.split(state, self._sizes, dim=1), strict=True):
            x, last = layer(x, before)
            after.append(last)
        return x, torch.cat(after, dim=1)


class MemoryNetwork(nn.Module):
    """`memory` turns the episode so far into features, and `head` turns those into outputs."""

    def __init__(self, memory: Recurrent | Plastic, head: Mlp) -> None:
        super().__init__()
        self.memory, self.head = memory, head

    def initial_state(self, rows: int) -> Tensor:
        return next(self.head.parameters()).new_zeros(rows, self.memory.state_size)

    def forward(self, x: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        features, state = self.memory(x, self.initial_state(x.shape[1]) if state is None else state)
        return self.head(features), state


class StepwiseRunner:
    """Runs either kind of network one step at a time, and keeps each row's state."""

    STATE_FIELDS = ("state",)

    def __init__(self, network: nn.Module, rows: int) -> None:
        self._network = network
        self.state = network.initial_state(rows) if isinstance(network, MemoryNetwork) else None

    @torch.no_grad()
    def __call__(self, observations: Tensor) -> Tensor:
        if self.state is None:
            return cast(Tensor, self._network(observations))
        outputs, self.state = self._network(observations.unsqueeze(0), self.state)
        return cast(Tensor, outputs[0])

    def reset(self, rows: NDArray[np.bool_]) -> None:
        if self.state is not None and rows.any():
            self.state = self.state.masked_fill(torch.as_tensor(rows, device=self.state.device)[:, None], 0)
