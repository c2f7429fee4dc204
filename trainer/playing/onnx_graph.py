"""A policy as an ONNX graph, in float32 and plain operators that every runtime has.

It is written node by node. Tracing would take seconds, and its result changes with torch's release.
"""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from gymnasium import spaces
from onnx import helper, numpy_helper
from torch import Tensor, nn

from rlboard.env_factory.masks import MASK_KEY, part_sizes
from rlboard.errors import RlboardError
from rlboard.spec.action_bounds import centres_and_scales
from rlboard.spec.model_params import MAX_LAMBDA
from rlboard.trainer.checkpoints.weights import Metadata
from rlboard.trainer.constants import FORBIDDEN, NORMALIZE_CLIP, NORMALIZE_EPSILON
from rlboard.trainer.envs.normalize import RunningMoments
from rlboard.trainer.networks.base import MemoryNetwork
from rlboard.trainer.networks.cnn import Cnn, GridEncoder
from rlboard.trainer.networks.impala import ConvStage, Impala, Residual
from rlboard.trainer.networks.memory import Plastic, PlasticLayer, Recurrent
from rlboard.trainer.networks.mlp import Mlp
from rlboard.trainer.playing.policy import Policy

OPSET = 17
_IR_VERSION = 8
NETWORK_OUTPUTS = "network_outputs"
"""The value inside the graph from which the action is chosen."""


class _Graph:
    """An ONNX graph under construction. Values are passed around by name."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._numbers = count()

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        array = np.asarray(value.numpy(force=True) if isinstance(value, Tensor) else value, dtype)
        self.constants.append(numpy_helper.from_array(array, f"constant_{next(self._numbers)}"))
        return self.constants[-1].name

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Adds a node, and returns the name of its result. An input that is not a name is a constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        name = name or f"{operator.lower()}_{next(self._numbers)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def linear(self, x: str, weight: Tensor, bias: Tensor) -> str:
        return self("Gemm", x, weight, bias, transB=1)

    def reshape(self, x: str, *shape: int) -> str:
        """Reshape each row, keeping the batch axis."""
        return self("Reshape", x, self.constant([0, *shape], np.int64))

    def columns(self, x: str, start: int, stop: int) -> str:
        return self("Slice", x, *(self.constant([index], np.int64) for index in (start, stop, 1)))

    def split(self, x: str, sizes: Sequence[int]) -> list[str]:
        ends = np.cumsum(sizes)
        return [self.columns(x, end - size, end) for size, end in zip(sizes, ends, strict=True)]


def _standardise(graph: _Graph, x: str, moments: RunningMoments) -> str:
    # The mean goes in two parts, since one that is far from zero has more digits than float32 holds.
    coarse = moments.mean.astype(np.float32)
    centred = graph("Sub", graph("Sub", x, coarse), moments.mean - coarse)
    scaled = graph("Div", centred, np.sqrt(moments.variance + NORMALIZE_EPSILON))
    return graph("Clip", scaled, -NORMALIZE_CLIP, NORMALIZE_CLIP)


def _activate(graph: _Graph, activation: str, x: str) -> str:
    if activation == "gelu":
        # The operator Gelu came only with opset 20.
        twice_probability = graph("Add", graph("Erf", graph("Mul", x, 0.5**0.5)), 1)
        return graph("Mul", graph("Mul", x, 0.5), twice_probability)
    return graph({"relu": "Relu", "tanh": "Tanh", "elu": "Elu", "leaky_relu": "LeakyRelu"}[activation], x)


def _mlp(graph: _Graph, x: str, network: Mlp) -> str:
    *hidden, last = network.linears
    for layer in hidden:
        x = _activate(graph, network.activation, graph.linear(x, layer.weight, layer.bias))
    return graph.linear(x, last.weight, last.bias)


def _recurrent(graph: _Graph, x: str, state: str, memory: Recurrent) -> tuple[str, list[str]]:
    """Add one step of an RNN, GRU or LSTM. The state is each layer's h, and then an LSTM's c for each."""
    cells = memory.cells
    width, layers = cells.hidden_size, cells.num_layers
    parts = graph.split(state, [width] * (memory.state_size // width))
    for layer in range(layers):
        from_x, from_h = (
            graph.linear(value, *(getattr(cells, f"{kind}_{side}_l{layer}") for kind in ("weight", "bias")))
            for value, side in ((x, "ih"), (parts[layer], "hh"))
        )
        if isinstance(cells, nn.LSTM):
            input_gate, forget, new, output_gate = graph.split(graph("Add", from_x, from_h), [width] * 4)
            kept = graph("Mul", graph("Sigmoid", forget), parts[layers + layer])
            cell = graph("Add", kept, graph("Mul", graph("Sigmoid", input_gate), graph("Tanh", new)))
            parts[layers + layer] = cell
            x = graph("Mul", graph("Sigmoid", output_gate), graph("Tanh", cell))
        elif isinstance(cells, nn.GRU):
            first, second = graph.split(from_x, [width] * 3), graph.split(from_h, [width] * 3)
            reset, update = (graph("Sigmoid", graph("Add", first[gate], second[gate])) for gate in (0, 1))
            new = graph("Tanh", graph("Add", first[2], graph("Mul", reset, second[2])))
            x = graph("Add", new, graph("Mul", update, graph("Sub", parts[layer], new)))
        else:
            x = graph("Tanh", graph("Add", from_x, from_h))
        parts[layer] = x
    return x, parts


def _plastic(graph: _Graph, x: str, state: str, memory: Plastic) -> tuple[str, list[str]]:
    """Add one step of a plastic network. The state is each layer's matrix M, row by row."""
    if hasattr(memory, "map_weight"):
        x = graph.linear(x, memory.map_weight, memory.map_bias)
    layers = [layer for layer in memory.layers if isinstance(layer, PlasticLayer)]
    parts = graph.split(state, [layer.state_size for layer in layers]) if memory.state_size else []
    for index, layer in enumerate(layers):
        weight = layer.linear.weight
        outputs, inputs = weight.shape
        steady = graph.linear(x, weight, layer.linear.bias)
        if not layer.state_size:
            x = graph("Tanh", steady)
            continue
        modulation = graph.reshape(parts[index], outputs, inputs)
        added = graph("MatMul", graph("Mul", modulation, weight), graph.reshape(x, inputs, 1))
        row = graph.reshape(graph("Mul", x, layer.eta), 1, inputs)
        x = graph("Tanh", graph("Add", steady, graph.reshape(added, outputs)))
        decayed = graph("Mul", modulation, MAX_LAMBDA * layer.lambda_logit.sigmoid())
        changed = graph("Add", decayed, graph("Mul", graph.reshape(x, outputs, 1), row))
        parts[index] = graph.reshape(changed, layer.state_size)
    return x, parts


