"""Environments whose `info` can be added up by hand."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Shop(gymnasium.Env):
    """Four steps. Action 1 earns 1 and costs 2, and action 0 neither. `options` may give a `day`."""

    observation_space, action_space = spaces.Box(0, 4, (1,)), spaces.Discrete(2)

    def __init__(self, extra_keys=0):
        self.extra = {f"extra{number}": number for number in range(extra_keys)}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.day = 0, options.pop("day") if options else 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        info = {"cost": np.float32(2 * action), "time": np.int64(self.time), "day": self.day, "note": "text"}
        if self.time == 4 and self.day % 2:
            info["is_success"] = np.True_
        return np.full(1, self.time, np.float32), float(action), self.time == 4, False, info | self.extra


gymnasium.register("Shop-v0", entry_point="info_envs:Shop")
