"""What an exported model needs beyond Stable-Baselines3's own classes.

The text of this file travels inside the zip, and runs when the model is loaded. So it imports nothing of
rlboard's. Unlike the bytecode that cloudpickle would store, text works in every version of Python.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor


class StandardizedInputs(BaseFeaturesExtractor):
    """Flattens observations. With a `clip`, it also does what a frozen `VecNormalize` would."""

    mean: torch.Tensor
    variance: torch.Tensor

    def __init__(self, observation_space: Any, clip: float | None = None, epsilon: float = 0.0) -> None:
        size = int(spaces.flatdim(observation_space))
        super().__init__(observation_space, size)
        self.keys = list(observation_space.spaces) if isinstance(observation_space, spaces.Dict) else None
        self.clip, self.epsilon = clip, epsilon
        if clip is not None:
            self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
            self.register_buffer("variance", torch.ones(size, dtype=torch.float64))
            self.register_buffer("count", torch.zeros((), dtype=torch.float64))

    def forward(self, observations: Any) -> torch.Tensor:
        parts = [observations] if self.keys is None else [observations[key] for key in self.keys]
        inputs = torch.cat([part.reshape(len(part), -1) for part in parts], dim=1)
        if self.clip is None:
            return inputs
        scaled = (inputs.double() - self.mean) / torch.sqrt(self.variance + self.epsilon)
        return scaled.clamp(-self.clip, self.clip).float()


def _shifted(values: Any, space: Any, sign: int) -> Any:
    """Add the `start` of a space's discrete parts to a batch of its values. A sign of -1 removes it."""
    if isinstance(space, spaces.Dict):
        return {key: _shifted(part, space[key], sign) for key, part in values.items()}
    if not np.any(getattr(space, "start", 0)):
        return values
    return values + sign * torch.as_tensor(space.start, device=values.device)


def _counting_from_zero(method: Callable[..., Any], space: Any) -> Callable[..., Any]:
    return lambda obs, *args, **kwargs: method(_shifted(obs, space, -1), *args, **kwargs)


def policy_with_starts(base: Any) -> Any:
    """A subclass of a policy that honours the `start` of discrete spaces, which SB3 takes to be 0."""

    class OffPolicyWithStarts(base):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            for network in self.children():
                if isinstance(network, BaseModel):
                    extract = _counting_from_zero(network.extract_features, self.observation_space)
                    network.extract_features = extract  # type: ignore[method-assign]

        def _predict(self, *args: Any, **kwargs: Any) -> Any:
            return _shifted(super()._predict(*args, **kwargs), self.action_space, 1)

    class OnPolicyWithStarts(base):  # type: ignore[misc]
        def forward(self, obs: Any, *args: Any, **kwargs: Any) -> Any:
            actions, *rest = super().forward(_shifted(obs, self.observation_space, -1), *args, **kwargs)
            return _shifted(actions, self.action_space, 1), *rest

        def evaluate_actions(self, obs: Any, actions: Any, *args: Any, **kwargs: Any) -> Any:
            obs, actions = _shifted(obs, self.observation_space, -1), _shifted(actions, self.action_space, -1)
            return super().evaluate_actions(obs, actions, *args, **kwargs)

        def get_distribution(self, obs: Any, *args: Any, **kwargs: Any) -> Any:
            return super().get_distribution(_shifted(obs, self.observation_space, -1), *args, **kwargs)

        def predict_values(self, obs: Any) -> Any:
            return super().predict_values(_shifted(obs, self.observation_space, -1))

        def _predict(self, *args: Any, **kwargs: Any) -> Any:
            return _shifted(super()._predict(*args, **kwargs), self.action_space, 1)

    return OnPolicyWithStarts if hasattr(base, "evaluate_actions") else OffPolicyWithStarts


def buffer_with_starts(base: Any) -> Any:
    """A subclass of a replay buffer that stores DQN's actions as the indices of their Q-values."""

    class BufferWithStarts(base):  # type: ignore[misc]
        def add(self, obs: Any, next_obs: Any, action: Any, *args: Any, **kwargs: Any) -> None:
            super().add(obs, next_obs, action - self.action_space.start, *args, **kwargs)

    return BufferWithStarts
