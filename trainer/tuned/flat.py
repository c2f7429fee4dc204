"""Torch's networks over flat buffers: their passes, and their optimiser."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn

from rlboard.trainer import pulse
from rlboard.trainer.algorithms.optimise import diverged
from rlboard.trainer.kernels import dense, optimise
from rlboard.trainer.kernels.compiling import Matrix, Vector, bind
from rlboard.trainer.networks.mlp import Mlp

_CACHE_LINE = 16


def zeros(*shape: int) -> Matrix:
    """Starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + _CACHE_LINE, np.float32)
    start = -(spare.ctypes.data // 4) % _CACHE_LINE
    return spare[start : start + size].reshape(shape)


class Weights:
    """Moves the parameters of `networks` into one buffer, with each matrix transposed."""

    def __init__(self, *networks: nn.Module) -> None:
        sizes = [sum(map(torch.numel, network.parameters())) for network in networks]
        starts = np.cumsum([0, *(size + -size % _CACHE_LINE for size in sizes)]).tolist()
        self.values, self.gradient = zeros(starts[-1]), zeros(starts[-1])
        self._parts = {
            each: slice(at, at + size) for each, at, size in zip(networks, starts, sizes, strict=False)
        }
        for network, at in zip(networks, starts, strict=False):
            for parameter in network.parameters():
                view = torch.from_numpy(self.values[at : at + parameter.numel()])
                parameter.data = view.view(parameter.shape[::-1]).t().copy_(parameter.data)
                at += parameter.numel()

    def of(self, network: nn.Module) -> tuple[Vector, Vector]:
        """Its part of the values, and of the gradient."""
        return self.values[self._parts[network]], self.gradient[self._parts[network]]


class Pass:
    """An MLP with room for the rows of `inputs`. `forward(count)` fills that many rows of `outputs`.

    Then `backward(count)` turns `d_outputs` into the gradient of the weights, and `to_inputs(count)` turns
    them into `d_inputs`.
    """

    def __init__(self, network: Mlp, weights: Weights, inputs: Matrix) -> None:
        sizes = np.array([inputs.shape[1], *(layer.out_features for layer in network.linears)], np.int64)
        if sizes[0] != network.linears[0].in_features:
            raise ValueError(f"the network does not read {sizes[0]} inputs")
        values, gradient = weights.of(network)
        rows, units = len(inputs), sizes[1:-1].sum()
        self.inputs, self.d_inputs = inputs, zeros(*inputs.shape)
        self.outputs, self.d_outputs = zeros(rows, sizes[-1]), zeros(rows, sizes[-1])
        self._sizes, self._hidden = sizes, zeros(rows * units)
        shared = (values, sizes, network.activation == "tanh", inputs, self._hidden)
        self.forward = bind(dense.forward, *shared, self.outputs)
        scratch, d_hidden = zeros(max(sizes[:-1] * sizes[1:])), zeros(rows * units)
        self.backward, self.to_inputs = (
            bind(dense.backward, *shared, scratch, gradient, self.d_inputs, d_hidden, self.d_outputs, wanted)
            for wanted in (False, True)
        )

    def adding_to(self, d_inputs: Matrix) -> Callable[[], None]:
        """A critic's `to_inputs` that adds to `d_inputs`, and skips the rows with no gradient."""
        kept = np.zeros(len(self.inputs), np.int64)
        drop = bind(dense.drop_idle_rows, self._sizes, self._hidden, self.d_outputs, kept)
        add = bind(dense.add_rows, self.d_inputs, kept, d_inputs)

        def to_inputs() -> None:
            self.to_inputs(count := drop())
            add(count)

        return to_inputs


class Optimiser:
    """Takes its settings from the torch optimiser that it replaces, which is Adam or RMSprop."""

    STATE_FIELDS = ("mean", "square", "steps")

    def __init__(self, weights: Weights, definition: torch.optim.Optimizer, max_grad_norm: float) -> None:
        settings = definition.defaults
        self._corrected = isinstance(definition, torch.optim.Adam)
        self._decays: Sequence[float] = settings["betas"] if self._corrected else (0.0, settings["alpha"])
        self.mean, self.square, self.steps = zeros(len(weights.values)), zeros(len(weights.values)), 0
        self._gradient = weights.gradient
        buffers = (weights.values, weights.gradient, self.mean, self.square)
        self._descend = bind(optimise.descend, *buffers, *self._decays, settings["eps"], max_grad_norm)

    def descend(self, loss: float, learning_rate: float) -> None:
        """One step down the gradient that the passes have left."""
        if not math.isfinite(loss):
            raise diverged(loss, float(np.linalg.norm(self._gradient)))
        steps, correction = self.steps + 1, 1.0
        if self._corrected:
            learning_rate /= 1 - self._decays[0] ** steps
            correction = math.sqrt(1 - self._decays[1] ** steps)
        if not math.isfinite(norm := self._descend(learning_rate, correction)):
            raise diverged(loss, norm)
        self.steps = steps
        pulse.beat()
