"""Copies of a Gymnasium environment, stepped together by the vector version that it has registered."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate
from numpy.typing import NDArray

from rlboard.env_factory.properties import reward_threshold, time_limit
from rlboard.errors import InvalidInput
from rlboard.trainer import liveness
from rlboard.trainer.buffers.transitions import Outcome, allocate_actions, new_outcome
from rlboard.trainer.checkpoints import capture
from rlboard.trainer.envs.batch import VECTOR_STATE, EnvBatch, EnvSetup
from rlboard.trainer.envs.episodes import Episode, EpisodeStats
from rlboard.trainer.envs.info_values import InfoTally
from rlboard.trainer.envs.vector_state import restore_vector_state, vector_state
from rlboard.trainer.seeding import own_random_state

_CPU = torch.device("cpu")
_TRIAL_STEPS = 16


def _fault(cause: str) -> InvalidInput:
    advice = "mend it, or name the environment as module:Class to train without it"
    return InvalidInput("env", f"its vector version {cause}; {advice}")


def split_info(info: Mapping[Any, Any], count: int) -> list[dict[Any, Any]]:
    """Each copy's own `info`. A vector one has a value for each copy, and under `_KEY` those that count."""
    rows: list[dict[Any, Any]] = [{} for _ in range(count)]
    for key, values in info.items():
        if isinstance(key, str) and key.startswith("_") and key[1:] in info:
            continue
        if isinstance(values, Mapping):
            values = split_info(values, count)
        elif isinstance(values, np.ndarray) and values.shape[:1] == (count,):
            values = values.tolist() if values.ndim == 1 else values.copy()
        elif not (isinstance(values, list | tuple) and len(values) == count):
            values = [values] * count
        given = info.get(f"_{key}")
        for index in range(count) if given is None else np.flatnonzero(given).tolist():
            rows[index][key] = values[index]
    return rows


