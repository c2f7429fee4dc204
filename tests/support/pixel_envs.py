"""A tiny task on images, in any layout, with a known answer, and what the real ones need."""

import os
from ctypes.util import find_library

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces


def skip_without_libraries(env):
    """Those that pip cannot install. CI has to have them."""
    for family, library, package in (("procgen/", "Qt5Gui", "libqt5gui5"), ("dmc/", "EGL", "libegl1")):
        if env.startswith(family) and not os.environ.get("CI") and not find_library(library):
            pytest.skip(f"needs {package}")


class Lamp(gymnasium.Env):
    """A noisy picture is dark or bright, and the action should say which. The reward is `pay` if it does.

    With `ends`, every episode is one step long, shows the same picture, pays anyway, and ends that way.
    A `pay` of NaN begins only after ten steps, or the check at submission would refuse it.
    """

    def __init__(self, shape=(6, 6, 3), dtype="uint8", continuous=False, pay=1.0, clip=False, ends=None):
        self.observation_space = spaces.Box(0, 255, tuple(shape), np.dtype(dtype))
        self.action_space = spaces.Box(-1, 1, (1,), np.float32) if continuous else spaces.Discrete(2)
        self.metadata = {"clip_rewards": clip}
        self.pay, self.ends, self.steps = float(pay), ends, 0

    def observe(self):
        space = self.observation_space
        if self.ends:
            return np.full(space.shape, 200, space.dtype)
        self.bright = self.np_random.random() < 0.5
        return (self.np_random.integers(100, size=space.shape) + 155 * self.bright).astype(space.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        if self.ends:
            return self.observe(), self.pay, self.ends == "terminated", self.ends == "truncated", {}
        self.steps += 1
        pay = 0.0 if np.isnan(self.pay) and self.steps <= 10 else self.pay
        reward = pay * ((np.sum(action) > 0) == self.bright)
        return self.observe(), reward, False, False, {}


gymnasium.register("Lamp-v0", Lamp, max_episode_steps=10)
