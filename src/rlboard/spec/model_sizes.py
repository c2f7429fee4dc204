"""How large each model's network is, worked out without building it.

The limits on a run, its expected memory and the choice of its device all come from these estimates. Each
function takes what the network's builder takes, as `ModelEntry` describes.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from rlboard.spec.frames import layout_of, stage_areas
from rlboard.spec.grids import grids_of, windows_of
from rlboard.spec.model_params import input_map_width
from rlboard.spec.spaces import SpaceDescription


class ModelSize(NamedTuple):
    """The size of the acting network."""

    weights: dict[str, int]
    """Its weights, without biases, by the parameter that sets their number. The main parameter is first."""
    activations: int
    """The outputs of its hidden layers, for one observation."""
    multiplications: int
    """The work of one forward pass, for one observation."""
    plastic_state: int = 0
    """The floats of memory that backpropagation keeps for each step of a sequence, besides activations."""
    widest_layer: int = 1
    """For a network of images: the outputs of its largest layer, which decide the size of a chunk."""


def _dense_weights(*widths: int) -> int:
    return sum(before * after for before, after in pairwise(widths))


def mlp_size(params: Mapping[str, Any], inputs: int, outputs: int, space: SpaceDescription) -> ModelSize:
    weights = _dense_weights(inputs, *params["net_arch"], outputs)
    return ModelSize({"net_arch": weights}, sum(params["net_arch"]), weights)


def _with_head(params: Mapping[str, Any], memory_weights: int, outputs: int) -> ModelSize:
    width, net_arch = params["hidden_dim"], params["net_arch"]
    weights = memory_weights + _dense_weights(width, *net_arch, outputs)
    return ModelSize({"hidden_dim": weights}, width * params["num_layers"] + sum(net_arch), weights)


def recurrent_size(
    params: Mapping[str, Any], inputs: int, outputs: int, space: SpaceDescription, gates: int = 1
) -> ModelSize:
    """Each gate of a layer reads the layer below, and the layer's own last output. Its values are kept."""
    width, layers = params["hidden_dim"], params["num_layers"]
    size = _with_head(params, gates * width * (inputs + (2 * layers - 1) * width), outputs)
    return size._replace(activations=size.activations + gates * width * layers)


def plastic_size(
    params: Mapping[str, Any], inputs: int, outputs: int, space: SpaceDescription, frozen: bool = False
) -> ModelSize:
    """Each layer's matrix M is as large as its weights."""
    widths = [params["hidden_dim"]] * params["num_layers"]
    weights = _dense_weights(max(inputs, params["input_map_dim"] or 0), *widths)
    state = 0 if frozen else _dense_weights(input_map_width(params, inputs) or inputs, *widths)
    return _with_head(params, weights, outputs)._replace(plastic_state=state)


def impala_size(params: Mapping[str, Any], inputs: int, outputs: int, space: SpaceDescription) -> ModelSize:
    """Each stage has one 3 x 3 convolution before its pooling, and four after it."""
    layout, channels = layout_of(space["shape"]), params["channels"]
    areas = stage_areas(layout, len(channels))
    dense = _dense_weights(channels[-1] * areas[-1], *params["net_arch"], outputs)
    weights = activations = multiplications = widest_layer = 0
    stages = zip(pairwise([layout.channels, *channels]), pairwise(areas), strict=True)
    for (before, after), (area, pooled_area) in stages:
        weights += 9 * after * (before + 4 * after)
        # A convolution uses each of its weights at every pixel.
        multiplications += 9 * after * (before * area + 4 * after * pooled_area)
        # The first convolution, and then the pooling, its indices and the layers of the two blocks.
        activations += after * (area + 9 * pooled_area)
        widest_layer = max(widest_layer, after * area)
    by_param = {"channels": weights, "net_arch": dense}
    return ModelSize(by_param, activations, multiplications + dense, widest_layer=widest_layer)


def cnn_size(params: Mapping[str, Any], inputs: int, outputs: int, space: SpaceDescription) -> ModelSize:
    """Each grid has its own convolutions and dense layer. The head reads those, and the other inputs."""
    channels, features_dim = params["channels"], params["features_dim"]
    weights = {"channels": 0, "features_dim": 0}
    activations = multiplications = 0
    head_inputs = inputs
    for grid in grids_of(space, params["channels_axis"]):
        layers = zip(
            pairwise([grid.layout.channels, *channels]), windows_of(grid.layout, len(channels)), strict=True
        )
        for (before, after), (down, across) in layers:
            kernels, area = before * after * down.kernel * across.kernel, down.outputs * across.outputs
            weights["channels"] += kernels
            multiplications += kernels * area
            activations += after * area
        weights["features_dim"] += channels[-1] * area * features_dim
        activations += features_dim
        head_inputs += features_dim - (grid.stop - grid.start)
    weights["net_arch"] = _dense_weights(head_inputs, *params["net_arch"], outputs)
    multiplications += weights["features_dim"] + weights["net_arch"]
    return ModelSize(weights, activations + sum(params["net_arch"]), multiplications)
