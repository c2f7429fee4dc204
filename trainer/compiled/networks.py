"""Torch's MLPs for the kernels: their weights in one flat vector, and their forward and backward passes."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlboard.trainer.kernels import dense
from rlboard.trainer.kernels.compiling import Matrix, Vector, bind
from rlboard.trainer.networks.mlp import Mlp

_CACHE_LINE_FLOATS = 16


def zeros(*shape: int) -> Matrix:
    """Floats that start on a cache line, so that no vector register's load straddles two."""
    size = math.prod(shape)
    padded = np.zeros(size + _CACHE_LINE_FLOATS, np.float32)
    start = -(padded.ctypes.data // 4) % _CACHE_LINE_FLOATS
    return padded[start : start + size].reshape(shape)


class FlatWeights:
    """Moves the networks' parameters into the vector `values`, of which they become views.

    Each network starts on a cache line, and each matrix is stored transposed.
    """

    def __init__(self, *networks: nn.Module) -> None:
        self._spans: dict[nn.Module, slice] = {}
        self._offsets: dict[Tensor, int] = {}
        end = 0
        for network in networks:
            start = end
            for parameter in network.parameters():
                self._offsets[parameter] = end
                end += parameter.numel()
            self._spans[network] = slice(start, end)
            end += -end % _CACHE_LINE_FLOATS
        self.values, self.gradient = zeros(end), zeros(end)
        for tensor in self._offsets:
            tensor.data = self.view(self.values, tensor).copy_(tensor.data)

    def view(self, flat: Vector, parameter: Tensor) -> Tensor:
        """The part of a vector that is laid out as `values` which belongs to a parameter, in its shape."""
        start = self._offsets[parameter]
        return torch.from_numpy(flat[start : start + parameter.numel()]).view(parameter.shape[::-1]).t()

    def gradient_of(self, parameter: Tensor) -> NDArray[np.float32]:
        """A parameter's part of `gradient`, in its shape."""
        start = self._offsets[parameter]
        return self.gradient[start : start + parameter.numel()].reshape(parameter.shape[::-1]).T

    def of(self, network: nn.Module) -> tuple[Vector, Vector]:
        """A network's part of the values, and of the gradient."""
        return self.values[self._spans[network]], self.gradient[self._spans[network]]


class MlpPass:
    """An MLP that is bound to the array `inputs`. `forward(count)` fills that many rows of `outputs`.

    Then `backward(count)` turns `d_outputs` into the gradient of the weights, and
    `backward_to_inputs(count)` turns them into `d_inputs`.
    """

    def __init__(self, network: nn.Module, weights: FlatWeights, inputs: Matrix) -> None:
        if not isinstance(network, Mlp) or inputs.shape[1] != network.sizes[0]:
            raise ValueError(f"the network is not an MLP of {inputs.shape[1]} inputs")
        values, gradient = weights.of(network)
        sizes = np.array(network.sizes, np.int64)
        rows, hidden_units = len(inputs), sizes[1:-1].sum()
        self.inputs, self.d_inputs = inputs, zeros(*inputs.shape)
        self.outputs, self.d_outputs = zeros(rows, sizes[-1]), zeros(rows, sizes[-1])
        self._sizes, self._hidden = sizes, zeros(rows * hidden_units)
        self.latent = self._hidden[-rows * sizes[-2] :].reshape(rows, -1) if hidden_units else inputs
        """The last hidden layer's values, or the inputs if there is no hidden layer."""

        layers = (values, sizes, network.activation == "tanh", inputs, self._hidden)
        self.forward = bind(dense.forward, *layers, self.outputs)
        scratch, d_hidden = zeros(len(values) + dense.THIN * sizes[-2] + 1), zeros(rows * hidden_units)
        gradients = (scratch, gradient, self.d_inputs, d_hidden, self.d_outputs)
        self.backward = bind(dense.backward, *layers, *gradients, False)
        self.backward_to_inputs = bind(dense.backward, *layers, *gradients, True)

    def bind_add_input_gradient(self, total: Matrix) -> Callable[[], None]:
        """A critic's `backward_to_inputs` that adds to `total`, and skips the rows with no gradient."""
        kept_rows = np.zeros(len(self.inputs), np.int64)
        drop_idle_rows = bind(dense.drop_idle_rows, self._sizes, self._hidden, self.d_outputs, kept_rows)
        add_rows = bind(dense.add_rows, self.d_inputs, kept_rows, total)

        def add_input_gradient() -> None:
            count = drop_idle_rows()
            self.backward_to_inputs(count)
            add_rows(count)

        return add_input_gradient


class LatentPass(MlpPass):
    """A pass whose last hidden layer, `latent`, is also read by something other than the output layer.

    Its user works out the output layer's gradient and `d_latent`, and calls `backward_from_latent`.
    """

    def __init__(self, network: nn.Module, weights: FlatWeights, inputs: Matrix) -> None:
        super().__init__(network, weights, inputs)
        assert isinstance(network, Mlp)
        self.output_layer, self._uses_tanh = network.linears[-1], network.activation == "tanh"
        rows, width = len(inputs), network.sizes[-2]
        self.latent, self.d_latent = inputs, zeros(rows, width)
        self._backward_below: Callable[[int], None] | None = None
        if len(network.linears) > 1:
            # The layers below are an MLP of their own, whose weights and values come first in each vector.
            hidden, self.latent = (
                self._hidden[: -rows * width],
                self._hidden[-rows * width :].reshape(rows, width),
            )
            values, gradient = (part[: -(width + 1) * network.sizes[-1]] for part in weights.of(network))
            layers = (values, self._sizes[:-1], self._uses_tanh, inputs, hidden)
            scratch = zeros(len(values) + dense.THIN * network.sizes[-3] + 1)
            gradients = (scratch, gradient, self.d_inputs, zeros(len(hidden)), self.d_latent)
            self._backward_below = bind(dense.backward, *layers, *gradients, False)

    def backward_from_latent(self) -> None:
        """Turns `d_latent`, for all rows, into the gradient of the hidden layers' weights."""
        if self._backward_below:
            self.d_latent *= 1 - np.square(self.latent) if self._uses_tanh else self.latent > 0
            self._backward_below(len(self.inputs))
