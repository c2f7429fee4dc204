"""Learning from a few steps whether an environment gives action masks, and whether they are sound."""

from typing import Any

import numpy as np

from rlboard.env_factory.masks import MaskReader, gives_mask
from rlboard.env_factory.properties import players_of
from rlboard.errors import InvalidInput, summarise


def _by_player(env: Any, observation: Any, info: Any) -> dict[Any, tuple[Any, Any]]:
    if not players_of(env):
        return {None: (observation, info)}
    return {player: (observation.get(player), info.get(player)) for player in env.agents}


class MaskCheck:
    """Watches the steps with which an environment is inspected, and chooses actions that its masks allow."""

    def __init__(self, env: Any) -> None:
        self._env, self._random = env, np.random.default_rng(0)
        self.gives_masks, self._has_lacked_one = False, False
        self._problem: str | None = None
        self.allowed_actions: dict[Any, Any] = {}
        """An action for each player who has a sound mask now. A Gymnasium environment's player is None."""

    def see(self, observation: Any, info: Any) -> None:
        """Take in what `reset` returned, or a `step` after which the episode goes on."""
        self._see(_by_player(self._env, observation, info))

    def see_turn(self, player: Any, observation: Any, info: Any) -> None:
        """Take in what a turn-based game shows the player who is to move."""
        self._see({player: (observation, info)})

    def _see(self, shown_by_player: dict[Any, tuple[Any, Any]]) -> None:
        self.allowed_actions = {}
        for player, shown in shown_by_player.items():
            try:
                self._read(player, *shown)
            except InvalidInput as error:
                self.gives_masks, self._problem = True, self._problem or error.problems[0][1]
            except Exception as error:
                self.gives_masks = True
                self._problem = self._problem or f"reading its action mask failed ({summarise(error)})"

    def _read(self, player: Any, observation: Any, info: Any) -> None:
        if not gives_mask(self._env, observation, info, player):
            self._has_lacked_one = True
            return
        self.gives_masks = True
        reader = MaskReader(self._env)
        mask = reader.read(observation, info, player)
        self.allowed_actions[player] = reader.layout.random_action(mask, self._random)

    @property
    def problem(self) -> str | None:
        """What is wrong with the masks. It refuses only the runs that would use them."""
        if self.gives_masks and self._has_lacked_one:
            return self._problem or "only some observations have an action mask; reset should give one too"
        return self._problem
