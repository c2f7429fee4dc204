"""CartPole with its velocities hidden, so that only a policy with memory can balance it."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv
from numpy.typing import NDArray

Observation = NDArray[np.float32]


class CartPoleNoVel(CartPoleEnv):
    """CartPole whose observation is only the cart's position and the pole's angle."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode=render_mode)
        high = np.array([2 * self.x_threshold, 2 * self.theta_threshold_radians], np.float32)
        self.observation_space = spaces.Box(-high, high, dtype=np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        state, info = super().reset(seed=seed, options=options)
        return state[::2].copy(), info

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        state, reward, terminated, truncated, info = super().step(action)  # type: ignore[no-untyped-call]
        return state[::2].copy(), reward, terminated, truncated, info
