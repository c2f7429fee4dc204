"""An environment whose return does not depend on the policy, so that it can be worked out by hand."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Stall(gymnasium.Env):
    """Three steps, each of which earns `price` plus the `day` of the options, and costs 2."""

    action_space = spaces.Discrete(2)

    def __init__(self, price=1, size=1, breaks_on_day=None):
        self.price, self.breaks_on_day = price, breaks_on_day
        self.observation_space = spaces.Box(0, 3, (size,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.day = 0, options["day"] if options else 0
        if self.day == self.breaks_on_day:
            raise RuntimeError("the stall is shut")
        return np.zeros(self.observation_space.shape, np.float32), {}

    def step(self, action):
        self.time += 1
        observation = np.full(self.observation_space.shape, self.time, np.float32)
        info = {"cost": 2, "is_success": self.day % 2 == 1}
        return observation, float(self.price + self.day), self.time == 3, False, info


gymnasium.register("Stall-v0", entry_point="priced_envs:Stall")
