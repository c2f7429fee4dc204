"""A run's algorithm, built on the right device and path, with what describes its weights."""

from typing import Any

import msgspec
import torch
from torch import Tensor

from rlboard.credentials import without_credentials
from rlboard.errors import RlboardError
from rlboard.spec.algorithms import find_algorithm
from rlboard.spec.params import Params
from rlboard.spec.run import RunConfig
from rlboard.trainer import state, weights
from rlboard.trainer.algorithms.protocol import Algorithm, Task, build_algorithm
from rlboard.trainer.backends import choose_device, find_tuned
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.envs.coding import SpaceCoder
from rlboard.trainer.envs.normalize import RunningMoments
from rlboard.trainer.networks.build import build_network
from rlboard.trainer.networks.impala import Impala
from rlboard.trainer.networks.memory import MemoryNetwork
from rlboard.trainer.networks.mlp import Mlp
from rlboard.trainer.policy import Policy
from rlboard.trainer.seeding import Stream, stream_seed
from rlboard.trainer.weights import Card


def params_of(config: RunConfig) -> Params:
    return find_algorithm(config.algorithm).params_for(config.model).parse(config.params, within="params")


def _describe(config: RunConfig, params: Params, coder: SpaceCoder, algorithm: Algorithm) -> Card:
    network = algorithm.networks[algorithm.acting_network]
    head = network.head if isinstance(network, MemoryNetwork | Impala) else network
    if not isinstance(head, Mlp):
        raise RlboardError(f"{config.algorithm}'s acting network should be made by task.network(params)")
    return Card(
        format_version=weights.FORMAT_VERSION if coder.rescaled else weights.UNSCALED_FORMAT_VERSION,
        **config.model_dump(include={"env", "algorithm", "model", "seed"}),
        env_kwargs=without_credentials(config.env_kwargs),
        **coder.describe(),
        step=0,
        net_arch=params.net_arch,
        activation=params.activation,
        params=without_credentials(params.model_dump(mode="json")),
        acting_network=algorithm.acting_network,
        outputs=head.linears[-1].out_features,
        squashed=getattr(algorithm, "squashed", False),
        rescaled=coder.rescaled,
    )


class Agent:
    def __init__(self, config: RunConfig, coder: SpaceCoder, rows: int, backend: str | None = None) -> None:
        """`backend` is the one that the run has trained on so far."""
        params, self._inputs = params_of(config), coder.inputs
        shape = coder.observation_space.shape
        with torch.device("meta"):
            outline = build_network(config.model, params.model_dump(), coder.inputs, coder.outputs, shape)
        wanted = "cpu" if "numba" in (config.backend, backend) else config.device
        # A convolution uses each of its weights at every pixel.
        work = (
            outline.products if isinstance(outline, Impala) else sum(map(torch.numel, outline.parameters()))
        )
        self.device = choose_device(wanted, work)
        tuned, self.warnings = (None, []) if backend == "torch" else find_tuned(config, self.device)
        self.backend = "numba" if tuned else "torch"
        task = Task(
            coder, config.steps, stream_seed(config.seed, Stream.LEARNING), self.device, rows, config.model
        )
        built: Any = (
            tuned(params, task) if tuned else build_algorithm(find_algorithm(config.algorithm), params, task)
        )
        self.algorithm: Algorithm = built
        self.outcome: Outcome | None = built.outcome if tuned else None
        self._card = _describe(config, params, coder, self.algorithm)

    @property
    def _moments(self) -> RunningMoments | None:
        return getattr(self.algorithm, "observation_moments", None)

    def card(self, step: int) -> Card:
        return msgspec.structs.replace(self._card, step=step)

    def policy(self) -> Policy:
        return Policy(self._card, self.algorithm.networks[self.algorithm.acting_network], self._moments)

    def weights(self) -> dict[str, Tensor]:
        return weights.gather(self.algorithm.networks, self._moments)

    def state(self) -> dict[str, Any]:
        """All but the weights."""
        captured = state.capture(self.algorithm) if state.has_state(self.algorithm) else None
        return {"backend": self.backend, "algorithm": captured}

    def take_over(self, tensors: dict[str, Tensor], saved: dict[str, Any] | None) -> str | None:
        """If it could take only the weights, though there was more, returns the reason."""
        weights.restore(self.algorithm.networks, tensors)
        if self._moments:
            moments = state.capture(weights.read_moments(tensors, self._inputs))
            state.restore(self._moments, moments, self.device)
        if saved is None:
            return None
        if saved["backend"] != self.backend:
            return f"it was trained on {saved['backend']}, which cannot be used now"
        if saved["algorithm"] is None or not state.has_state(self.algorithm):
            return "its algorithm has no STATE_FIELDS"
        state.restore(self.algorithm, saved["algorithm"], self.device)
        return None
