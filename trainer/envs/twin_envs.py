"""Copies of an environment's compiled twin."""

import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rlboard.env_factory.properties import reward_threshold
from rlboard.errors import RlboardError
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.checkpoints import capture
from rlboard.trainer.envs.batch import EnvBatch, EnvSetup
from rlboard.trainer.envs.episode_replay import MAX_ACTIONS, generators_of
from rlboard.trainer.envs.episodes import Episode


class TwinEnvs(EnvBatch):
    """An `EnvBatch` that gives what `SerialEnvs` or `SelfPlayEnvs` would, and saves the same state.

    A fused loop steps it with the kernel from `bound_step`, and afterwards calls `collect_episodes`.
    """

    @staticmethod
    def accepts(setup: EnvSetup) -> bool:
        return setup.twin_match.twin is not None

    def __init__(self, setup: EnvSetup) -> None:
        # Here, so that a run without a twin needs no numba.
        from rlboard.trainer.envs.twins import copies, episode_log

        twin = setup.twin_match.twin
        assert twin is not None
        self.twin, self.coder, self._words = twin, setup.coder, copies
        # A trial's state holds all of its steps, so it cannot be longer than that.
        n_recorded = twin.time_limit or (twin.state_size if twin.kind.has_oracle else MAX_ACTIONS)
        self._copies = copies.TwinCopies(twin, setup.n_envs, setup.rescaled, min(n_recorded, MAX_ACTIONS))
        self.observations = self._copies.observations
        self.episodes = self._log = episode_log.LoggedEpisodes(
            self._copies, reward_threshold(setup.first_env), setup.info_rules
        )
        setup.first_env.reset(seed=0)
        [self._generator_path] = generators_of(setup.first_env)
        self._seeds: list[int | None] = [None] * setup.n_envs
        """The seed with which each copy was last reset. Its later episodes have none."""

    def bound_step(self, actions: NDArray[Any], outcome: Outcome) -> Callable[[], int]:
        """`step(actions, outcome)` as a bound kernel. It gives 1 when `collect_episodes` cannot wait."""
        return self._copies.bound_step(actions, outcome)

    def collect_episodes(self) -> None:
        """Add the episodes that have ended in the kernels to `episodes`."""
        logged, *_, had_wrong_action = self._copies.progress.tolist()
        if had_wrong_action:
            raise RlboardError(f"the algorithm chose an action that is not in {self.coder.action_space}")
        if logged:
            self._log.collect()

    def reset(self, seed: int) -> None:
        for index in range(len(self._seeds)):
            self._begin_episode(index, seed + index)
        self._log.watch()

    def _begin_episode(self, index: int, seed: int | None, generator: Any = None) -> None:
        words = self._words.as_words(generator) if seed is None else self._words.seeded_words(seed)
        self._seeds[index], self._copies.random[index] = seed, words
        self._copies.reset_copy(index)

    def step(self, actions: NDArray[Any], outcome: Outcome) -> None:
        own = self._copies.outcome
        own.action[:] = np.reshape(actions, own.action.shape)
        self._copies.step_copies()
        outcome.reward[:], outcome.next_observation[:] = own.reward, own.next_observation
        outcome.terminated[:], outcome.truncated[:] = own.terminated, own.truncated
        self.collect_episodes()

    def infos(self) -> list[Mapping[str, Any]]:
        return [{} for _ in self.observations]

    def action_masks(self) -> None:
        return None

    def next_action_masks(self) -> None:
        return None

    def state(self) -> dict[str, Any]:
        indices = range(len(self._seeds))
        return {
            "envs": [self._episode_state(index) for index in indices],
            "observations": self.observations,
            "episodes": capture.capture(self.episodes),
            "reward_statistics": [[] for _ in indices],
            "wrappers": [[] for _ in indices],
        }

    def _episode_state(self, index: int) -> dict[str, Any]:
        """A copy's episode under way, as `EpisodeReplay` records it."""
        copies, twin, seed = self._copies, self.twin, self._seeds[index]
        at_reset, length = copies.random_at_reset[index], int(copies.lengths[index])
        if seed is not None and not np.array_equal(at_reset, self._words.seeded_words(seed)):
            seed = self._seeds[index] = None
        actions = copies.recorded[:length, index]
        if twin.choices:
            actions = actions[:, 0].astype(np.int64)
        elif twin.players:
            actions = actions.reshape(len(actions), len(twin.players), twin.action_size)
        return {
            "seed": seed,
            "generators": {self._generator_path: self._words.as_generator_state(at_reset)}
            if seed is None
            else {},
            "actions": actions.copy() if length else np.array([]),
            "length": length,
            "position": self._position(index),
        }

    def _position(self, index: int) -> list[Any]:
        copies, rows = self._copies, self.twin.rows_per_copy
        checksum = zlib.crc32(self.observations[index * rows : (index + 1) * rows].tobytes())
        has_returns = copies.lengths[index] or not self.twin.players
        return [checksum, *copies.returns[index].tolist()] if has_returns else [checksum]

    def restore(self, state: dict[str, Any], seed: int) -> bool:
        capture.restore(self.episodes, state["episodes"], torch.device("cpu"))
        is_restored = all(self._replay_episode(index, saved) for index, saved in enumerate(state["envs"]))
        if not is_restored:
            self.reset(seed)
        self._log.watch()
        return is_restored

    def _replay_episode(self, index: int, saved: dict[str, Any]) -> bool:
        """Replay a copy's saved episode. Returns whether that led to where the copy had been."""
        generators, rows = list(saved["generators"].values()), self.twin.rows_per_copy
        if len(saved["actions"]) != saved["length"] or (saved["seed"] is None and len(generators) != 1):
            return False
        self._begin_episode(index, saved["seed"], *generators[:1])
        own_action = self._copies.outcome.action[index * rows : (index + 1) * rows]
        for action in saved["actions"]:
            own_action[:] = action
            if self._copies.step_copy(index):
                return False
        return bool(self._position(index) == saved["position"])

    def play_episode(self, *arguments: Any, **options: Any) -> Episode:
        raise NotImplementedError("a twin plays its episodes side by side, in trainer/compiled/playing.py")
