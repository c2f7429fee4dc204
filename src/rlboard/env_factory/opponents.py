"""The fixed opponent against which a turn-based game is scored: random legal play, or the user's rule."""

from collections.abc import Callable
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
from pettingzoo.utils import BaseWrapper

from rlboard.env_factory.fixed_policies import Rule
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

    def __init__(self, env: Any, name: str, loaded: Callable[..., Any]) -> None:
        super().__init__(env)
        self.opponent_name, self._loaded = name, loaded
        self._rules: dict[Any, Rule] = {}

    def rule_for(self, side: Any, has_masks: bool) -> Rule:
        """Each side has its own, so that one which keeps state does not see another's cards."""
        if side not in self._rules:
            actions = spaces_of(self.env)[1]
            self._rules[side] = Rule(self.opponent_name, self._loaded, actions, has_masks, OPPONENT_FIELD)
        return self._rules[side]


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
        self._sides_begun: set[Any] = set()

    def act(self, turn: Turn) -> Any:
        """The rule's move if the game has one. Otherwise one of the legal moves, all equally likely."""
        shown = turn.observation, turn.info, turn.player
        mask = self._reader.read(*shown) if gives_mask(self._env, *shown) else None
        if isinstance(self._env, WithOpponent):
            return self._ask_rule(turn, mask)
        if mask is not None:
            return self._reader.layout.random_action(mask, self._random)
        actions = deepcopy(self._actions)
        actions.seed(int(self._random.integers(2**32)))
        return actions.sample()

    @cached_property
    def _reader(self) -> MaskReader:
        return MaskReader(self._env)

    def _ask_rule(self, turn: Turn, mask: Mask | None) -> Any:
        """The rule is always held to the mask, since a forfeit would count as a win for the policy."""
        try:
            rule = self._env.rule_for(turn.player, has_masks=mask is not None)
            if turn.player not in self._sides_begun:
                self._sides_begun.add(turn.player)
                rule.reset()
            return rule.act(turn.observation, turn.player, mask=mask)
        except Exception as error:
            error.add_note(f"in {OPPONENT_FIELD}")
            raise