class VectorEnvs(EnvBatch):
    """An `EnvBatch` over a `gymnasium.vector.VectorEnv`, in any of its three modes of resetting.

    In the next-step mode a copy spends the step after its episode's end on the reset. That is no transition,
    so its row is not `present`. If all copies end together, as episodes of one length do, no step is lost.
    """

    @staticmethod
    def accepts(setup: EnvSetup) -> bool:
        return setup.vector_env is not None

    def __init__(self, setup: EnvSetup) -> None:
        self._env, self.coder, self._count = setup.vector_env, setup.coder, setup.n_envs
        self._mode = self._env.metadata["autoreset_mode"]
        self._time_limit = time_limit(setup.first_env) or 0
        self._clips_rewards = bool(setup.first_env.metadata.get("clip_rewards"))
        self.observations = np.zeros((self._count, self.coder.inputs), self.coder.dtype)
        self.episodes = EpisodeStats(reward_threshold(setup.first_env), setup.info_rules)
        self._returns, self._lengths = np.zeros(self._count), np.zeros(self._count, np.int64)
        self._is_playing = np.ones(self._count, np.bool_)
        """False for the copies that will spend the next step on a reset."""
        self._tallies = [InfoTally(setup.info_rules) for _ in range(self._count)]
        self._infos: list[Any] = [{}] * self._count

    def reset(self, seed: int) -> None:
        liveness.beat()
        self._show(self._env.reset(seed=seed)[0])
        self._returns[:], self._lengths[:], self._is_playing[:] = 0, 0, True
        for tally in self._tallies:
            tally.take()

    def _show(self, observations: Any) -> None:
        """Encode what the copies see into `observations`."""
        is_array = isinstance(observations, np.ndarray)
        if is_array and self.coder.plain_shape and observations.shape == self.observations.shape:
            self.observations[...] = observations
            return
        each = list(observations if is_array else iterate(self._env.observation_space, observations))
        if len(each) != self._count:
            raise _fault(f"gave {len(each)} observations for {self._count} copies")
        self.observations[...] = [self.coder.encode(observation) for observation in each]

    def _column(self, name: str, values: Any, dtype: type[Any]) -> NDArray[Any]:
        """A copy of one value for each copy."""
        column = np.array(values, dtype)
        if column.size != self._count:
            raise _fault(f"gave {name} of shape {column.shape} for {self._count} copies")
        return column.reshape(-1)

    def step(self, actions: NDArray[Any], outcome: Outcome) -> None:
        observations, rewards, terminated, truncated, info = self._env.step(self.coder.decode_rows(actions))
        rewards = self._column("rewards", rewards, np.float64)
        terminated = self._column("terminations", terminated, np.bool_)
        truncated = self._column("truncations", truncated, np.bool_)
        self._show(observations)
        outcome.next_observation[...] = self.observations
        present = self._is_playing
        if self._mode is AutoresetMode.NEXT_STEP:
            absent = ~present
            rewards[absent] = terminated[absent] = truncated[absent] = 0
        self._returns += rewards
        self._lengths += present
        if self._time_limit and self._lengths.max() >= self._time_limit:
            truncated |= self._at_time_limit(terminated | truncated)
        outcome.reward[...] = rewards.clip(-1, 1) if self._clips_rewards else rewards
        outcome.present[...], outcome.truncated[...] = present, truncated
        outcome.terminated[...] = terminated | ~present

        ended = terminated | truncated
        ended_copies = ended.nonzero()[0].tolist()
        self._infos = split_info(info, self._count) if info else [{}] * self._count
        if self._mode is AutoresetMode.SAME_STEP:
            self._take_last_steps(ended_copies, info, outcome)
        if info:
            for index in present.nonzero()[0].tolist():
                self._tallies[index].add(self._infos[index])
        for index in ended_copies:
            score, length = float(self._returns[index]), int(self._lengths[index])
            self.episodes.add(score, length, info=self._tallies[index].take())
            self._returns[index] = self._lengths[index] = 0
        self._begin_episodes(ended, len(ended_copies), actions)

    def _at_time_limit(self, ended: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The copies to truncate. One that resets by itself has to have done so."""
        at_limit: NDArray[np.bool_] = self._lengths >= self._time_limit
        if self._mode is not AutoresetMode.DISABLED and (at_limit & ~ended).any():
            raise _fault(f"did not end an episode at max_episode_steps, which is {self._time_limit}")
        return at_limit

    def _take_last_steps(self, copies: list[int], info: Mapping[Any, Any], outcome: Outcome) -> None:
        """These copies have been reset within the step, and `info` has how their episodes ended."""
        if copies and "final_obs" not in info:
            raise _fault('resets in the same step, but gave no info["final_obs"]')
        for index in copies:
            outcome.next_observation[index] = self.coder.encode(self._infos[index]["final_obs"])
            self._infos[index] = self._infos[index].get("final_info") or {}
        for own in self._infos if "final_obs" in info else ():
            own.pop("final_obs", None)

    def _begin_episodes(self, ended: NDArray[np.bool_], count: int, actions: NDArray[Any]) -> None:
        if self._mode is AutoresetMode.NEXT_STEP:
            self._is_playing = ~ended
            if count == self._count:
                self._show(self._env.step(self.coder.decode_rows(actions))[0])
                self._is_playing[:] = True
        elif self._mode is AutoresetMode.DISABLED and count:
            going_on = self.observations[~ended]
            self._show(self._env.reset(options={"reset_mask": ended.copy()})[0])
            if not np.array_equal(going_on, self.observations[~ended], equal_nan=True):
                raise _fault('changed copies that options["reset_mask"] did not name')

    def infos(self) -> list[Mapping[str, Any]]:
        return list(self._infos)

    def action_masks(self) -> None:
        return None

    def next_action_masks(self) -> None:
        return None

    def _own_arrays(self) -> list[NDArray[Any]]:
        return [self._returns, self._lengths, self._is_playing]

    def state(self) -> dict[str, Any]:
        return {
            # No replay reaches a length of -1, so a batch of single copies begins new episodes.
            "envs": [{"actions": [], "length": -1}] * self._count,
            "observations": self.observations,
            "episodes": capture.capture(self.episodes),
            VECTOR_STATE: [
                vector_state(self._env),
                self._own_arrays(),
                [tally.state() for tally in self._tallies],
            ],
        }

    def restore(self, state: dict[str, Any], seed: int) -> bool:
        has_attributes = VECTOR_STATE in state and state[VECTOR_STATE][0] is not None
        is_restored = has_attributes and self._attributes_suffice(seed) and self._put_back(state)
        capture.restore(self.episodes, state["episodes"], _CPU)
        if not is_restored:
            self.reset(seed)
        return is_restored

    def _put_back(self, state: dict[str, Any]) -> bool:
        attributes, arrays, tallies = state[VECTOR_STATE]
        if attributes is None or not restore_vector_state(self._env, attributes):
            return False
        self.observations[...] = state["observations"]
        capture.restore(self._own_arrays(), arrays, _CPU)
        for tally, saved in zip(self._tallies, tallies, strict=True):
            tally.restore(saved)
        return True

    def _attributes_suffice(self, seed: int) -> bool:
        """Whether putting them back makes it repeat some steps. They may be only a handle to a simulator."""
        with own_random_state(seed):
            self.reset(seed)
        start = deepcopy(self.state())
        first_time = self._trial_steps(seed)
        return self._put_back(start) and self._trial_steps(seed) == first_time

    def _trial_steps(self, seed: int) -> list[bytes]:
        """What the copies show and are given over a few steps at random."""
        random, coder, seen = np.random.default_rng(seed), self.coder, []
        with own_random_state(seed):
            for _ in range(_TRIAL_STEPS):
                liveness.beat()
                actions = allocate_actions((self._count,), coder.action_shape)
                if coder.discrete:
                    actions[:] = random.integers(coder.outputs, size=self._count)
                elif isinstance(coder.action_space, Box):
                    actions[:] = random.uniform(-1, 1, actions.shape)
                outcome = new_outcome(self.observations.copy(), actions)
                self.step(actions, outcome)
                seen += [column.tobytes() for column in outcome]
        return seen

    def play_episode(self, *args: Any, **kwargs: Any) -> Episode:
        raise NotImplementedError("evaluation plays the single environment")
