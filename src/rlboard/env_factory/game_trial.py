"""Playing a turn-based game at submission, and saying in plain words what is wrong."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

from rlboard.env_factory.mask_check import MaskCheck
from rlboard.env_factory.opponents import Opponent, WithOpponent
from rlboard.env_factory.properties import as_reward, players_of, spaces_of
from rlboard.env_factory.trial import describe_failure, why_not_in
from rlboard.env_factory.turns import Game, Turn
from rlboard.errors import InvalidInput
from rlboard.spec.env_spec import OPPONENT_FIELD

_MOVES = 100
"""Enough for the whole of a small game, whose rewards come only at its end."""
_SECONDS = 1.0
_SEED = 0
_KEPT_BY_RESET = ("agents", "agent_selection", "rewards", "terminations", "truncations", "infos")


class _GameTrial:
    def __init__(self, env: Any, name: str) -> None:
        self._env, self._name, self._moment = env, name, "reset"
        self._observations, actions = spaces_of(env)
        self._actions, self.masks = deepcopy(actions), MaskCheck(env)
        self._actions.seed(_SEED)
        self._opponent = Opponent(env, _SEED)

    def play(self) -> None:
        """Play one game at random, but for the sides after the first, which the user's opponent plays."""
        try:
            self._play()
        except InvalidInput as error:
            if error.problems[0][0] != "env":
                raise
            raise InvalidInput("env", f"{self._name}, in {self._moment}: {error.problems[0][1]}") from error
        except Exception as error:
            raise InvalidInput(
                "env", f"{self._name}, in {self._moment}: {describe_failure(error)}"
            ) from error

    def _play(self) -> None:
        env, deadline = self._env, time.monotonic() + _SECONDS
        env.reset(seed=_SEED)
        if missing := [name for name in _KEPT_BY_RESET if not hasattr(env, name)]:
            raise InvalidInput("env", f"an AECEnv's reset should set self.{', self.'.join(missing)}")
        first, game = env.agent_selection, Game(env)
        for number in range(1, _MOVES + 1):
            if game.turn is None or (number > 1 and time.monotonic() > deadline):
                break
            self._check_turn(game.turn)
            self._moment = f"move {number}"
            is_opponents = isinstance(env, WithOpponent) and game.turn.player != first
            action = self._ask_opponent(game.turn) if is_opponents else self._action(game.turn)
            for turn in game.move(action):
                self._check_reward(turn)

    def _check_turn(self, turn: Turn) -> None:
        if turn.player not in players_of(self._env):
            raise InvalidInput("env", f"{turn.player!r} is to move, but is not among its possible_agents")
        if cause := why_not_in(turn.observation, self._observations):
            raise InvalidInput("env", cause)
        if turn.info is not None and not isinstance(turn.info, Mapping):
            raise InvalidInput("env", f"its info should be a dict, but is a {type(turn.info).__name__}")
        self.masks.see_turn(turn.player, turn.observation, turn.info)

    def _action(self, turn: Turn) -> Any:
        allowed = self.masks.allowed_actions
        return allowed[turn.player] if turn.player in allowed else self._actions.sample()

    def _ask_opponent(self, turn: Turn) -> Any:
        try:
            return self._opponent.act(turn)
        except InvalidInput:
            raise
        except Exception as error:
            cause = f"{self._env.opponent_name} failed on an observation: {describe_failure(error)}"
            raise InvalidInput(OPPONENT_FIELD, cause) from error

    def _check_reward(self, turn: Turn) -> None:
        """Training adds up `rewards`, while a user's own loop reads `last()`. The two must agree."""
        if not math.isfinite(turn.reward):
            raise InvalidInput("env", f"its reward is {turn.reward}, and should be a finite number")
        with suppress(AttributeError, KeyError):
            told = as_reward(self._env._cumulative_rewards[turn.player])
            if not math.isclose(told, turn.reward, rel_tol=1e-4, abs_tol=1e-6):
                cause = (
                    f"its rewards for {turn.player} add up to {turn.reward:g} since that player's last turn"
                )
                advice = (
                    "in each step, call self._clear_rewards() and zero the mover's self._cumulative_rewards "
                    "first, and call self._accumulate_rewards() last"
                )
                raise InvalidInput("env", f"{cause}, but last() gives {told:g}; {advice}")


def try_game(env: Any, name: str) -> MaskCheck:
    """As `try_steps`, for a turn-based game."""
    trial = _GameTrial(env, name)
    trial.play()
    return trial.masks
