"""The fixed opponent against which a turn-based game is scored: random legal play, or the user's rule."""

from collections.abc import Callable
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
from pettingzoo.utils import BaseWrapper

from rlboard.env_factory.masks import Mask, MaskReader, gives_mask
from rlboard.env_factory.properties import spaces_of
from rlboard.env_factory.turns import Turn, is_turn_based
from rlboard.errors import InvalidInput
from rlboard.spec.env_spec import OPPONENT_FIELD, EnvSpec
from rlboard.spec.env_trust import TrustPolicy
from rlboard.usercode.named import load_named

_OWN_STREAM = 0x0990
"""Joined to the episode's seed, so that the opponent's draws differ from the game's and a random player's."""


class WithOpponent(BaseWrapper):  # type: ignore[misc]
    """A game that carries the rule against which it is scored. It plays as it would without."""

    def __init__(self, env: Any, name: str, rule: Callable[..., Any]) -> None:
        super().__init__(env)
        self.opponent_name, self.opponent_rule = name, rule


def with_opponent(env: Any, spec: EnvSpec, trust: TrustPolicy) -> Any:
    """Load the rule that `spec` names, if it names one. `trust` must have allowed it."""
    if spec.opponent is None:
        return env
    if not is_turn_based(env):
        raise InvalidInput(OPPONENT_FIELD, f"is for PettingZoo's turn-based games, which {spec.id} is not")
    rule = load_named(OPPONENT_FIELD, spec.opponent, None if trust.is_owner else trust.modules)
    return WithOpponent(env, spec.opponent, rule)


class Opponent:
    """Makes the moves of the sides that are not being scored, in one game."""

    def __init__(self, env: Any, seed: int) -> None:
        self._env, self._actions = env, spaces_of(env)[1]
        self._random = np.random.default_rng([seed, _OWN_STREAM])

    def act(self, turn: Turn) -> Any:
        """The rule's move if the game has one, and otherwise a random one."""
        if not isinstance(self._env, WithOpponent):
            return self._random_move(turn)
        name = self._env.opponent_name
        try:
            action = self._env.opponent_rule(turn.observation)
        except Exception as error:
            error.add_note(f"in {OPPONENT_FIELD}, {name}")
            raise
        if not self._is_legal(action, turn):
            cause = f"{name} chose {action!r:.60} for {turn.player}, which is not a legal move there"
            raise InvalidInput(OPPONENT_FIELD, cause)
        return action

    def _random_move(self, turn: Turn) -> Any:
        """One of the legal moves, all equally likely. In a game without masks, every action is legal."""
        if (mask := self._mask(turn)) is not None:
            return self._reader.layout.random_action(mask, self._random)
        actions = deepcopy(self._actions)
        actions.seed(int(self._random.integers(2**32)))
        return actions.sample()

    @cached_property
    def _reader(self) -> MaskReader:
        return MaskReader(self._env)

    def _mask(self, turn: Turn) -> Mask | None:
        shown = turn.observation, turn.info, turn.player
        return self._reader.read(*shown) if gives_mask(self._env, *shown) else None

    def _is_legal(self, action: Any, turn: Turn) -> bool:
        """An illegal move would forfeit most games, and so count as a win for the policy."""
        space: Any = self._actions
        try:
            values = np.asarray(action)
            is_whole = space.dtype.kind == "f" or values.dtype.kind in "biu"
            if not is_whole or not space.contains(values.astype(space.dtype)):
                return False
        except (TypeError, ValueError):
            return False
        if (mask := self._mask(turn)) is None:
            return True
        return bool(mask[self._reader.layout.starts + np.ravel(values - getattr(space, "start", 0))].all())
