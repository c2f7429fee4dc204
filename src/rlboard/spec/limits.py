"""What one client may ask of a service that others use too."""

import os
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, Self

from rlboard.errors import InvalidInput, TooBusy
from rlboard.spec.env_spec import EnvFacts
from rlboard.spec.frames import Layout, chunk_size, layout_of, stage_areas
from rlboard.spec.models import automatic_map_dim
from rlboard.spec.resources import WEIGHTS_WORTH_A_GPU
from rlboard.spec.run import RunConfig
from rlboard.spec.spaces import flat_size

_GATES = {"rnn": 1, "gru": 3, "lstm": 4}
_PROCESS_MB = 500
_CUDA_CONTEXT_MB = 750
# Up to five networks of the acting one's size, with gradients and two moments.
_FLOATS_FOR_A_WEIGHT = 20


def _count_weights(model: str, params: dict[str, Any], inputs: int, outputs: int) -> int:
    """Of the acting network, without biases."""
    memory = 0
    if model != "mlp":
        width, layers = params["hidden_dim"], params["num_layers"]
        read = max(inputs, params.get("input_map_dim") or 0) + (layers - 1) * width
        memory = _GATES[model] * width * (read + layers * width) if model in _GATES else width * read
        inputs = width
    return memory + sum(a * b for a, b in pairwise([inputs, *params["net_arch"], outputs]))


def _plastic_state_size(params: dict[str, Any], inputs: int) -> int:
    """The numbers in an `mpn`'s matrices M, for one sequence at one step."""
    width, mapped = params["hidden_dim"], params["input_map_dim"]
    read = automatic_map_dim(inputs) if mapped is None else mapped or inputs
    return int(width * read + (params["num_layers"] - 1) * width * width)


def _count_impala_weights(params: dict[str, Any], layout: Layout, outputs: int) -> dict[str, int]:
    """By the parameter that sets their number."""
    channels = params["channels"]
    features = channels[-1] * stage_areas(layout, len(channels))[-1]
    return {
        "channels": sum(9 * (a + 4 * b) * b for a, b in pairwise([layout.channels, *channels])),
        "net_arch": sum(a * b for a, b in pairwise([features, *params["net_arch"], outputs])),
    }


def _impala_units(layout: Layout, channels: list[int]) -> int:
    """The outputs of the convolutional layers, for one frame."""
    areas = pairwise(stage_areas(layout, len(channels)))
    # A stage's first convolution, and then the pooling, its indices and the layers of the two blocks.
    return sum(each * (wide + 9 * narrow) for each, (wide, narrow) in zip(channels, areas, strict=True))


