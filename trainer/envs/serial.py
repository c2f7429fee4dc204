"""Copies of one environment, stepped together."""

import zlib
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from gymnasium import Env
from numpy.typing import NDArray

from rlboard.env_factory.properties import as_reward
from rlboard.trainer import liveness
from rlboard.trainer.buffers.transitions import Outcome, new_outcome
from rlboard.trainer.envs.batch import EnvBatch
from rlboard.trainer.envs.own_rewards import reward_meter
from rlboard.trainer.envs.space_encoding import SpaceCoder


class SerialEnvs(EnvBatch):
    """An episode that ends is reset within the same step, so every step is a real transition.

    The transition carries the true last observation, and `observations` the first of the next episode.
    Where the environment's metadata has `clip_rewards`, that is done to the transition's, and not to returns.
    """

    def __init__(
        self, envs: Sequence[Env[Any, Any]], seed: int, frames: bool = False, rescaled: bool = False
    ) -> None:
        coder = SpaceCoder(envs[0].observation_space, envs[0].action_space, frames, rescaled)
        super().__init__(envs, coder, len(envs))
        self._clips = bool(envs[0].metadata.get("clip_rewards"))
        self._returns = [0.0] * len(envs)
        self._meters = [reward_meter(env) for env in envs]
        self._notes = [journal.actions.append for journal in self._journals]
        self.start_afresh(seed)

    def _begin(self, number: int, shown: Any) -> None:
        self._returns[number], self._lengths[number] = 0.0, 0
        self.observations[number] = self.coder.encode(shown)

    def step(self, choices: NDArray[Any], into: Outcome | None = None) -> Outcome:
        """Makes new arrays, or with `into`, fills in its results and overwrites `observations`."""
        if into is None:
            into = new_outcome(self.observations, choices)
            self.observations = np.empty_like(self.observations)
        _, _, rewards, following, terminations, truncations, _ = into
        coder, observations, returns, lengths = self.coder, self.observations, self._returns, self._lengths
        decode, plain, notes, meters = coder.decode, coder.plain_shape, self._notes, self._meters
        for i, env in enumerate(self._envs):
            if self.is_slow:
                liveness.beat()
            action = decode(choices[i])
            # The journal gets a copy, since an environment may change its action in place.
            notes[i](action if coder.discrete else action.copy())
            observation, reward, terminated, truncated, _ = env.step(action)
            if type(observation) is not np.ndarray or observation.shape != plain:
                observation = coder.encode(observation)
            following[i] = observations[i] = observation
            rewards[i] = reward = float(reward) if isinstance(reward, float) else as_reward(reward)
            terminations[i], truncations[i] = bool(terminated), bool(truncated)
            meter = meters[i]
            returns[i] += reward if meter is None else meter.take()
            lengths[i] += 1
            if terminated or truncated:
                self.episodes.add(returns[i], lengths[i])
                self._begin(i, self._journals[i].reset())
        if self._clips:
            rewards.clip(-1, 1, out=rewards)
        return into

    def _repeat(self, number: int, action: Any) -> bool:
        action = int(action) if self.coder.discrete else np.asarray(action)
        self._notes[number](copy(action))
        observation, reward, terminated, truncated, _ = self._envs[number].step(action)
        self.observations[number] = self.coder.encode(observation)
        meter = self._meters[number]
        self._returns[number] += as_reward(reward) if meter is None else meter.take()
        self._lengths[number] += 1
        return not (terminated or truncated)

    def _position(self, number: int) -> list[Any]:
        return [zlib.crc32(self.observations[number].tobytes()), self._returns[number]]
