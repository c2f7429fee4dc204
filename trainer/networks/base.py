"""The three kinds of network, one for each kind of input, and building a model's network from the table.

Every network ends in a `head`, an `Mlp` that turns features into outputs. The critic of PPO and A2C reads
the same features. A plain `Mlp` is its own head.
"""

import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from rlboard.spec.frames import layout_of
from rlboard.spec.models import MODELS
from rlboard.spec.spaces import SpaceDescription
from rlboard.trainer.networks.mlp import Mlp


class FeedforwardNetwork(nn.Module):
    """A network for `vectors` or `grids`. A subclass makes `head` and defines `features`."""

    head: Mlp

    def features(self, x: Tensor) -> Tensor:
        """The counterpart of Stable-Baselines3's features extractor."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        outputs: Tensor = self.head(self.features(x))
        return outputs


class ImageNetwork(FeedforwardNetwork):
    """A network for `images`. Its `features` reads what `images` returns.

    It is called with a batch of observations in the environment's layout, flattened or not. They hold 0 to
    255, as bytes or floats.
    """

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.layout = layout_of(shape)

    def images(self, frames: Tensor) -> Tensor:
        """Convert observations to the shape (batch, channels, height, width), with values of 0 to 1.

        The result is channels-last in memory, which is faster on a CPU. The weights are not, because a fused
        optimiser pairs them with its restored moments by their place in memory.
        """
        pixels = frames.reshape(-1, *self.layout).permute(0, 2, 3, 1, 4).flatten(3).contiguous()
        return (pixels.to(self.head.linears[0].weight.dtype) / 255).permute(0, 3, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(self.images(x))


class MemoryNetwork(nn.Module):
    """A network for `sequences` of shape (steps, rows, inputs), none of which spans two episodes.

    `memory(x, state)` returns the features of each step, and the state after the last. A row's state is one
    flat vector of `memory.state_size`, which is zero when an episode starts.
    """

    def __init__(self, memory: Any, head: Mlp) -> None:
        super().__init__()
        self.memory, self.head = memory, head

    def initial_state(self, rows: int) -> Tensor:
        return next(self.head.parameters()).new_zeros(rows, self.memory.state_size)

    def forward(self, x: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        features, state = self.memory(x, self.initial_state(x.shape[1]) if state is None else state)
        return self.head(features), state


Network = Mlp | FeedforwardNetwork | MemoryNetwork


def build_network(
    model: str, params: Mapping[str, Any], inputs: int, outputs: int, space: SpaceDescription | None = None
) -> Network:
    """Build a model's network, for training and for loading alike. `space` describes the observations."""
    network: Network = pkgutil.resolve_name(MODELS[model].network)(params, inputs, outputs, space or {})
    return network