def _frame_buffer_sizes(config: RunConfig, facts: EnvFacts, inputs: int, outputs: int) -> dict[str, int]:
    """As `_buffer_sizes`, where four values of a frame take the room of one float."""
    params = {name: value for name, value in config.params.items() if isinstance(value, int)}
    layout, channels = layout_of(facts.observation_space["shape"]), config.params["channels"]
    units = inputs + _impala_units(layout, channels)
    if "buffer_size" in params:
        held = min(params["buffer_size"], config.steps * facts.players)
        return {
            "buffer_size": held * (inputs // 2 + 5),
            "batch_size": 2 * params.get("batch_size", 0) * units,
        }
    held = min(params.get("n_steps", 0), config.steps) * params["n_envs"] * facts.players
    chunk = min(held, chunk_size(layout, channels))
    return {"n_steps": held * (inputs // 4 + 2 * outputs + 6), "channels": 2 * chunk * units}


def _buffer_sizes(config: RunConfig, facts: EnvFacts, inputs: int, outputs: int) -> dict[str, int]:
    """Floats, by the parameter that sets their number."""
    # A plug-in may use one of these names for something that is no count.
    params = {name: value for name, value in config.params.items() if isinstance(value, int)}
    transition = 2 * inputs + outputs + 4
    rows = params["n_envs"] * facts.players
    held = {
        "buffer_size": min(params.get("buffer_size", 0), config.steps * facts.players),
        "n_steps": min(params.get("n_steps", 0), config.steps) * rows,
    }
    # An update keeps each layer's outputs for its whole batch, and as many gradients.
    batch = params.get("batch_size", held["n_steps"])
    if "buffer_size" in params:
        batch *= params.get("sequence_length", 1) + params.get("burn_in", 0)
    else:
        batch = min(batch, held["n_steps"])
    units = (
        inputs + sum(config.params["net_arch"]) + params.get("hidden_dim", 0) * params.get("num_layers", 0)
    )
    sizes = {name: count * transition for name, count in held.items()}
    sizes["batch_size" if "batch_size" in params else "n_steps"] = max(
        2 * batch * units, 0 if "batch_size" in params else sizes["n_steps"]
    )
    if config.model == "mpn" and "input_map_dim" in config.params:
        # Backpropagation keeps M and W * M for every step, and a rollout keeps M for each of its sequences.
        sequences = rows + held["n_steps"] // params["sequence_length"]
        sizes["hidden_dim"] = (2 * batch + sequences) * _plastic_state_size(config.params, inputs)
    return sizes


def _sizes(config: RunConfig, facts: EnvFacts) -> tuple[int, str, dict[str, int]]:
    """The weights, the field that most sets their number, and the buffers."""
    inputs, outputs = (flat_size(each) or 0 for each in (facts.observation_space, facts.action_space))
    if config.model == "impala":
        parts = _count_impala_weights(config.params, layout_of(facts.observation_space["shape"]), outputs)
        field = f"params.{max(parts, key=parts.__getitem__)}"
        return sum(parts.values()), field, _frame_buffer_sizes(config, facts, inputs, outputs)
    field = "params.net_arch" if config.model == "mlp" else "params.hidden_dim"
    weights = _count_weights(config.model, config.params, inputs, outputs)
    return weights, field, _buffer_sizes(config, facts, inputs, outputs)


def expected_memory_mb(config: RunConfig, facts: EnvFacts) -> int:
    """In steps of 250, so that similar runs ask for the same. A save holds a second copy of the buffers."""
    weights, _, buffers = _sizes(config, facts)
    floats = _FLOATS_FOR_A_WEIGHT * weights + 2 * sum(buffers.values())
    return _PROCESS_MB + 250 * -(-4 * floats // 250_000_000)


def expected_gpu_mb(config: RunConfig, facts: EnvFacts) -> int | None:
    """The networks and one update's activations, in steps of 250. None if the run would stay on the CPU."""
    if config.device == "cpu" or config.backend == "numba":
        return None
    weights, _, buffers = _sizes(config, facts)
    products, activations = weights, sum(size for name, size in buffers.items() if name != "buffer_size")
    if config.model == "impala":
        layout, channels = layout_of(facts.observation_space["shape"]), config.params["channels"]
        # Each of a stage's five convolutions uses its weights at every pixel.
        stages = zip(
            pairwise([layout.channels, *channels]), pairwise(stage_areas(layout, len(channels))), strict=True
        )
        products += sum(9 * b * (a * wide + 4 * b * narrow) for (a, b), (wide, narrow) in stages)
        frames = config.params.get("batch_size") or config.params.get("n_steps", 1) * config.params["n_envs"]
        if "buffer_size" not in config.params:
            frames = min(frames, chunk_size(layout, channels, on_gpu=True))
        activations = (
            2 * frames * (layout.channels * layout.height * layout.width + _impala_units(layout, channels))
        )
    if config.device == "auto" and products < WEIGHTS_WORTH_A_GPU:
        return None
    floats = _FLOATS_FOR_A_WEIGHT * weights + activations
    return _CUDA_CONTEXT_MB + 250 * -(-4 * floats // 250_000_000)


@dataclass(frozen=True)
class Limits:
    """Each is read from the environment, as `RLBOARD_MAX_QUEUE` and so on."""

    queue: int = 10_000
    weights: int = 50_000_000
    buffer_mb: int = 8_000
    streams: int = 500

    @classmethod
    def from_environment(cls) -> Self:
        given = {}
        for field in fields(cls):
            if text := os.environ.get(name := f"RLBOARD_MAX_{field.name.upper()}"):
                if not text.isdecimal():
                    raise InvalidInput(name, f"should be a whole number, got {text!r}")
                given[field.name] = int(text)
        return cls(**given)

    def check_queue(self, waiting: int, more: int) -> None:
        if waiting + more > self.queue:
            limit = f"the limit is {self.queue:,} (RLBOARD_MAX_QUEUE)"
            raise TooBusy(f"queue: {waiting:,} runs are waiting, {more:,} more were asked for, and {limit}")

    def check_size(self, config: RunConfig, facts: EnvFacts) -> None:
        weights, field, buffers = _sizes(config, facts)
        if weights > self.weights:
            limit = f"the limit is {self.weights:,} (RLBOARD_MAX_WEIGHTS)"
            raise InvalidInput(field, f"gives a network of {weights:,} weights, and {limit}")
        for name, floats in buffers.items():
            if (megabytes := floats * 4 / 1e6) > self.buffer_mb:
                limit = f"the limit is {self.buffer_mb:,} MB (RLBOARD_MAX_BUFFER_MB)"
                raise InvalidInput(f"params.{name}", f"needs a buffer of {megabytes:,.0f} MB, and {limit}")
