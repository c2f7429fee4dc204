"""What `SerialEnvs` and `SelfPlayEnvs` share: copies in this process, which are restored by replay."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rlboard.env_factory.masks import MaskReader
from rlboard.env_factory.properties import reward_threshold
from rlboard.trainer import liveness
from rlboard.trainer.checkpoints import capture
from rlboard.trainer.envs.batch import EnvBatch, EnvSetup
from rlboard.trainer.envs.episode_replay import EpisodeReplay
from rlboard.trainer.envs.episodes import EpisodeStats
from rlboard.trainer.envs.info_values import InfoTally
from rlboard.trainer.envs.own_rewards import restore_reward_statistics, reward_statistics
from rlboard.trainer.envs.wrapper_state import restore_wrapper_states, wrapper_states


class InProcessEnvs(EnvBatch):
    """The base of the batches that loop over their copies. An `index` is that of a copy."""

    def __init__(self, setup: EnvSetup, rows_per_env: int = 1) -> None:
        self._envs = [setup.first_env] + [setup.open_env() for _ in range(setup.n_envs - 1)]
        self.coder, self._is_slow = setup.coder, setup.is_slow
        self._replays = [EpisodeReplay(env) for env in self._envs]
        self._lengths = [0] * setup.n_envs
        self._step_infos: list[Any] = [{}] * setup.n_envs
        self.observations = np.zeros((setup.n_envs * rows_per_env, self.coder.inputs), self.coder.dtype)
        self._mask_readers = [MaskReader(env) for env in self._envs] if setup.masked else []
        self._masks, self._next_masks = np.ones((2, len(self.observations), self.coder.mask_size), np.bool_)
        self.episodes = EpisodeStats(reward_threshold(setup.first_env), setup.info_rules)
        self._tallies = [InfoTally(setup.info_rules) for _ in self.observations]

    @abstractmethod
    def _begin_episode(self, index: int, observation: Any, info: Any) -> None:
        """Take in what a copy's `reset` returned."""

    @abstractmethod
    def _replay_action(self, index: int, action: Any) -> bool:
        """Take a recorded action again. Returns whether the episode goes on."""

    @abstractmethod
    def _position(self, index: int) -> list[Any]:
        """A checksum of what a copy shows, and its returns so far, by which to check a replay."""

    def _by_row(self, infos: list[Any]) -> list[Mapping[str, Any]]:
        return list(infos)

    def reset(self, seed: int) -> None:
        for index, replay in enumerate(self._replays):
            liveness.beat()
            self._begin_episode(index, *replay.reset(seed + index))

    def infos(self) -> list[Mapping[str, Any]]:
        return self._by_row(self._step_infos)

    def action_masks(self) -> NDArray[np.bool_] | None:
        return self._masks if self._mask_readers else None

    def next_action_masks(self) -> NDArray[np.bool_] | None:
        return self._next_masks if self._mask_readers else None

    def state(self) -> dict[str, Any]:
        envs = [
            replay.state() | {"length": self._lengths[index], "position": self._position(index)}
            for index, replay in enumerate(self._replays)
        ]
        return {
            "envs": envs,
            "observations": self.observations,
            "episodes": capture.capture(self.episodes),
            "reward_statistics": [reward_statistics(env) for env in self._envs],
            "wrappers": [wrapper_states(env) for env in self._envs],
        }

    def restore(self, state: dict[str, Any], seed: int) -> bool:
        capture.restore(self.episodes, state["episodes"], torch.device("cpu"))
        is_restored = all(self._replay_episode(index, saved) for index, saved in enumerate(state["envs"]))
        if is_restored:
            self.observations[:] = state["observations"]
        else:
            self.reset(seed)
        for env, statistics in zip(self._envs, state.get("reward_statistics", ()), strict=False):
            restore_reward_statistics(env, statistics)
        for env, wrappers in zip(self._envs, state.get("wrappers", ()), strict=False):
            restore_wrapper_states(env, wrappers)
        return is_restored

    def _replay_episode(self, index: int, saved: dict[str, Any]) -> bool:
        """Replay a copy's saved episode. Returns whether that led to where the copy had been."""
        if len(saved["actions"]) != saved["length"]:
            return False
        self._begin_episode(index, *self._replays[index].reset_as(saved))
        for action in saved["actions"]:
            liveness.beat()
            if not self._replay_action(index, action.copy()):
                return False
        return bool(self._position(index) == saved["position"])
