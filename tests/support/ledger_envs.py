"""An environment whose every step can be worked out by hand, for traces."""

import os

import gymnasium
import numpy as np
from gymnasium import spaces

FEE = 1


class Ledger(gymnasium.Env):
    """Three steps. Step t earns `price * day + t - FEE`, and `day - 2` more for action 1.

    It counts its episodes, so that a trace which skipped some would show it.
    """

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict({"clock": spaces.Box(0, 9, (2,)), "day": spaces.Discrete(9)})

    def __init__(self, price=1, unseeded=False):
        self.price, self.unseeded, self.episodes = price, unseeded, 0

    def observe(self):
        return {"clock": np.float32([self.time, 0.1]), "day": self.day}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.day = 0, options["day"] if options else 0
        self.episodes += 1
        return self.observe(), {}

    def step(self, action):
        reward = self.price * self.day + self.time - FEE + (os.getpid() if self.unseeded else 0)
        if action == 1:
            reward += self.day - 2
        self.time += 1
        info = {"played": self.episodes, "note": "=<b>", "camera": np.zeros((8, 8, 3), np.uint8)}
        return self.observe(), float(reward), self.time == 3, False, info


class Idle(gymnasium.ActionWrapper):
    """Makes every action 0, so that a trained run's return is known."""

    def action(self, action):
        return 0


def always(observation):
    return 1
