"""Copies of a Gymnasium environment, stepped one after another."""

import zlib
from collections.abc import Callable
from copy import copy, deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.env_factory.properties import as_reward, players_of
from rlboard.trainer import liveness
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.envs.batch import EnvSetup
from rlboard.trainer.envs.default_wrappers import Beneath
from rlboard.trainer.envs.episodes import Episode, OnStep, Player, Step, choose_action, reset_for_play
from rlboard.trainer.envs.in_process import InProcessEnvs
from rlboard.trainer.envs.own_rewards import reward_meter

_NUMBERS = (float, int, np.float32)


def _as_float(reward: Any) -> float:
    return float(reward) if isinstance(reward, _NUMBERS) else as_reward(reward)


class SerialEnvs(InProcessEnvs):
    """An `EnvBatch` with a row for each copy, like Stable-Baselines3's `DummyVecEnv`.

    If the environment's metadata has `clip_rewards`, the rewards for learning are clipped. Returns never are.
    """

    @staticmethod
    def accepts(setup: EnvSetup) -> bool:
        return not players_of(setup.first_env)

    def __init__(self, setup: EnvSetup) -> None:
        super().__init__(setup)
        self._clips_rewards = bool(setup.first_env.metadata.get("clip_rewards"))
        self._returns = [0.0] * setup.n_envs
        self._meters = [reward_meter(env) for env in self._envs]
        self._is_plain = not (setup.is_slow or setup.masked or any(self._meters))
        self._beneath = [Beneath(env) for env in self._envs]
        parts = (self._beneath, self._replays, self._tallies, self.observations)
        self._copies = list(zip(range(setup.n_envs), *parts, strict=True))

    def _begin_episode(self, index: int, observation: Any, info: Any) -> None:
        self._beneath[index].descend()
        self._returns[index], self._lengths[index] = 0.0, 0
        self._tallies[index].take()
        self.observations[index] = self.coder.encode(observation)
        if self._mask_readers:
            self._masks[index] = self._mask_readers[index].read(observation, info)

    def _step_env(self, index: int, action: Any) -> tuple[Any, float, Any, Any]:
        """Step one copy, and add its own reward to its return. Training, replay and evaluation all do."""
        beneath = self._beneath[index]
        observation, reward, terminated, truncated, info = beneath.env.step(action)
        time_limit = beneath.time_limit
        time_limit._elapsed_steps = elapsed = time_limit._elapsed_steps + 1
        if elapsed >= time_limit._max_episode_steps:
            truncated = True
        self._step_infos[index] = info
        if info:
            self._tallies[index].add(info)
        if type(reward) is not float:
            reward = _as_float(reward)
        meter = self._meters[index]
        self._returns[index] += reward if meter is None else meter.take()
        self._lengths[index] += 1
        if self._mask_readers:
            self._masks[index] = self._next_masks[index] = self._mask_readers[index].read(
                observation, info, terminated=terminated, truncated=truncated
            )
        return observation, reward, terminated, truncated

    def step(self, actions: NDArray[Any], outcome: Outcome) -> None:
        rewards, next_observations, terminations, truncations = outcome[2:6]
        coder, returns, lengths, infos = self.coder, self._returns, self._lengths, self._step_infos
        plain_shape, is_plain, array = coder.plain_shape, self._is_plain, np.ndarray
        # Copies are recorded, since an environment may change its action in place.
        decoded, recorded = coder.decode_twice(actions)
        endings = []
        for index, beneath, replay, tally, row in self._copies:
            replay.actions.append(recorded[index])
            if is_plain:
                # `_step_env` without its cases, which together with the call would double this loop's cost.
                observation, reward, terminated, truncated, info = beneath.env.step(decoded[index])
                time_limit = beneath.time_limit
                time_limit._elapsed_steps = elapsed = time_limit._elapsed_steps + 1
                if elapsed >= time_limit._max_episode_steps:
                    truncated = True
                infos[index] = info
                if info:
                    (tally.add_dict if type(info) is dict else tally.add)(info)
                if type(reward) is not float:
                    reward = _as_float(reward)
                returns[index] += reward
                lengths[index] += 1
            else:
                if self._is_slow:
                    liveness.beat()
                observation, reward, terminated, truncated = self._step_env(index, decoded[index])
            rewards[index] = reward
            if type(observation) is not array or observation.shape != plain_shape:
                observation = coder.encode(observation)
            # At once, since the next copy may write into the same array.
            row[...] = observation
            if terminated or truncated:
                endings.append((index, row.copy(), bool(terminated), bool(truncated)))
                self.episodes.add(returns[index], lengths[index], info=tally.take())
                self._begin_episode(index, *replay.reset())
        next_observations[...] = self.observations
        terminations.fill(False)
        truncations.fill(False)
        for index, last_observation, terminated, truncated in endings:
            next_observations[index] = last_observation
            terminations[index], truncations[index] = terminated, truncated
        if self._clips_rewards:
            rewards.clip(-1, 1, out=rewards)

    def play_episode(
        self,
        player: Player,
        seed: int,
        limit: int,
        before_step: Callable[[], None],
        options: dict[str, Any] | None = None,
        on_step: OnStep | None = None,
    ) -> Episode:
        observation, info = reset_for_play(self._envs[0], seed, options)
        self._beneath[0].descend()
        if self._mask_readers:
            self._masks[0] = self._mask_readers[0].read(observation, info)
        self._tallies[0].take()
        self._returns[0] = 0.0
        for length in range(1, limit + 1):
            before_step()
            if self._mask_readers:
                action = choose_action(player, observation, mask=self._masks[0].copy())
            else:
                action = player.act(observation)
            earlier_return = self._returns[0]
            seen = deepcopy((observation, action)) if on_step else (None, None)
            observation, reward, terminated, truncated = self._step_env(0, action)
            if on_step:
                own_reward = reward if self._meters[0] is None else self._returns[0] - earlier_return
                on_step(Step(seen[0], seen[1], own_reward, self._step_infos[0]))
            if terminated or truncated:
                return Episode(self._returns[0], length, False, self._tallies[0].take())
        return Episode(self._returns[0], limit, True, self._tallies[0].take())

    def _replay_action(self, index: int, action: Any) -> bool:
        action = int(action) if self.coder.discrete else np.asarray(action)
        self._replays[index].actions.append(copy(action))
        observation, _, terminated, truncated = self._step_env(index, action)
        self.observations[index] = self.coder.encode(observation)
        return not (terminated or truncated)

    def _position(self, index: int) -> list[Any]:
        return [zlib.crc32(self.observations[index].tobytes()), self._returns[index]]
