"""Copies of one environment, stepped together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Env
from numpy.typing import NDArray

from rlboard.spec.environments import reward_threshold
from rlboard.trainer.buffers.transitions import Outcome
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
        self._present = np.ones(len(envs), np.bool_)
        self.episodes = Episodes(reward_threshold(envs[0]))

    def step(self, choices: NDArray[Any]) -> Outcome:
        count, coder = len(self._envs), self.coder
        result = Outcome(
            observation=self.observations,
            action=choices,
            reward=np.empty(count, np.float32),
            next_observation=np.empty_like(self.observations),
            terminated=np.empty(count, np.bool_),
            truncated=np.empty(count, np.bool_),
            present=self._present,
        )
        self.observations = np.empty_like(self.observations)
        for i, env in enumerate(self._envs):
            observation, reward, terminated, truncated, _ = env.step(coder.decode(choices[i]))
            result.next_observation[i] = self.observations[i] = coder.encode(observation)
            result.reward[i] = reward = float(reward)
            result.terminated[i], result.truncated[i] = terminated, truncated
            self._returns[i] += reward
            self._lengths[i] += 1
            if terminated or truncated:
                self.episodes.add(self._returns[i], self._lengths[i])
                self._returns[i], self._lengths[i] = 0.0, 0
                self.observations[i] = coder.encode(env.reset()[0])
        return result
