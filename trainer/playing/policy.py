"""The policy that users download and play. Evaluation during training plays this same class."""

import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import rlboard.envs  # noqa: F401  So that `gymnasium.make(policy.env)` knows the built-in ones.
from rlboard.env_factory.masks import MaskLayout, mask_in
from rlboard.errors import InvalidInput, summarise
from rlboard.spec.algorithms import find_algorithm
from rlboard.spec.models import MODELS
from rlboard.spec.spaces import build_space, flat_size
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.backends import build_algorithm
from rlboard.trainer.checkpoints.weights import Metadata, read_moments, read_weights, restore, state_dict_of
from rlboard.trainer.distributions.base import make_distribution
from rlboard.trainer.envs.normalize import RunningMoments
from rlboard.trainer.envs.space_encoding import SpaceCoder
from rlboard.trainer.networks.base import build_network
from rlboard.trainer.networks.latent import with_latent
from rlboard.trainer.networks.memory import StepwiseRunner
from rlboard.trainer.networks.mlp import Mlp, NumpyMlp
from rlboard.trainer.playing.grid_axes import check_grid_axes
from rlboard.trainer.playing.sampling import sampler_of
from rlboard.trainer.playing.sde_sampling import SdeSampler

Vector = NDArray[np.float32]
Forward = Callable[[Vector], Vector]
"""Runs the network on one observation, and keeps one player's memory."""


def _forward_in_torch(runner: StepwiseRunner, device: torch.device, vector: Vector) -> Vector:
    return runner(torch.from_numpy(vector[np.newaxis]).to(device))[0].numpy(force=True)


class Policy:
    """A trained policy. By default it acts as `predict(deterministic=True)` does in SB3.

    `network` is the torch module that acts. An MLP without hooks runs in NumPy on the module's weights, so
    call `reset()` after adding a hook or replacing a parameter.
    """

    def __init__(
        self,
        metadata: Metadata,
        network: nn.Module,
        moments: RunningMoments | None,
        log_std: Tensor | None = None,
    ) -> None:
        self.env, self.env_kwargs, self.wrappers = metadata.env, metadata.env_kwargs, metadata.wrappers
        self.opponent = metadata.opponent or None
        self.algorithm, self.model, self.step = metadata.algorithm, metadata.model, metadata.step
        self.observation_space = build_space(metadata.observation_space)
        self.action_space = build_space(metadata.action_space)
        self.network = network
        self._moments, self._squashed = moments, metadata.squashed
        self._mean_limit = metadata.mean_limit
        frames = MODELS[metadata.model].takes_images
        self._takes_grids = MODELS[metadata.model].takes_grids
        self._coder = SpaceCoder(self.observation_space, self.action_space, frames, metadata.rescaled)
        self.masked = metadata.masked
        """Whether it was trained with action masks, and so needs one to act."""
        self._distribution = make_distribution(self.action_space)
        self._sde = None
        if metadata.params.get("use_sde"):
            self._sde = SdeSampler(metadata.params, cast(Mlp, network.head), self._coder.outputs, log_std)
        elif log_std is not None:
            self._distribution.load_state_dict({"log_std": log_std})
        self._sample = sampler_of(metadata, self._distribution)
        self._random = np.random.default_rng()
        self._device = next(network.parameters()).device
        self._forwards: dict[Hashable, Forward] = {}

    def __repr__(self) -> str:
        return f"<Policy: {self.algorithm} on {self.env} at step {self.step}>"

    def reset(self) -> None:
        """Clear every player's memory and gSDE noise. Call it at the start of each episode."""
        self._forwards.clear()
        if self._sde:
            self._sde.reset()

    def set_random_seed(self, seed: int) -> None:
        """Make the actions that `act(deterministic=False)` draws repeatable."""
        self._random = np.random.default_rng(seed)
        if self._sde:
            self._sde.reset()

    def act(
        self, observation: Any, player: Hashable = None, *, mask: Any = None, deterministic: bool = True
    ) -> Any:
        """The action for one observation as the environment gave it, ready for `env.step`.

        Each `player` has a memory of its own. `mask` has a flag for each choice, true where it is allowed, as
        in SB3-Contrib. A policy that is `masked` needs one, unless the observation has an `action_mask`.
        With `deterministic=False` the action is drawn at random, as in training.

        DQN draws a random allowed action with probability `exploration_final_eps`, and DDPG and TD3 refuse to
        draw. gSDE keeps one noise matrix for `sde_sample_freq` draws, or until `reset()`.
        """
        allowed = self._allowed(observation, mask) if self.masked or mask is not None else None
        sample = None if deterministic or self._sde else self._sample
        if not (deterministic or sample or self._sde):
            raise InvalidInput("deterministic", f"{self.algorithm}'s policy has no distribution to draw from")
        coder = self._coder
        vector = coder.encode(observation)
        if self._takes_grids:
            check_grid_axes(self.observation_space, observation)
        if self._moments:
            vector = self._moments.standardise(vector)
        if player not in self._forwards:
            self._forwards[player] = self._new_forward()
        outputs = self._forwards[player](vector)
        noise = self._sde.noise(outputs, player, self._random) if self._sde and not deterministic else None
        if not (sample and self._squashed):
            # The rest are needed only as the deviations of a squashed Gaussian.
            outputs = outputs[: coder.outputs]
        if allowed is not None:
            outputs = self._distribution.mask_array(outputs, allowed)
        choice = sample(outputs, self._random) if sample else self._distribution.mode(outputs)
        if self._mean_limit < np.inf:
            choice = choice.clip(-self._mean_limit, self._mean_limit)
        if noise is not None:
            choice = choice + noise
        return coder.decode(coder.stretch(np.tanh(choice)) if self._squashed else choice)

    @cached_property
    def _mask_layout(self) -> MaskLayout:
        return MaskLayout(self.action_space)

    def _allowed(self, observation: Any, mask: Any) -> NDArray[np.bool_]:
        given = mask_in(observation) if mask is None else mask
        if given is None:
            advice = 'pass mask=env.unwrapped.action_masks(), or mask=info["action_mask"]'
            raise InvalidInput(
                "mask", f"is required, since the policy was trained with action masks; {advice}"
            )
        return self._mask_layout.checked(given)

    def _new_forward(self) -> Forward:
        if NumpyMlp.can_replace(self.network):
            return NumpyMlp(cast(Mlp, self.network), with_latent=bool(self._sde))
        network = with_latent(self.network) if self._sde else self.network
        return partial(_forward_in_torch, StepwiseRunner(network, rows=1), self._device)


