"""The policy that users download and play. Evaluation during training plays this same class."""

import os
from pathlib import Path
from typing import Any

import torch
from torch import nn

from rlboard.errors import InvalidInput, summarise
from rlboard.spec.spaces import build_space, flat_size
from rlboard.trainer.envs.coding import SpaceCoder
from rlboard.trainer.envs.normalize import RunningMoments
from rlboard.trainer.networks.mlp import Mlp
from rlboard.trainer.weights import Card, named, read_moments, read_weights


class Policy:
    """Takes the best action that it knows, with no exploration."""

    def __init__(self, card: Card, network: nn.Module, moments: RunningMoments | None) -> None:
        self.env, self.env_kwargs = card.env, card.env_kwargs
        self.algorithm, self.step = card.algorithm, card.step
        self.observation_space = build_space(card.observation_space)
        self.action_space = build_space(card.action_space)
        self.network = network
        self._moments = moments
        self._coder = SpaceCoder(self.observation_space, self.action_space)
        self._device = next(network.parameters()).device

    def __repr__(self) -> str:
        return f"<Policy: {self.algorithm} on {self.env} at step {self.step}>"

    def reset(self) -> None:
        """Call at the start of each episode. It clears the model's memory, and an MLP has none."""

    def act(self, observation: Any) -> Any:
        """The action for one observation as the environment gave it, ready for `env.step`."""
        vector = self._coder.encode(observation)
        if self._moments:
            vector = self._moments.standardise(vector)
        with torch.inference_mode():
            outputs = self.network(torch.from_numpy(vector).to(self._device)).numpy(force=True)
        return self._coder.decode(outputs.argmax() if self._coder.discrete else outputs)


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Rebuilds a policy from its weights file alone. Nothing in the file is ever run."""
    card, tensors = read_weights(Path(path))
    state = named(tensors, card.acting_network)
    try:
        inputs, outputs = flat_size(card.observation_space) or 0, flat_size(card.action_space) or 0
        # Before building, so that a small file cannot ask for a huge network.
        if Mlp.count_weights(inputs, card.net_arch, outputs) != sum(map(torch.numel, state.values())):
            raise ValueError("the tensors are not those of the network that it describes")
        with torch.random.fork_rng(devices=[]):
            network = Mlp(inputs, card.net_arch, outputs, card.activation)
        network.load_state_dict(state)
        return Policy(card, network.requires_grad_(False), read_moments(tensors, inputs))
    except (AssertionError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidInput(str(path), f"is damaged ({summarise(error)})") from error
