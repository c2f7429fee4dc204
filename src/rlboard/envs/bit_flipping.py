"""Bit flipping (Andrychowicz et al. 2017), the task that shows what hindsight replay is for."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from rlboard.envs.pixel_utils import Info, array_render_mode
from rlboard.errors import InvalidInput

Observation = dict[str, NDArray[np.int8]]

_MOST_BITS = 1000
_CELL = 24
_COLOURS = np.array([[[60, 64, 72], [240, 240, 240]], [[60, 64, 72], [90, 200, 120]]], np.uint8)
"""Of a 0 and a 1, among the agent's bits and then among the goal's."""


class BitFlipping(gymnasium.Env[Any, Any]):
    """Turn a random string of bits into another, one flip at a time, in at most `n_bits` steps.

    The step that reaches the goal pays 0 and ends the episode. Every other pays -1.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 3}

    def __init__(self, n_bits: int = 15, render_mode: str | None = None) -> None:
        if type(n_bits) is not int or not 1 <= n_bits <= _MOST_BITS:
            cause = f"should be a whole number from 1 to {_MOST_BITS}, got {n_bits!r}"
            raise InvalidInput("env_kwargs.n_bits", cause)
        self.n_bits, self.render_mode = n_bits, array_render_mode(render_mode)
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({key: spaces.MultiBinary(n_bits) for key in keys})
        self.action_space = spaces.Discrete(n_bits)
        self.bits, self.goal = np.zeros(n_bits, np.int8), np.ones(n_bits, np.int8)
        self._steps = 0

    def compute_terminated(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        """Whether the goal is reached, for one pair of goals or for a batch."""
        return np.equal(achieved_goal, desired_goal).all(axis=-1)

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def _observe(self) -> Observation:
        bits = self.bits
        return {"observation": bits.copy(), "achieved_goal": bits.copy(), "desired_goal": self.goal.copy()}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        self._steps = 0
        while True:
            self.bits, self.goal = self.np_random.integers(2, size=(2, self.n_bits), dtype=np.int8)
            if (self.bits != self.goal).any():
                return self._observe(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        self.bits[action] ^= 1
        self._steps += 1
        is_success = bool(self.compute_terminated(self.bits, self.goal, {}))
        is_out_of_time = self._steps >= self.n_bits and not is_success
        return self._observe(), is_success - 1.0, is_success, is_out_of_time, {"is_success": is_success}

    def render(self) -> Any:
        """The agent's bits, above the goal's."""
        if not self.render_mode:
            return None
        cells = np.stack([_COLOURS[0, self.bits], _COLOURS[1, self.goal]])
        picture = cells.repeat(_CELL, axis=0).repeat(_CELL, axis=1)
        picture[::_CELL], picture[:, ::_CELL] = 0, 0
        return picture
