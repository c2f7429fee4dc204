"""Copies of a PettingZoo parallel environment, in which one policy plays every side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.errors import RlboardError
from rlboard.spec.environments import players_of, reward_threshold, spaces_of
from rlboard.trainer.buffers.transitions import Outcome, new_outcome
from rlboard.trainer.envs.coding import SpaceCoder
from rlboard.trainer.envs.episodes import Episodes, scorer_of


class SelfPlayEnvs:
    """Each player of each environment is a row.

    A player who has left, or has yet to join, keeps its row. The row is then not `present`, counts as ended,
    and shows what it last saw. An environment is reset once it has no players.
    """

    def __init__(self, envs: Sequence[Any], seed: int) -> None:
        self._envs, self._score = envs, scorer_of(envs[0])
        self.coder = SpaceCoder(*spaces_of(envs[0]))
        self.episodes = Episodes(reward_threshold(envs[0]))
        players = players_of(envs[0])
        self._rows = [
            {player: number * len(players) + place for place, player in enumerate(players)}
            for number in range(len(envs))
        ]
        self.observations = np.zeros((len(envs) * len(players), self.coder.inputs), np.float32)
        self._returns: list[dict[Any, float]] = [{} for _ in envs]
        self._lengths = [0] * len(envs)
        for number in range(len(envs)):
            self._reset(number, seed + number)

    def _reset(self, number: int, seed: int | None = None) -> None:
        env = self._envs[number]
        observations, _ = env.reset(seed=seed)
        if not env.agents:
            raise RlboardError("the environment has no agents after reset")
        self._returns[number], self._lengths[number] = {}, 0
        for player in env.agents:
            self.observations[self._rows[number][player]] = self.coder.encode(observations[player])

    def step(self, choices: NDArray[Any], into: Outcome | None = None) -> Outcome:
        """Makes new arrays, or with `into`, fills in its results and overwrites `observations`."""
        coder, result = self.coder, into or new_outcome(self.observations, choices)
        if into is None:
            self.observations = self.observations.copy()
        result.next_observation[:] = self.observations
        result.reward[:], result.terminated[:], result.truncated[:], result.present[:] = 0, 1, 0, 0
        for number, env in enumerate(self._envs):
            rows, returns = self._rows[number], self._returns[number]
            actions = {player: coder.decode(choices[rows[player]]) for player in env.agents}
            observations, rewards, terminated, truncated, _ = env.step(actions)
            for player in observations.keys() & rows.keys():
                row = rows[player]
                result.next_observation[row] = self.observations[row] = coder.encode(observations[player])
            for player in actions:
                row, reward = rows[player], float(rewards.get(player, 0))
                result.present[row], result.reward[row] = True, reward
                result.truncated[row] = cut = bool(truncated.get(player))
                # A player who is dropped without a word has ended too.
                result.terminated[row] = bool(terminated.get(player)) or not (cut or player in env.agents)
                returns[player] = returns.get(player, 0.0) + reward
            self._lengths[number] += 1
            if not env.agents:
                self.episodes.add(self._score(returns.values()), self._lengths[number], returns)
                self._reset(number)
        return result
