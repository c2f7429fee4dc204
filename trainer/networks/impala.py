"""IMPALA's residual network (Espeholt et al. 2018), for images."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlboard.spec.frames import layout_of, stage_areas
from rlboard.trainer.networks.mlp import ACTIVATIONS, Mlp


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = _convolution(channels, channels), _convolution(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(x.relu()).relu_())
        return change.add_(x)


class Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.entry = _convolution(inputs, outputs)
        self.blocks = nn.Sequential(Residual(outputs), Residual(outputs))

    def forward(self, x: Tensor) -> Tensor:
        # One grey plane has no order of axes to pass on.
        x = self.entry(x).contiguous(memory_format=torch.channels_last)
        result: Tensor = self.blocks(functional.max_pool2d(x, 3, stride=2, padding=1))
        return result


class Impala(nn.Module):
    """Takes a batch of observations in the environment's layout, flattened or not, with values of 0 to 255.

    They may be bytes or floats. Images are kept channels-last in memory, which is faster on a CPU.
    The weights are not: a fused optimiser pairs them with its restored moments by their place in memory.
    """

    def __init__(
        self,
        shape: Sequence[int],
        channels: Sequence[int],
        dense: Sequence[int],
        outputs: int,
        activation: str,
    ) -> None:
        super().__init__()
        self.layout = layout_of(shape)
        depths, areas = (
            list(pairwise([self.layout.channels, *channels])),
            stage_areas(self.layout, len(channels)),
        )
        widths = [channels[-1] * areas[-1], *dense]
        self.stages = nn.Sequential(*(Stage(*pair) for pair in depths))
        self.dense = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.head = Mlp(widths[-1], [], outputs, activation)
        self.width, self._activation = widths[-1], ACTIVATIONS[activation]
        self.products = sum(map(math.prod, pairwise(widths))) + sum(
            9 * after * (before * wide + 4 * after * narrow)
            for (before, after), (wide, narrow) in zip(depths, pairwise(areas), strict=True)
        )
        """Multiplications for one frame."""

    def images(self, frames: Tensor) -> Tensor:
        """Of shape (batch, channels, height, width), with values of 0 to 1."""
        stack, height, width, depth = self.layout
        pixels = (
            frames.reshape(-1, stack, height, width, depth).permute(0, 2, 3, 1, 4).flatten(3).contiguous()
        )
        return (pixels.to(self.head.linears[0].weight.dtype) / 255).permute(0, 3, 1, 2)

    def features(self, images: Tensor) -> Tensor:
        x: Tensor = self.stages(images).permute(0, 2, 3, 1).flatten(1).relu()
        for layer in self.dense:
            x = self._activation(layer(x))
        return x

    def forward(self, frames: Tensor) -> Tensor:
        outputs: Tensor = self.head(self.features(self.images(frames)))
        return outputs
