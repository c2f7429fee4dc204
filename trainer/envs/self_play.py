"""Copies of a PettingZoo parallel environment, in which one policy plays every side."""

import zlib
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from rlboard.env_factory.properties import as_reward, players_of, spaces_of
from rlboard.errors import RlboardError
from rlboard.trainer import liveness
from rlboard.trainer.buffers.transitions import Outcome, new_outcome
from rlboard.trainer.envs.batch import EnvBatch
from rlboard.trainer.envs.episodes import add_rewards, finished_players, scorer_of
from rlboard.trainer.envs.space_encoding import SpaceCoder


class SelfPlayEnvs(EnvBatch):
    """Each player of each environment is a row.

    A player who has left, or has yet to join, keeps its row. The row is then not `present`, counts as ended,
    and shows what it last saw. An environment is reset once all of its players have finished.
    """

    def __init__(self, envs: Sequence[Any], seed: int, frames: bool = False, rescaled: bool = False) -> None:
        players = players_of(envs[0])
        super().__init__(envs, SpaceCoder(*spaces_of(envs[0]), frames, rescaled), len(envs) * len(players))
        self._score, self._width = scorer_of(envs[0]), len(players)
        self._places = {player: place for place, player in enumerate(players)}
        self._returns: list[dict[Any, float]] = [{} for _ in envs]
        self._finished: list[set[Any]] = [set() for _ in envs]
        self.start_afresh(seed)

    def _row(self, number: int, player: Any) -> int:
        return number * self._width + self._places[player]

    def _begin(self, number: int, shown: Any) -> None:
        env = self._envs[number]
        if not env.agents:
            raise RlboardError("the environment has no agents after reset")
        self._returns[number], self._lengths[number], self._finished[number] = {}, 0, set()
        for player in env.agents:
            self.observations[self._row(number, player)] = self.coder.encode(shown[player])

    def step(self, choices: NDArray[Any], into: Outcome | None = None) -> Outcome:
        """Makes new arrays, or with `into`, fills in its results and overwrites `observations`."""
        result = into or new_outcome(self.observations, choices)
        if into is None:
            self.observations = self.observations.copy()
        result.next_observation[:] = self.observations
        result.reward[:], result.terminated[:], result.truncated[:], result.present[:] = 0, 1, 0, 0
        for number in range(len(self._envs)):
            if self.is_slow:
                liveness.beat()
            if not self._play(number, choices[number * self._width :][: self._width].copy(), result):
                returns = self._returns[number]
                self.episodes.add(self._score(returns.values()), self._lengths[number], returns)
                self._begin(number, self._journals[number].reset())
        return result

    def _play(self, number: int, choices: NDArray[Any], result: Outcome) -> bool:
        """Takes one step, and returns whether the episode goes on."""
        env, coder, returns = self._envs[number], self.coder, self._returns[number]
        self._journals[number].actions.append(choices)
        actions = {player: coder.decode(choices[self._places[player]]) for player in env.agents}
        observations, rewards, terminated, truncated, _ = env.step(actions)
        for player in observations.keys() & self._places.keys():
            row = self._row(number, player)
            result.next_observation[row] = self.observations[row] = coder.encode(observations[player])
        for player in actions:
            row, reward = self._row(number, player), as_reward(rewards.get(player, 0))
            result.present[row], result.reward[row] = True, reward
            result.truncated[row] = cut = bool(truncated.get(player))
            # A player who is dropped without a word has ended too.
            result.terminated[row] = bool(terminated.get(player)) or not (cut or player in env.agents)
        add_rewards(returns, rewards, actions)
        self._lengths[number] += 1
        self._finished[number] = finished_players(env, self._finished[number], terminated, truncated)
        return not self._finished[number].issuperset(env.agents)

    def _repeat(self, number: int, action: Any) -> bool:
        return self._play(number, action, new_outcome(self.observations, action))

    def _position(self, number: int) -> list[Any]:
        shown = self.observations[[self._row(number, player) for player in self._envs[number].agents]]
        return [zlib.crc32(shown.tobytes()), *self._returns[number].values()]
