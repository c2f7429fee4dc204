"""Playing one of PettingZoo's turn-based (AEC) games, move by move."""

from collections import defaultdict
from typing import Any, NamedTuple

import pettingzoo

from rlboard.env_factory.properties import as_reward
from rlboard.errors import InvalidInput


def is_turn_based(env: Any) -> bool:
    return isinstance(env, pettingzoo.AECEnv)


class Turn(NamedTuple):
    """What a player is shown when it is to move, or when its game has ended."""

    player: Any
    observation: Any
    """The environment's own value, which its next step may overwrite. It is None if `terminated`."""
    reward: float
    """All that the player was paid since its last turn, for its own move and for the others'."""
    info: Any
    terminated: bool = False
    truncated: bool = False

    @property
    def has_ended(self) -> bool:
        return self.terminated or self.truncated


class Game:
    """One game of an `AECEnv` that has just been reset. It takes the `step(None)` of players who are out."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._playing = list(env.agents)
        self._unclaimed: defaultdict[Any, float] = defaultdict(float)
        self.returns: dict[Any, float] = dict.fromkeys(env.agents, 0.0)
        self.turn: Turn | None = None
        """The turn of the player who is to move, or None once the game is over."""
        self._go_to_next_turn()
        if self.turn is None:
            raise InvalidInput("env", "no player is to move after reset")

    def move(self, action: Any) -> list[Turn]:
        """Make the present player's move. Returns the last turn of each whom it ended, then the next."""
        env = self._env
        env.step(action)
        for player in env.agents:
            if player not in self.returns or not self._is_out(player):
                self._admit(player)
        for player, reward in env.rewards.items():
            if player in self._playing and reward is not None and (paid := as_reward(reward)):
                self._unclaimed[player] += paid
                self.returns[player] += paid
        return self._go_to_next_turn()

    def _admit(self, player: Any) -> None:
        """Players may join, and come back, in the course of a game."""
        if player not in self._playing:
            self._playing.append(player)
            self.returns.setdefault(player, 0.0)

    def _is_out(self, player: Any) -> bool:
        return bool(self._env.terminations.get(player) or self._env.truncations.get(player))

    def _end(self, player: Any) -> Turn:
        """A player's last turn. One who was dropped without being told has terminated."""
        env = self._env
        self._playing.remove(player)
        is_cut_off = bool(env.truncations.get(player)) and not env.terminations.get(player)
        observation = env.observe(player) if is_cut_off else None
        reward, info = self._unclaimed.pop(player, 0.0), env.infos.get(player)
        return Turn(player, observation, reward, info, not is_cut_off, is_cut_off)

    def _go_to_next_turn(self) -> list[Turn]:
        env, self.turn = self._env, None
        turns = [self._end(player) for player in list(self._playing) if player not in env.agents]
        for _ in range(len(env.agents) + 1):
            if all(map(self._is_out, env.agents)):
                return turns + [self._end(player) for player in list(self._playing)]
            player = env.agent_selection
            if player not in env.agents:
                raise InvalidInput("env", f"its agent_selection is {player!r}, who is not among its agents")
            if not self._is_out(player):
                self._admit(player)
                reward = self._unclaimed.pop(player, 0.0)
                self.turn = Turn(player, env.observe(player), reward, env.infos.get(player))
                return [*turns, self.turn]
            if player in self._playing:
                turns.append(self._end(player))
            env.step(None)
        advice = "begin step with self._was_dead_step(action) for a player who has ended"
        raise InvalidInput("env", f"the turn never passes to a player who is still in the game; {advice}")
