"""The models with memory, and running any network one step at a time."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from rlboard.spec.model_params import MAX_LAMBDA, input_map_width
from rlboard.spec.spaces import SpaceDescription
from rlboard.trainer.networks.base import MemoryNetwork
from rlboard.trainer.networks.mlp import build_mlp


class Recurrent(nn.Module):
    """torch's RNN, GRU or LSTM. The flat state is each layer's h, and then for an LSTM each layer's c."""

    def __init__(self, cell: Any, inputs: int, hidden_dim: int, num_layers: int) -> None:
        super().__init__()
        self.cells = cell(inputs, hidden_dim, num_layers)
        self._lstm, self._hidden_dim = cell is nn.LSTM, hidden_dim
        self.state_size = (2 if self._lstm else 1) * num_layers * hidden_dim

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
    # A tensor on the meta device has no values to draw, and arithmetic on it imports torch's compiler.
    return values if values.is_meta else values.normal_() / divisor


class Plastic(nn.Module):
    """The memory of a multi-plasticity network: a fixed random affine map, and then plastic layers.

    M is read only through the input, and a task may show zeros just when the answer is due. The map's offset
    keeps the input from being zero.
    """

    def __init__(self, params: Mapping[str, Any], inputs: int, frozen: bool) -> None:
        super().__init__()
        map_dim = input_map_width(params, inputs)
        self._mapped = bool(map_dim)
        if map_dim:
            self.map_weight = nn.Buffer(_normal(map_dim, inputs, divisor=math.sqrt(inputs)))
            self.map_bias = nn.Buffer(_normal(map_dim, divisor=2))
        shapes = pairwise([map_dim or inputs] + [params["hidden_dim"]] * params["num_layers"])
        layers = [PlasticLayer(*shape, params["eta_init"], params["lambda_init"], frozen) for shape in shapes]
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


def _build_recurrent(
    cell: type[nn.RNNBase], params: Mapping[str, Any], inputs: int, outputs: int, space: SpaceDescription
) -> MemoryNetwork:
    memory = Recurrent(cell, inputs, params["hidden_dim"], params["num_layers"])
    return MemoryNetwork(memory, build_mlp(params, params["hidden_dim"], outputs))


def build_mpn(
    params: Mapping[str, Any], inputs: int, outputs: int, space: SpaceDescription, frozen: bool = False
) -> MemoryNetwork:
    return MemoryNetwork(Plastic(params, inputs, frozen), build_mlp(params, params["hidden_dim"], outputs))


build_rnn = partial(_build_recurrent, nn.RNN)
build_gru = partial(_build_recurrent, nn.GRU)
build_lstm = partial(_build_recurrent, nn.LSTM)
build_frozen_mpn = partial(build_mpn, frozen=True)


class StepwiseRunner:
    """Runs a network one step at a time, without gradients. It keeps each row's memory, if there is any."""

    STATE_FIELDS = ("state",)

    def __init__(self, network: nn.Module, rows: int) -> None:
        self._network = network
        self.state = network.initial_state(rows) if isinstance(network, MemoryNetwork) else None
        self._state_before = self.state

    @torch.no_grad()
    def __call__(self, observations: Tensor) -> Tensor:
        if self.state is None:
            return cast(Tensor, self._network(observations))
        self._state_before = self.state
        outputs, self.state = self._network(observations.unsqueeze(0), self.state)
        return cast(Tensor, outputs[0])

    def take_back(self, rows: NDArray[np.bool_]) -> None:
        """Undo the last step for these rows, which will be shown the same observation again."""
        if self.state is not None and self._state_before is not None:
            is_undone = torch.as_tensor(rows, device=self.state.device)[:, None]
            self.state = torch.where(is_undone, self._state_before, self.state)

    def reset(self, rows: NDArray[np.bool_]) -> None:
        """Clear the memory of the rows whose episode has ended."""
        if self.state is not None and rows.any():
            self.state = self.state.masked_fill(torch.as_tensor(rows, device=self.state.device)[:, None], 0)