def _impala(graph: _Graph, frames: str, network: Impala) -> str:
    window: dict[str, Any] = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}

    def convolve(x: str, layer: nn.Conv2d) -> str:
        return graph("Conv", x, layer.weight, layer.bias, **window)

    stack, height, width, depth = network.layout
    x = graph.reshape(graph("Cast", frames, to=onnx.TensorProto.FLOAT), stack, height, width, depth)
    x = graph.reshape(graph("Transpose", x, perm=[0, 1, 4, 2, 3]), stack * depth, height, width)
    x = graph("Div", x, 255)
    for part in network.stages.modules():
        if isinstance(part, ConvStage):
            x = graph("MaxPool", convolve(x, part.entry), strides=[2, 2], **window)
        elif isinstance(part, Residual):
            x = graph("Add", x, convolve(graph("Relu", convolve(graph("Relu", x), part.first)), part.second))
    x = graph("Relu", graph("Flatten", graph("Transpose", x, perm=[0, 2, 3, 1])))
    for layer in network.dense.modules():
        if isinstance(layer, nn.Linear):
            x = _activate(graph, network.head.activation, graph.linear(x, layer.weight, layer.bias))
    return _mlp(graph, x, network.head)


def _grid_features(graph: _Graph, observation: str, encoder: GridEncoder) -> str:
    stack, height, width, depth = encoder.grid.layout
    x = graph.columns(observation, encoder.grid.start, encoder.grid.stop)
    x = graph("Transpose", graph.reshape(x, stack, height, width, depth), perm=[0, 1, 4, 2, 3])
    x = graph("Div", graph.reshape(x, stack * depth, height, width), encoder.scale)
    for layer in encoder.convolutions:
        if isinstance(layer, nn.Conv2d):
            window: dict[str, Any] = {"strides": layer.stride, "pads": 2 * layer.padding}
            x = graph("Relu", graph("Conv", x, layer.weight, layer.bias, **window))
    x = graph("Flatten", graph("Transpose", x, perm=[0, 2, 3, 1]))
    return graph("Relu", graph.linear(x, encoder.dense.weight, encoder.dense.bias))


def _cnn(graph: _Graph, x: str, network: Cnn) -> str:
    extractor = network.extractor
    parts = [_grid_features(graph, x, part) for part in extractor.encoders if isinstance(part, GridEncoder)]
    parts += [graph.columns(x, start, stop) for start, stop in extractor.vector_spans]
    return _mlp(graph, graph("Concat", *parts, axis=1), network.head)


