"""The limits on what one client may ask of a shared service, and estimates of a run's memory."""

import math
import os
from dataclasses import dataclass, fields
from typing import Self

from rlboard.errors import InvalidInput, TooBusy
from rlboard.spec.critic_sizes import critic_sizes
from rlboard.spec.env_spec import EnvFacts
from rlboard.spec.frames import chunk_size
from rlboard.spec.grids import holds_only_bytes
from rlboard.spec.model_sizes import ModelSize
from rlboard.spec.models import MODELS
from rlboard.spec.resources import WEIGHTS_WORTH_A_GPU
from rlboard.spec.run import RunConfig
from rlboard.spec.spaces import flat_size

_PROCESS_MB = 500
# A fork shares the worker's libraries, and has only its environments to itself.
_ENV_PROCESS_MB = 100
_CUDA_CONTEXT_MB = 750
# Up to five networks of the acting one's size, with gradients and two moments.
_FLOATS_FOR_A_WEIGHT = 20
# The weight, its target, its gradient and two moments.
_FLOATS_FOR_A_CRITICS_WEIGHT = 5


def _model_size(config: RunConfig, facts: EnvFacts) -> ModelSize:
    inputs, outputs = _flat_sizes(facts)
    size_of, space = MODELS[config.model].size, facts.observation_space
    actor = size_of(config.params, inputs, outputs, space)
    if (critic_layers := config.params.get("critic_net_arch")) is None:
        return actor
    # The estimates allow for a critic as large as the actor, so the larger of the two stands for both.
    critic = size_of(config.params | {"net_arch": critic_layers}, inputs, outputs, space)
    weights = {"critic_net_arch" if name == "net_arch" else name: n for name, n in critic.weights.items()}
    return max(actor, critic._replace(weights=weights), key=lambda size: sum(size.weights.values()))


def _flat_sizes(facts: EnvFacts) -> tuple[int, int]:
    return flat_size(facts.observation_space) or 0, flat_size(facts.action_space) or 0


