"""Small environments with known answers, registered as a user's module would register them."""

import os
import random
import subprocess
import sys
import time

import gymnasium
import numpy as np
import torch  # noqa: F401  Users' modules do import it, and the server must still not.
from gymnasium import spaces

print("toy_envs was imported")

UNIT = spaces.Box(-1, 1, (1,), np.float32)


class Toy(gymnasium.Env):
    """Ten steps an episode; a reward of 1 for each action that matches the sign of the observation."""

    observation_space = UNIT
    action_space = spaces.Discrete(2)

    def __init__(self, fault=None, delay=0.0):
        self.fault, self.delay, self.steps = fault, delay, 0
        if fault == "crash_at_start":
            os._exit(3)
        if fault == "hang_at_start":
            print("hanging", flush=True)
            time.sleep(600)

    def draw(self):
        return self.np_random.uniform(-1, 1)

    def observe(self):
        self.x = self.draw()
        return np.array([self.x], np.float32)

    def reward(self, action):
        return float(action == (self.x > 0))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        if self.delay:
            time.sleep(self.delay)
        reward = self.reward(action)
        if self.steps == 100:
            if self.fault == "raise":
                raise RuntimeError("the <b>wheel</b> fell off")
            if self.fault == "exit":
                os._exit(7)
            if self.fault == "nan":
                reward = float("nan")
            if self.fault == "hang":
                subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
                print("hanging")
                time.sleep(600)
        return self.observe(), reward, False, False, {}


class GlobalRandom(Toy):
    def draw(self):
        return (np.random.uniform(-1, 1) + random.uniform(-1, 1)) / 2


class Aim(Toy):
    """Continuous, and its observations are far from zero: act the observation's offset from 1000."""

    observation_space = spaces.Box(999, 1001, (1,), np.float32)
    action_space = UNIT

    def observe(self):
        return super().observe() + 1000

    def reward(self, action):
        return -100 * abs(float(action[0]) - self.x)


class Structured(Toy):
    observation_space = spaces.Dict(
        {"sign": spaces.Discrete(2, start=5), "rest": spaces.Tuple([spaces.MultiBinary(2), UNIT])}
    )
    action_space = spaces.Discrete(2, start=-1)

    def observe(self):
        value = super().observe()
        return {"sign": 5 + int(self.x > 0), "rest": (np.ones(2, np.int8), value * 0)}

    def reward(self, action):
        return super().reward(action + 1)


class Constant(Toy):
    """One state and a reward of 1 at each step. Each episode is one step long, and ends as it is told."""

    def __init__(self, terminates):
        self.terminates = terminates

    def observe(self):
        return np.ones(1, np.float32)

    def step(self, action):
        return self.observe(), 1.0, self.terminates, not self.terminates, {}


class Keyboard(Toy):
    action_space = spaces.MultiBinary(3)


for kind in (Toy, GlobalRandom, Aim, Structured, Constant, Keyboard):
    gymnasium.register(f"{kind.__name__}-v0", kind, max_episode_steps=10)
gymnasium.register("Endless-v0", Toy, reward_threshold=np.float32(3))
