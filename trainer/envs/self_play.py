"""Copies of a PettingZoo parallel environment, in which one policy plays every side."""

import zlib
from collections.abc import Callable, Mapping, Set
from copy import deepcopy
from typing import Any

from numpy.typing import NDArray

from rlboard.env_factory.properties import as_reward, players_of
from rlboard.errors import RlboardError
from rlboard.trainer import liveness
from rlboard.trainer.buffers.transitions import Outcome, new_outcome
from rlboard.trainer.envs.batch import EnvSetup
from rlboard.trainer.envs.episodes import (
    Episode,
    OnStep,
    Player,
    Step,
    choose_action,
    reset_for_play,
    scorer_of,
)
from rlboard.trainer.envs.in_process import InProcessEnvs
from rlboard.trainer.envs.info_values import Values, mean_by_key


class SelfPlayEnvs(InProcessEnvs):
    """An `EnvBatch` with a row for each player of each copy.

    A player who has left, or has yet to join, keeps its row. The row is then not `present`, counts as ended,
    and shows what it last saw. A copy is reset once all of its players have finished.
    """

    @staticmethod
    def accepts(setup: EnvSetup) -> bool:
        return bool(players_of(setup.first_env))

    def __init__(self, setup: EnvSetup) -> None:
        self._slots = {player: slot for slot, player in enumerate(players_of(setup.first_env))}
        super().__init__(setup, rows_per_env=len(self._slots))
        self._score = scorer_of(setup.first_env)
        self._returns: list[dict[Any, float]] = [{} for _ in self._envs]
        self._finished: list[set[Any]] = [set() for _ in self._envs]

    def _row(self, index: int, player: Any) -> int:
        return index * len(self._slots) + self._slots[player]

    def _by_row(self, infos: list[Any]) -> list[Mapping[str, Any]]:
        return [by_player.get(player, {}) for by_player in infos for player in self._slots]

    def _take_info(self, index: int) -> Values:
        """The values of a copy's episode, each the mean over the players that had it. They start anew."""
        return mean_by_key(self._tallies[self._row(index, player)].take() for player in self._slots)

    def _begin_episode(self, index: int, observation: Any, info: Any) -> None:
        if not self._envs[index].agents:
            raise RlboardError("the environment has no agents after reset")
        self._returns[index], self._finished[index] = {}, set()
        self._lengths[index] = 0
        self._take_info(index)
        for player in self._envs[index].agents:
            self.observations[self._row(index, player)] = self.coder.encode(observation[player])
        self._read_masks(index, observation, info)

    def _read_masks(
        self,
        index: int,
        observations: Any,
        infos: Any,
        terminated: Set[Any] = frozenset(),
        truncated: Set[Any] = frozenset(),
    ) -> None:
        """Read the mask of each player who is to act, or has just ended. Any other keeps its last."""
        if not self._mask_readers:
            return
        playing = set(self._envs[index].agents) - self._finished[index]
        for player in self._slots:
            if player in observations and (player in playing or player in truncated):
                self._masks[self._row(index, player)] = self._mask_readers[index].read(
                    observations[player],
                    infos.get(player),
                    player,
                    terminated=player in terminated,
                    truncated=player in truncated,
                )

    def _mask_of(self, player: Any) -> Any:
        """A player's mask in the first copy, or None if masks are not read."""
        return self._masks[self._row(0, player)].copy() if self._mask_readers else None

    def _step_env(self, index: int, actions: dict[Any, Any]) -> tuple[Any, Any, set[Any], set[Any]]:
        """Step one copy, and add to its players' returns. Training, replay and evaluation all do.

        Returns the observations, the rewards, and who of those that acted was terminated, and truncated.
        """
        env, returns = self._envs[index], self._returns[index]
        observations, rewards, terminations, truncations, self._step_infos[index] = env.step(actions)
        self._lengths[index] += 1
        for player, info in (self._step_infos[index] or {}).items():
            if info and player in self._slots:
                self._tallies[self._row(index, player)].add(info)
        terminated, truncated = set(), set()
        for player in actions:
            returns.setdefault(player, 0.0)
            if truncations.get(player):
                truncated.add(player)
            # A player who is dropped without being told has ended too.
            if terminations.get(player) or not (player in truncated or player in env.agents):
                terminated.add(player)
        # A player who did not act may be paid as well.
        for player, reward in rewards.items():
            if reward is not None and (paid := as_reward(reward)):
                returns[player] = returns.get(player, 0.0) + paid
        # Some environments leave a player in `agents` after it has ended, and never mention it again.
        self._finished[index] = {
            player
            for player in env.agents
            if terminations.get(player)
            or truncations.get(player)
            or (player in self._finished[index] and player not in terminations and player not in truncations)
        }
        if self._mask_readers:
            self._read_masks(index, observations, self._step_infos[index], terminated, truncated)
            rows = slice(index * len(self._slots), (index + 1) * len(self._slots))
            self._next_masks[rows] = self._masks[rows]
        return observations, rewards, terminated, truncated

    def _is_over(self, index: int) -> bool:
        return self._finished[index].issuperset(self._envs[index].agents)

    def step(self, actions: NDArray[Any], outcome: Outcome) -> None:
        outcome.next_observation[:] = self.observations
        outcome.reward[:], outcome.terminated[:], outcome.truncated[:], outcome.present[:] = 0, 1, 0, 0
        n_players = len(self._slots)
        for index, replay in enumerate(self._replays):
            if self._is_slow:
                liveness.beat()
            self._step_rows(index, actions[index * n_players : (index + 1) * n_players].copy(), outcome)
            if self._is_over(index):
                returns, info = self._returns[index], self._take_info(index)
                self.episodes.add(self._score(returns.values()), self._lengths[index], returns, info)
                self._begin_episode(index, *replay.reset())

    def _step_rows(self, index: int, choices: NDArray[Any], outcome: Outcome) -> None:
        """Step one copy with the networks' action for each of its rows, and write those rows of `outcome`."""
        coder = self.coder
        self._replays[index].actions.append(choices)
        actions = {player: coder.decode(choices[self._slots[player]]) for player in self._envs[index].agents}
        observations, rewards, terminated, truncated = self._step_env(index, actions)
        for player in observations.keys() & self._slots.keys():
            row = self._row(index, player)
            outcome.next_observation[row] = self.observations[row] = coder.encode(observations[player])
        for player in actions:
            row = self._row(index, player)
            outcome.present[row], outcome.reward[row] = True, as_reward(rewards.get(player, 0))
            outcome.terminated[row], outcome.truncated[row] = player in terminated, player in truncated

    def play_episode(
        self,
        player: Player,
        seed: int,
        limit: int,
        before_step: Callable[[], None],
        options: dict[str, Any] | None = None,
        on_step: OnStep | None = None,
    ) -> Episode:
        env = self._envs[0]
        observations, infos = reset_for_play(env, seed, options)
        self._take_info(0)
        self._returns[0], self._finished[0] = {}, set()
        self._read_masks(0, observations, infos)
        # As in training, a side that leaves and comes back starts with a new memory.
        memory_keys: dict[Any, Any] = {}
        for length in range(1, limit + 1):
            before_step()
            actions = {
                side: choose_action(
                    player, observations[side], memory_keys.get(side, side), self._mask_of(side)
                )
                for side in env.agents
            }
            seen = (
                deepcopy([(side, observations[side], actions[side]) for side in actions]) if on_step else []
            )
            new_observations, rewards, terminated, truncated = self._step_env(0, actions)
            if on_step:
                for side, observation, action in seen:
                    reward, info = as_reward(rewards.get(side, 0)), self._step_infos[0].get(side, {})
                    on_step(Step(observation, action, reward, info, side))
            observations = {**observations, **new_observations}
            for side in terminated | truncated:
                memory_keys[side] = side, length
            if self._is_over(0):
                break
        return Episode(
            self._score(self._returns[0].values()), length, not self._is_over(0), self._take_info(0)
        )

    def _replay_action(self, index: int, action: Any) -> bool:
        self._step_rows(index, action, new_outcome(self.observations, action))
        return not self._is_over(index)

    def _position(self, index: int) -> list[Any]:
        shown = self.observations[[self._row(index, player) for player in self._envs[index].agents]]
        return [zlib.crc32(shown.tobytes()), *self._returns[index].values()]