@contextmanager
def _reporting_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn errors from rebuilding networks into `InvalidInput`, and leave torch's generator alone."""
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    except (ArithmeticError, AssertionError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidInput(str(path), f"is damaged ({summarise(error)})") from error


def rebuild_policy(metadata: Metadata, tensors: dict[str, Tensor]) -> Policy:
    """Build the policy from what `read_weights` returned."""
    state = state_dict_of(tensors, metadata.acting_network)
    inputs, actions = flat_size(metadata.observation_space) or 0, flat_size(metadata.action_space) or 0
    outputs = metadata.outputs or actions
    if not 0 < actions <= outputs:
        raise ValueError("the network has too few outputs for its actions")
    # The network has no storage until it adopts the file's, so a small file cannot ask for a huge one.
    with torch.device("meta"):
        space = metadata.observation_space
        network = build_network(metadata.model, metadata.network_params(), inputs, outputs, space)
    network.load_state_dict({name: tensor.float() for name, tensor in state.items()}, assign=True)
    log_std = tensors.get("distribution.log_std") if metadata.action_space["type"] == "box" else None
    return Policy(metadata, network.requires_grad_(False), read_moments(tensors, inputs), log_std)


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Rebuild a policy from its weights file alone. Nothing in the file is ever run."""
    metadata, tensors = read_weights(Path(path))
    with _reporting_damage(path):
        return rebuild_policy(metadata, tensors)


def load_networks(path: str | os.PathLike[str]) -> dict[str, nn.Module]:
    """Every network of a checkpoint, by name: actors, critics and their targets.

    A recurrent network maps inputs of shape (steps, rows, size), and optionally a state, to outputs and the
    next state. The critic of DDPG, TD3 or SAC maps observations and actions, scaled from -1 to 1, to a row of
    Q-values for each Q-network. TQC's adds an axis of quantiles.
    """
    metadata, tensors = read_weights(Path(path))
    entry = find_algorithm(metadata.algorithm)
    with _reporting_damage(path):
        policy = rebuild_policy(metadata, tensors)
        params = entry.params_for(metadata.model).parse(metadata.network_params())
        coder = SpaceCoder(policy.observation_space, policy.action_space, MODELS[metadata.model].takes_images)
        task = Task(coder, steps=1, seed=0, device=torch.device("cpu"), model=metadata.model)
        algorithm = build_algorithm(entry, params, task)
        restore(algorithm.networks, tensors)
    return algorithm.networks
