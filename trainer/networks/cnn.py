"""The model `cnn`: a small convolutional network, for grids and for an image beside a vector."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlboard.spec.grids import Grid, grids_of, spans_between, windows_of
from rlboard.spec.spaces import SpaceDescription
from rlboard.trainer.networks.base import FeedforwardNetwork
from rlboard.trainer.networks.mlp import build_mlp


class GridEncoder(nn.Module):
    """Turns one grid of a flattened observation into features: convolutions, and then one dense layer."""

    def __init__(self, grid: Grid, channels: Sequence[int], features_dim: int) -> None:
        super().__init__()
        self.grid = grid
        # Saved with the weights, which are right only for the scale that they were trained on.
        self.scale = nn.Buffer(torch.tensor(grid.scale))
        windows = windows_of(grid.layout, len(channels))
        self.convolutions = nn.ModuleList(
            nn.Conv2d(
                before,
                after,
                kernel_size=(down.kernel, across.kernel),
                stride=(down.stride, across.stride),
                padding=(down.padding, across.padding),
            )
            for (before, after), (down, across) in zip(
                pairwise([grid.layout.channels, *channels]), windows, strict=True
            )
        )
        down, across = windows[-1]
        self.dense = nn.Linear(channels[-1] * down.outputs * across.outputs, features_dim)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")

    def forward(self, observations: Tensor) -> Tensor:
        start, layout, _ = self.grid
        cells = observations[:, start : self.grid.stop].reshape(-1, *layout)
        # Channels stay last in memory, which is faster on a CPU.
        x = (cells.permute(0, 2, 3, 1, 4).flatten(3) / self.scale).permute(0, 3, 1, 2)
        for convolution in self.convolutions:
            x = convolution(x).relu_()
        return functional.linear(x.permute(0, 2, 3, 1).flatten(1), self.dense.weight, self.dense.bias).relu_()


class GridFeatures(nn.Module):
    """Each grid's features, followed by the rest of the observation, as in SB3's `CombinedExtractor`."""

    def __init__(self, params: Mapping[str, Any], inputs: int, space: SpaceDescription) -> None:
        super().__init__()
        grids = grids_of(space, params["channels_axis"])
        if params.get("normalize_observations"):
            grids = [grid._replace(scale=1.0) for grid in grids]
        self.encoders = nn.ModuleList(
            GridEncoder(grid, params["channels"], params["features_dim"]) for grid in grids
        )
        self.vector_spans = spans_between(grids, inputs)
        vector_size = sum(stop - start for start, stop in self.vector_spans)
        self.size: int = len(grids) * params["features_dim"] + vector_size

    def forward(self, observations: Tensor) -> Tensor:
        parts: list[Tensor] = [encoder(observations) for encoder in self.encoders]
        parts += [observations[:, start:stop] for start, stop in self.vector_spans]
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


class Cnn(FeedforwardNetwork):
    """`GridFeatures`, and then the dense layers of `net_arch`."""

    def __init__(self, params: Mapping[str, Any], inputs: int, outputs: int, space: SpaceDescription) -> None:
        super().__init__()
        self.extractor = GridFeatures(params, inputs, space)
        self.head = build_mlp(params, self.extractor.size, outputs)

    def features(self, x: Tensor) -> Tensor:
        features: Tensor = self.extractor(x)
        return features
