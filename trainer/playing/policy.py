"""The policy that users download and play. Evaluation during training plays this same class."""

import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import rlboard.envs  # noqa: F401  So that `gymnasium.make(policy.env)` knows the built-in ones.
from rlboard.errors import InvalidInput, summarise
from rlboard.spec.algorithms import find_algorithm
from rlboard.spec.models import MODELS
from rlboard.spec.spaces import build_space, flat_size
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.backends import build_algorithm
from rlboard.trainer.checkpoints.weights import Metadata, named, read_moments, read_weights, restore
from rlboard.trainer.distributions.base import make_distribution
from rlboard.trainer.envs.normalize import RunningMoments
from rlboard.trainer.envs.space_encoding import SpaceCoder
from rlboard.trainer.networks.base import build_network
from rlboard.trainer.networks.memory import StepwiseRunner
from rlboard.trainer.networks.mlp import Mlp, NumpyMlp

Step = Callable[[NDArray[np.float32]], NDArray[np.float32]]


def _step_in_torch(
    stepper: StepwiseRunner, device: torch.device, vector: NDArray[np.float32]
) -> NDArray[np.float32]:
    return stepper(torch.from_numpy(vector[np.newaxis]).to(device))[0].numpy(force=True)


class Policy:
    """Takes the best action that it knows, with no exploration."""

    def __init__(self, card: Metadata, network: nn.Module, moments: RunningMoments | None) -> None:
        self.env, self.env_kwargs = card.env, card.env_kwargs
        self.algorithm, self.model, self.step = card.algorithm, card.model, card.step
        self.observation_space = build_space(card.observation_space)
        self.action_space = build_space(card.action_space)
        self.network = network
        self._moments, self._squashed = moments, card.squashed
        self._coder = SpaceCoder(
            self.observation_space,
            self.action_space,
            frames=MODELS[card.model].takes_images,
            rescaled=card.rescaled,
        )
        self._mode = make_distribution(self.action_space).mode
        self._device = next(network.parameters()).device
        self._steppers: dict[Hashable, Step] = {}

    def __repr__(self) -> str:
        return f"<Policy: {self.algorithm} on {self.env} at step {self.step}>"

    def reset(self) -> None:
        """Call at the start of each episode. It clears the model's memory, for every player."""
        self._steppers.clear()

    def act(self, observation: Any, player: Hashable = None) -> Any:
        """The action for one observation as the environment gave it, ready for `env.step`.

        Each `player` has a memory of its own.
        """
        coder = self._coder
        vector = coder.encode(observation)
        if self._moments:
            vector = self._moments.standardise(vector)
        if player not in self._steppers:
            self._steppers[player] = self._new_stepper()
        choice = self._mode(self._steppers[player](vector)[: coder.outputs])
        return coder.decode(coder.stretch(np.tanh(choice)) if self._squashed else choice)

    def _new_stepper(self) -> Step:
        if NumpyMlp.can_replace(self.network):
            return NumpyMlp(cast(Mlp, self.network))
        return partial(_step_in_torch, StepwiseRunner(self.network, rows=1), self._device)


@contextmanager
def _rebuilding(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    except (ArithmeticError, AssertionError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidInput(str(path), f"is damaged ({summarise(error)})") from error


def rebuild_policy(card: Metadata, tensors: dict[str, Tensor]) -> Policy:
    state = named(tensors, card.acting_network)
    inputs, actions = flat_size(card.observation_space) or 0, flat_size(card.action_space) or 0
    if not 0 < actions <= (outputs := card.outputs or actions):
        raise ValueError("the network has too few outputs for its actions")
    # It starts with no storage and adopts the file's, so that a small file cannot ask for a huge network.
    with torch.device("meta"):
        shape = card.observation_space.get("shape")
        network = build_network(card.model, card.network_params(), inputs, outputs, shape)
    network.load_state_dict({name: tensor.float() for name, tensor in state.items()}, assign=True)
    return Policy(card, network.requires_grad_(False), read_moments(tensors, inputs))


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Rebuilds a policy from its weights file alone. Nothing in the file is ever run."""
    card, tensors = read_weights(Path(path))
    with _rebuilding(path):
        return rebuild_policy(card, tensors)


def load_networks(path: str | os.PathLike[str]) -> dict[str, nn.Module]:
    """Every network of a checkpoint, by name: actors, critics and their targets."""
    card, tensors = read_weights(Path(path))
    entry = find_algorithm(card.algorithm)
    with _rebuilding(path):
        policy = rebuild_policy(card, tensors)
        params = entry.params_for(card.model).parse(card.network_params())
        coder = SpaceCoder(
            policy.observation_space, policy.action_space, frames=MODELS[card.model].takes_images
        )
        algorithm = build_algorithm(entry, params, Task(coder, 1, 0, torch.device("cpu"), model=card.model))
        restore(algorithm.networks, tensors)
    return algorithm.networks