def _buffer_floats(config: RunConfig, facts: EnvFacts, size: ModelSize) -> dict[str, int]:
    """The floats in a run's buffers and in one update, by the parameter that sets their number."""
    # A plug-in may use one of these names for something that is not a count.
    params = {name: value for name, value in config.params.items() if isinstance(value, int)}
    inputs, outputs = _flat_sizes(facts)
    rows = params["n_envs"] * facts.players
    replay_steps = min(params.get("buffer_size", 0), config.steps * facts.players)
    rollout_steps = min(params.get("n_steps", 0), config.steps) * rows
    # An update keeps each layer's outputs for its whole batch, and as many gradients.
    per_sample = 2 * (inputs + size.activations)
    main_param = next(iter(size.weights))

    if MODELS[config.model].takes_images:
        # Frames are bytes, so four of their values take the room of one float.
        if "buffer_size" in params:
            update = params.get("batch_size", 0) * per_sample
            return {"buffer_size": replay_steps * (inputs // 2 + 5), "batch_size": update}
        update = min(rollout_steps, chunk_size(size.widest_layer)) * per_sample
        return {"n_steps": rollout_steps * (inputs // 4 + 2 * outputs + 6), main_param: update}

    transition = 2 * inputs + outputs + 4
    floats = {"buffer_size": replay_steps * transition, "n_steps": rollout_steps * transition}
    if (
        MODELS[config.model].takes_grids
        and holds_only_bytes(facts.observation_space)
        and config.algorithm == "dqn"
    ):
        floats["buffer_size"] = replay_steps * (inputs // 2 + 5)
    batch = params.get("batch_size", rollout_steps)
    if "buffer_size" in params:
        batch *= params.get("sequence_length", 1) + params.get("burn_in", 0)
    else:
        batch = min(batch, rollout_steps)
    if "batch_size" in params:
        floats["batch_size"] = batch * per_sample + critic_sizes(config, facts).update_floats
    else:
        floats["n_steps"] = max(floats["n_steps"], batch * per_sample)
    if size.plastic_state:
        # Backpropagation keeps M and W * M for every step, and a rollout keeps M for each of its sequences.
        sequences = rows + rollout_steps // params["sequence_length"]
        floats[main_param] = (2 * batch + sequences) * size.plastic_state
    return floats


def _rounded_mb(config: RunConfig, facts: EnvFacts, other_floats: int) -> int:
    """The memory of the networks and of other floats, rounded up so that similar runs ask for the same."""
    floats = _FLOATS_FOR_A_WEIGHT * sum(_model_size(config, facts).weights.values()) + other_floats
    floats += _FLOATS_FOR_A_CRITICS_WEIGHT * critic_sizes(config, facts).weights
    return 250 * math.ceil(4 * floats / 250_000_000)


def expected_memory_mb(config: RunConfig, facts: EnvFacts) -> int:
    """Estimate a worker's memory. Saving a checkpoint makes a second copy of the buffers."""
    size = _model_size(config, facts)
    processes = _PROCESS_MB + (_ENV_PROCESS_MB * config.env_processes if config.env_processes > 1 else 0)
    return processes + _rounded_mb(config, facts, 2 * sum(_buffer_floats(config, facts, size).values()))


def expected_gpu_mb(config: RunConfig, facts: EnvFacts) -> int | None:
    """Estimate the GPU memory of the networks and one update. None if the run would stay on the CPU."""
    size, params = _model_size(config, facts), config.params
    if config.device == "cpu" or config.backend == "numba":
        return None
    if config.device == "auto" and size.multiplications < WEIGHTS_WORTH_A_GPU:
        return None
    if MODELS[config.model].takes_images:
        frames = params.get("batch_size") or params.get("n_steps", 1) * params["n_envs"]
        if "buffer_size" not in params:
            frames = min(frames, chunk_size(size.widest_layer, on_gpu=True))
        inputs, _ = _flat_sizes(facts)
        update = 2 * frames * (inputs + size.activations)
    else:
        buffers = _buffer_floats(config, facts, size)
        update = sum(buffers.values()) - buffers["buffer_size"]
    return _CUDA_CONTEXT_MB + _rounded_mb(config, facts, update)


@dataclass(frozen=True)
class Limits:
    """The service's limits. Each is read from an environment variable, such as `RLBOARD_MAX_QUEUE`."""

    queue: int = 10_000
    weights: int = 50_000_000
    buffer_mb: int = 8_000
    streams: int = 500
    checkpoint_mb: int = 2_000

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
        """Refuse `more` runs if the queue has no room for them."""
        if waiting + more > self.queue:
            limit = f"the limit is {self.queue:,} (RLBOARD_MAX_QUEUE)"
            raise TooBusy(f"queue: {waiting:,} runs are waiting, {more:,} more were asked for, and {limit}")

    def check_size(self, config: RunConfig, facts: EnvFacts) -> None:
        """Refuse a run whose network, or one of whose buffers, is too large."""
        size = _model_size(config, facts)
        if (weights := sum(size.weights.values())) > self.weights:
            field = f"params.{max(size.weights, key=size.weights.__getitem__)}"
            limit = f"the limit is {self.weights:,} (RLBOARD_MAX_WEIGHTS)"
            raise InvalidInput(field, f"gives a network of {weights:,} weights, and {limit}")
        if (critics := critic_sizes(config, facts)).weights > self.weights:
            limit = f"the limit is {self.weights:,} (RLBOARD_MAX_WEIGHTS)"
            cause = f"gives critics of {critics.weights:,} weights in all, and {limit}"
            raise InvalidInput(f"params.{critics.param}", cause)
        for name, floats in _buffer_floats(config, facts, size).items():
            if (megabytes := floats * 4 / 1e6) > self.buffer_mb:
                limit = f"the limit is {self.buffer_mb:,} MB (RLBOARD_MAX_BUFFER_MB)"
                raise InvalidInput(f"params.{name}", f"needs a buffer of {megabytes:,.0f} MB, and {limit}")