def _network(graph: _Graph, x: str, policy: Policy) -> str:
    network = policy.network
    if isinstance(network, Mlp):
        return _mlp(graph, x, network)
    if isinstance(network, Cnn):
        return _cnn(graph, x, network)
    if isinstance(network, Impala):
        return _impala(graph, x, network)
    if not (isinstance(network, MemoryNetwork) and isinstance(network.memory, Recurrent | Plastic)):
        raise RlboardError(f"the model {policy.model} cannot be exported to ONNX")
    if isinstance(network.memory, Recurrent):
        features, state = _recurrent(graph, x, "state", network.memory)
    else:
        features, state = _plastic(graph, x, "state", network.memory)
    if state:
        graph("Concat", *state, axis=1, name="next_state")
    return _mlp(graph, features, network.head)


def _element(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _value(name: str, dtype: Any, *shape: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element(dtype), ["batch", *shape])


def _choices(graph: _Graph, logits: str, space: Any, masked: bool) -> onnx.ValueInfoProto:
    """Add the likeliest allowed choice for each part of a `Discrete`, `MultiDiscrete` or `MultiBinary`."""
    sizes = part_sizes(space)
    if isinstance(space, spaces.MultiBinary):
        # A switch is a choice between 0, whose logit is zero, and 1.
        on = graph.reshape(logits, len(sizes), 1)
        logits = graph.reshape(graph("Concat", graph("Mul", on, 0), on, axis=2), sum(sizes))
    if masked:
        logits = graph("Where", MASK_KEY, logits, FORBIDDEN)
    best = graph("Concat", *(graph("ArgMax", part, axis=1) for part in graph.split(logits, sizes)), axis=1)
    action = graph(
        "Add", graph.reshape(best, *space.shape), graph.constant(getattr(space, "start", 0), np.int64)
    )
    graph("Cast", action, to=_element(space.dtype), name="action")
    return _value("action", space.dtype, *space.shape)


def _action(graph: _Graph, outputs: str, space: Any, metadata: Metadata) -> onnx.ValueInfoProto:
    """Add the choice of an action from the network's outputs, as `Policy.act` makes it."""
    [used] = graph.split(outputs, [spaces.flatdim(space)])
    choice = graph("Identity", used, name=NETWORK_OUTPUTS)
    if part_sizes(space):
        return _choices(graph, choice, space, metadata.masked)
    low, high = (bound.reshape(-1).astype(np.float64) for bound in (space.low, space.high))
    if (limit := metadata.mean_limit) < np.inf:
        choice = graph("Clip", choice, -limit, limit)
    if metadata.squashed:
        choice = graph("Add", graph("Mul", graph("Tanh", choice), high / 2 - low / 2), high / 2 + low / 2)
    # Wider bounds than float32's are applied in float64, or rounding could take an action outside them.
    exact = np.result_type(np.float32, space.dtype)
    choice = graph("Cast", choice, to=_element(exact))
    if metadata.rescaled:
        centres, scales = (graph.constant(part, exact) for part in centres_and_scales(metadata.action_space))
        choice = graph("Add", graph("Mul", choice, scales), centres)
    choice = graph("Min", graph("Max", choice, graph.constant(low, exact)), graph.constant(high, exact))
    if space.dtype.kind != "f":
        choice = graph("Round", choice)
    graph("Cast", graph.reshape(choice, *space.shape), to=_element(space.dtype), name="action")
    return _value("action", space.dtype, *space.shape)


def state_size(policy: Policy) -> int:
    """The length of one row's memory, or 0 if the model has none."""
    return int(policy.network.memory.state_size) if isinstance(policy.network, MemoryNetwork) else 0


def build_model(policy: Policy, moments: RunningMoments | None, metadata: Metadata) -> onnx.ModelProto:
    """The whole graph: normalising the observation, the network, and choosing the action."""
    graph = _Graph()
    x = _standardise(graph, "observation", moments) if moments else "observation"
    dtype = np.uint8 if isinstance(policy.network, Impala) else np.float32
    inputs = [_value("observation", dtype, spaces.flatdim(policy.observation_space))]
    outputs = [_action(graph, _network(graph, x, policy), policy.action_space, metadata)]
    if metadata.masked:
        inputs.append(_value(MASK_KEY, np.bool_, sum(part_sizes(policy.action_space))))
    if size := state_size(policy):
        inputs.append(_value("state", np.float32, size))
        outputs.append(_value("next_state", np.float32, size))
    return helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
    )
