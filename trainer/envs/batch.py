"""What the two ways of stepping copies of an environment share: starting them, and resuming them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from rlboard.env_factory.properties import reward_threshold
from rlboard.trainer import liveness
from rlboard.trainer.checkpoints import capture
from rlboard.trainer.envs.episode_replay import EpisodeReplay
from rlboard.trainer.envs.episodes import EpisodeStats
from rlboard.trainer.envs.own_rewards import restore_reward_statistics, reward_statistics
from rlboard.trainer.envs.space_encoding import SpaceCoder


class EnvBatch(ABC):
    def __init__(self, envs: Sequence[Any], coder: SpaceCoder, rows: int) -> None:
        self._envs, self.coder = envs, coder
        self._journals = [EpisodeReplay(env) for env in envs]
        self._lengths = [0] * len(envs)
        self.observations = np.zeros((rows, coder.inputs), coder.dtype)
        self.episodes = EpisodeStats(reward_threshold(envs[0]))
        self.is_slow = False
        """Whether each copy's step is a sign of life, as a step of them all may take too long for one."""

    @abstractmethod
    def _begin(self, number: int, shown: Any) -> None:
        """Takes in what an environment shows after a reset."""

    @abstractmethod
    def _repeat(self, number: int, action: Any) -> bool:
        """Takes an action from the journal again, and says whether the episode goes on."""

    @abstractmethod
    def _position(self, number: int) -> list[Any]:
        """What the environment shows and has paid so far, by which to know that it is back where it was."""

    def start_afresh(self, seed: int) -> None:
        for number, journal in enumerate(self._journals):
            liveness.beat()
            self._begin(number, journal.reset(seed + number))

    def state(self) -> dict[str, Any]:
        envs = [
            journal.state() | {"length": self._lengths[number], "position": self._position(number)}
            for number, journal in enumerate(self._journals)
        ]
        return {
            "envs": envs,
            "observations": self.observations,
            "episodes": capture.capture(self.episodes),
            "reward_statistics": [reward_statistics(env) for env in self._envs],
        }

    def _replay(self, number: int, saved: dict[str, Any]) -> bool:
        if len(saved["actions"]) != saved["length"]:
            return False
        self._begin(number, self._journals[number].reset_as(saved))
        for action in saved["actions"]:
            liveness.beat()
            if not self._repeat(number, action.copy()):
                return False
        return bool(self._position(number) == saved["position"])

    def resume(self, saved: dict[str, Any], seed: int) -> bool:
        """Whether the episodes are as they were. If not, new ones start from `seed`."""
        capture.restore(self.episodes, saved["episodes"], torch.device("cpu"))
        is_restored = all(self._replay(number, each) for number, each in enumerate(saved["envs"]))
        if is_restored:
            self.observations[:] = saved["observations"]
        else:
            self.start_afresh(seed)
        for env, statistics in zip(self._envs, saved.get("reward_statistics", ()), strict=False):
            restore_reward_statistics(env, statistics)
        return is_restored
