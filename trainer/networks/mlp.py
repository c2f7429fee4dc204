"""The multilayer perceptron."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from rlboard.spec.params import KERNEL_ACTIVATIONS
from rlboard.spec.spaces import SpaceDescription

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "gelu": functional.gelu,
    "elu": functional.elu,
    "leaky_relu": functional.leaky_relu,
}
_ZERO = np.zeros((), np.float32)


class Mlp(nn.Module):
    """Dense layers with an activation between them. It is the model `mlp`, and every other model's head."""

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int, activation: str) -> None:
        super().__init__()
        self.sizes = [inputs, *hidden, outputs]
        # The list is kept beside the ModuleList because walking that costs more than a small layer does.
        self.linears = [nn.Linear(n_in, n_out) for n_in, n_out in pairwise(self.sizes)]
        self.layers = nn.ModuleList(self.linears)
        self.activation, self._activation = activation, ACTIVATIONS[activation]

    @property
    def head(self) -> "Mlp":
        return self

    def features(self, observations: Tensor) -> Tensor:
        """An MLP is all head, so its features are its input."""
        return observations

    def initialise_orthogonal(self, output_gain: float) -> None:
        """Initialise as Stable-Baselines3's on-policy networks are: orthogonal weights, and zero biases."""
        for layer in self.linears:
            nn.init.orthogonal_(layer.weight, output_gain if layer is self.linears[-1] else math.sqrt(2))
            nn.init.zeros_(layer.bias)

    def latent(self, x: Tensor) -> Tensor:
        """The last hidden layer's values, or the input if there is no hidden layer."""
        for layer in self.linears[:-1]:
            x = self._activation(functional.linear(x, layer.weight, layer.bias))
        return x

    def from_latent(self, latent: Tensor) -> Tensor:
        output = self.linears[-1]
        return functional.linear(latent, output.weight, output.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.from_latent(self.latent(x))


def build_mlp(
    params: Mapping[str, Any], inputs: int, outputs: int, space: SpaceDescription | None = None
) -> Mlp:
    return Mlp(inputs, params["net_arch"], outputs, params["activation"])


class NumpyMlp:
    """An `Mlp` for one observation at a time, in NumPy, whose calls cost a tenth of torch's."""

    def __init__(self, network: Mlp, with_latent: bool = False) -> None:
        self._with_latent = with_latent
        # In one layout, so that the same weights give the same bits wherever they came from.
        *self._hidden, self._last = (
            (np.ascontiguousarray(layer.weight.detach().numpy()), layer.bias.detach().numpy())
            for layer in network.linears
        )
        self._uses_tanh = network.activation == "tanh"

    @staticmethod
    def can_replace(network: nn.Module) -> bool:
        """Whether the network is a plain `Mlp` of relu or tanh, in float32 on the CPU, and has no hooks."""
        if type(network) is not Mlp or network.activation not in KERNEL_ACTIVATIONS:
            return False
        plain = not (network._forward_hooks or network._forward_pre_hooks)
        return plain and all(
            weight.is_cpu and weight.dtype == torch.float32 for weight in network.parameters()
        )

    def __call__(self, x: NDArray[np.float32]) -> NDArray[np.float32]:
        for weight, bias in self._hidden:
            x = weight.dot(x)
            x += bias
            x = np.tanh(x, out=x) if self._uses_tanh else np.maximum(x, _ZERO, out=x)
        outputs: NDArray[np.float32] = self._last[0].dot(x) + self._last[1]
        return np.concatenate([outputs, x]) if self._with_latent else outputs
