"""Copies of one environment, stepped together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Env
from numpy.typing import NDArray

from rlboard.spec.environments import reward_threshold
from rlboard.trainer.buffers.transitions import Outcome, new_outcome
from rlboard.trainer.envs.coding import SpaceCoder
from rlboard.trainer.envs.episodes import Episodes


class ParallelEnvs:
    """An episode that ends is reset within the same step, so every step is a real transition.

    The transition carries the true last observation, and `observations` the first of the next episode.
    """

    def __init__(self, envs: Sequence[Env[Any, Any]], seed: int) -> None:
        self._envs = envs
        self.coder = SpaceCoder(envs[0].observation_space, envs[0].action_space)
        self.observations = np.stack(
            [self.coder.encode(env.reset(seed=seed + number)[0]) for number, env in enumerate(envs)]
        )
        self._returns = [0.0] * len(envs)
        self._lengths = [0] * len(envs)
        self.episodes = Episodes(reward_threshold(envs[0]))

    def step(self, choices: NDArray[Any], into: Outcome | None = None) -> Outcome:
        """Makes new arrays, or with `into`, fills in its results and overwrites `observations`."""
        if into is None:
            into = new_outcome(self.observations, choices)
            self.observations = np.empty_like(self.observations)
        _, _, rewards, following, terminations, truncations, _ = into
        coder, observations, returns, lengths = self.coder, self.observations, self._returns, self._lengths
        decode, plain = coder.decode, coder.plain_shape
        for i, env in enumerate(self._envs):
            observation, reward, terminated, truncated, _ = env.step(decode(choices[i]))
            if type(observation) is not np.ndarray or observation.shape != plain:
                observation = coder.encode(observation)
            following[i] = observations[i] = observation
            rewards[i] = reward = float(reward)
            terminations[i], truncations[i] = bool(terminated), bool(truncated)
            returns[i] += reward
            lengths[i] += 1
            if terminated or truncated:
                self.episodes.add(returns[i], lengths[i])
                returns[i], lengths[i] = 0.0, 0
                observations[i] = coder.encode(env.reset()[0])
        return into
