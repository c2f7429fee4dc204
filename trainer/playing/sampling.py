"""How a saved policy draws a random action, for `Policy.act(deterministic=False)`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.spec.params import DqnParams
from rlboard.spec.spaces import flat_size
from rlboard.trainer.checkpoints.weights import Metadata
from rlboard.trainer.constants import FORBIDDEN, LOG_STD_RANGE
from rlboard.trainer.distributions.base import Distribution

Sampler = Callable[[NDArray[np.float32], np.random.Generator], Any]
"""Draws a choice from the network's outputs for one observation, which have been masked."""


def _epsilon_greedy(epsilon: float) -> Sampler:
    def sample(q_values: NDArray[np.float32], random: np.random.Generator) -> Any:
        if random.random() < epsilon:
            return random.choice(np.flatnonzero(q_values != np.float32(FORBIDDEN)))
        return q_values.argmax()

    return sample


def _gaussian_before_squashing(outputs: NDArray[np.float32], random: np.random.Generator) -> Any:
    mean, log_std = np.split(outputs, 2)
    return mean + np.exp(log_std.clip(*LOG_STD_RANGE)) * random.standard_normal(len(mean), np.float32)


def sampler_of(metadata: Metadata, distribution: Distribution) -> Sampler | None:
    """The way in which the algorithm explores, or None if its policy has no randomness of its own.

    A plug-in is known by its parameters, so one that extends a built-in algorithm samples as that does.
    """
    params = metadata.params
    if metadata.squashed:
        has_deviations = metadata.outputs == 2 * (flat_size(metadata.action_space) or 0)
        return _gaussian_before_squashing if has_deviations else None
    if metadata.algorithm in ("ppo", "a2c") or "gae_lambda" in params:
        return distribution.sample
    if metadata.algorithm == "dqn" or "exploration_final_eps" in params:
        default = DqnParams.model_fields["exploration_final_eps"].default
        return _epsilon_greedy(float(params.get("exploration_final_eps", default)))
    return None
