"""A user's own module: an environment with a data file, some wrappers, and no registration."""

from collections import Counter
from os import system  # noqa: F401  A request must not be able to name it.
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Stall(gymnasium.Env):
    """Each step pays the next price in a file, whatever the action. An episode goes through them once."""

    observation_space = spaces.Box(0, 1, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, prices, fault=None):
        self.prices, self.fault = [float(line) for line in Path(prices).read_text().split()], fault

    def observe(self):
        wrong = {"shape": np.zeros(3), "text": "cheap", "blind": np.array([0, np.nan])}
        return wrong.get(self.fault, self.np_random.random(2))

    def reset(self, *, seed=None, options=None):
        if self.fault != "unseeded":
            super().reset(seed=seed)
        self.day = 0
        return self.observe(), {}

    def step(self, action):
        self.day += 1
        reward = self.prices[self.day - 1]
        if self.day == 3 and self.fault == "raise":
            raise RuntimeError("sold out")
        if self.day == 2 and self.fault == "nan":
            reward = float("nan")
        result = self.observe(), reward, self.day == len(self.prices), False, {}
        return result[:4] if self.fault == "short" else result

    def render(self):
        return np.full((16, 16, 3), 20 * self.day, np.uint8)


def short_pole():
    return gymnasium.make("CartPole-v1", max_episode_steps=7)


class Curious(gymnasium.Wrapper):
    """A bonus that fades with the number of times that an action was taken on a day, in all episodes."""

    def __init__(self, env, bonus=100):
        super().__init__(env)
        self.bonus, self.visits = bonus, Counter()

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.visits[self.env.day, int(action)] += 1
        return observation, reward + self.bonus / self.visits[self.env.day, int(action)], *rest


class Impatient(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, _, _, info = self.env.step(action)
        return observation, reward, True, False, info
