"""IMPALA's residual network (Espeholt et al. 2018), for images."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlboard.spec.frames import stage_areas
from rlboard.spec.spaces import SpaceDescription
from rlboard.trainer.networks.base import ImageNetwork
from rlboard.trainer.networks.mlp import ACTIVATIONS, Mlp


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class Residual(nn.Module):
    """A residual block of two convolutions."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = _convolution(channels, channels), _convolution(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(x.relu()).relu_())
        return change.add_(x)


class ConvStage(nn.Module):
    """A convolution, a max-pooling that halves the image's sides, and two residual blocks."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.entry = _convolution(inputs, outputs)
        self.blocks = nn.Sequential(Residual(outputs), Residual(outputs))

    def forward(self, x: Tensor) -> Tensor:
        # An input of one channel has no memory format for the convolution to preserve.
        x = self.entry(x).contiguous(memory_format=torch.channels_last)
        result: Tensor = self.blocks(functional.max_pool2d(x, 3, stride=2, padding=1))
        return result


class Impala(ImageNetwork):
    """A stage for each of `channels`, then the `dense` layers, and a linear head."""

    def __init__(
        self,
        shape: Sequence[int],
        channels: Sequence[int],
        dense: Sequence[int],
        outputs: int,
        activation: str,
    ) -> None:
        super().__init__(shape)
        widths = [channels[-1] * stage_areas(self.layout, len(channels))[-1], *dense]
        self.stages = nn.Sequential(
            *(ConvStage(*pair) for pair in pairwise([self.layout.channels, *channels]))
        )
        self.dense = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.head = Mlp(widths[-1], [], outputs, activation)
        self._activation = ACTIVATIONS[activation]

    def features(self, x: Tensor) -> Tensor:
        x = self.stages(x).permute(0, 2, 3, 1).flatten(1).relu()
        for layer in self.dense:
            x = self._activation(layer(x))
        return x


def build_impala(params: Mapping[str, Any], inputs: int, outputs: int, space: SpaceDescription) -> Impala:
    return Impala(space["shape"], params["channels"], params["net_arch"], outputs, params["activation"])
