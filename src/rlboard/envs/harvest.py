"""A pixel task with levels, small enough to learn on one core."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlboard.envs.pixel_utils import Frame, Info, array_render_mode, level_range

SIDE, FRUITS, THORNS = 7, 5, 5
BARE, FRUIT, THORN = range(3)
MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))
"""Up, down, left and right, in rows and columns."""

_CELL, _ZOOM, _MIDDLE = 3, 12, SIDE // 2
_REWARDS = (0.0, 1.0, -1.0)
_PLUS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], np.bool_)
_CROSS = np.array([[1, 0, 1], [0, 1, 0], [1, 0, 1]], np.bool_)
_SPRITES = {FRUIT: (_PLUS, (255, 220, 40)), THORN: (_CROSS, (235, 30, 90))}


def _cell(row: int, column: int) -> tuple[slice, slice]:
    return slice(row * _CELL, (row + 1) * _CELL), slice(column * _CELL, (column + 1) * _CELL)


class Harvest(gymnasium.Env[Frame, Any]):
    """Pick the fruits and avoid the thorns, on a field that wraps around at its edges.

    The agent is always in the middle of the view. A level fixes where the fruits and thorns are, and the
    colour and pattern of the ground.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}

    def __init__(self, start_level: int = 0, num_levels: int = 50, render_mode: str | None = None) -> None:
        self._levels, self.render_mode = level_range(start_level, num_levels), array_render_mode(render_mode)
        self.observation_space = spaces.Box(0, 255, (SIDE * _CELL, SIDE * _CELL, 3), np.uint8)
        self.action_space = spaces.Discrete(len(MOVES))
        self._lay_out(self._levels[0])

    def _lay_out(self, level: int) -> None:
        random = np.random.default_rng(level)
        bare_cells = SIDE**2 - 1 - FRUITS - THORNS
        others = random.permutation(np.repeat([FRUIT, THORN, BARE], [FRUITS, THORNS, bare_cells]))
        self.field = np.insert(others, SIDE**2 // 2, BARE).reshape(SIDE, SIDE)
        """What is in each cell, as the agent sees it."""
        patches = random.integers(20, 110, 3) + random.integers(-20, 20, (SIDE, SIDE, 3))
        self._ground = patches.astype(np.uint8)

    def _observe(self) -> Frame:
        picture = self._ground.repeat(_CELL, axis=0).repeat(_CELL, axis=1)
        for row, column in np.argwhere(self.field).tolist():
            shape, colour = _SPRITES[self.field[row, column]]
            picture[_cell(row, column)][shape] = colour
        picture[_cell(_MIDDLE, _MIDDLE)] = 255
        return picture

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Frame, Info]:
        super().reset(seed=seed)
        level = self._levels[self.np_random.integers(len(self._levels))]
        self._lay_out(level)
        return self._observe(), {"level": level}

    def step(self, action: Any) -> tuple[Frame, float, bool, bool, Info]:
        rows, columns = ((np.arange(SIDE) + shift) % SIDE for shift in MOVES[action])
        self.field, self._ground = self.field[rows][:, columns], self._ground[rows][:, columns]
        reward = _REWARDS[self.field[_MIDDLE, _MIDDLE]]
        self.field[_MIDDLE, _MIDDLE] = BARE
        return self._observe(), reward, not (self.field == FRUIT).any(), False, {}

    def render(self) -> Any:
        return self._observe().repeat(_ZOOM, axis=0).repeat(_ZOOM, axis=1) if self.render_mode else None
