"""MinAtar's games (Young and Tian 2019), with episodes that depend on their seed alone."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from minatar import Environment

_CELL_PIXELS = 24
# The background, and then a colour for each channel. Seaquest has the most channels, ten.
_COLOURS = np.array(
    [
        (0, 0, 0),
        (86, 180, 233),
        (255, 255, 255),
        (120, 120, 120),
        (230, 159, 0),
        (0, 158, 115),
        (240, 228, 66),
        (213, 94, 0),
        (204, 121, 167),
        (0, 114, 178),
        (170, 255, 195),
    ],
    np.uint8,
)


class MinAtar(gymnasium.Env[Any, Any]):
    """One game, with the rules, observations and actions of MinAtar's own Gymnasium environment.

    That one lets an action stick from one episode into the next, and keeps its random generator where a
    resumed run cannot find it.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}

    def __init__(
        self,
        game: str,
        actions: str,
        /,
        sticky_action_prob: float = 0.1,
        difficulty_ramping: bool = True,
        render_mode: str | None = None,
    ) -> None:
        if not 0 <= sticky_action_prob <= 1:
            raise ValueError(f"sticky_action_prob should be from 0 to 1, got {sticky_action_prob}")
        self.render_mode = render_mode
        self._game = Environment(game, sticky_action_prob, difficulty_ramping)
        every_action = list(range(self._game.num_actions()))
        self._actions = self._game.minimal_action_set() if actions == "minimal" else every_action
        self.action_space = spaces.Discrete(len(self._actions))
        flags: Any = np.bool_
        self.observation_space = spaces.Box(0, 1, tuple(self._game.state_shape()), flags)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._game.seed(seed % 2**32)
            # A resumed run looks for generators among the attributes of an environment.
            self._game_random = self._game.random
        self._game.last_action = 0
        self._game.reset()
        return self._game.state(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, terminated = self._game.act(self._actions[action])
        return self._game.state(), float(reward), bool(terminated), False, {}

    def render(self) -> Any:
        state = self._game.state()
        top_channel = (state * np.arange(1, state.shape[-1] + 1)).max(axis=-1)
        return _COLOURS[top_channel].repeat(_CELL_PIXELS, axis=0).repeat(_CELL_PIXELS, axis=1)
