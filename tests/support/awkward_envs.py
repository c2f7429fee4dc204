"""Environments as people really write them: odd bounds, odd rewards, an old API, or slow."""

import enum
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

from toy_envs import UNIT, Toy

FAR = spaces.Box(np.float32([10, -0.01]), np.float32([50, 0.03]))
TARGET = np.float32([40, 0])
Sensor = enum.Enum("Sensor", "LEFT")


class Thermostat(Toy):
    """0 for the target. The corner that a standard normal is clipped to costs 0.56."""

    action_space = FAR

    def reward(self, action):
        return -float(np.square((action - TARGET) / (FAR.high - FAR.low)).sum())


class ScalesInPlace(Toy):
    action_space = UNIT

    def step(self, action):
        action *= 0.5
        return super().step(action)

    def reward(self, action):
        return -abs(float(action[0]) - self.x)


class Huge(Toy):
    def __init__(self, dtype):
        super().__init__()
        most = np.finfo(dtype).max
        self.action_space = self.observation_space = spaces.Box(-most, most, (1,), np.dtype(dtype).type)

    def reward(self, action):
        return -abs(float(action[0]))


class Paying(Toy):
    def __init__(self, size=1, pay=1.0, after=0):
        super().__init__()
        self.size, self.pay, self.after = size, pay, after

    def reward(self, action):
        if self.steps <= self.after:
            return 0.0
        if self.pay == "raise":
            raise RuntimeError("no such season")
        return np.full(self.size, float(self.pay))


class Old(Toy):
    def __init__(self, part):
        super().__init__()
        if part == "seed":
            self.reset = lambda: self.observe()
        if part == "reset":
            self.reset = lambda seed=None, options=None: self.observe()
        if part == "step":
            self.step = lambda action: (self.observe(), 0.0, False, {})


class Keyed(Toy):
    def __init__(self, kind):
        super().__init__()
        key = {"tuple": ("arm", 0), "enum": Sensor.LEFT}[kind]
        self.observation_space = spaces.Tuple([spaces.Dict({key: UNIT})])


class Stalling(Toy):
    """Its 30th step does not return."""

    def step(self, action):
        if self.steps == 29:
            print("stalling", flush=True)
            time.sleep(600)
        return super().step(action)


class Gated(Toy):
    """Notes in the current folder that it is being made, and then waits while that has a file `closed`."""

    def __init__(self, seconds=0, variant=0):
        super().__init__()
        with Path("made").open("a") as file:
            file.write(f"{variant}\n")
        time.sleep(seconds)
        while Path("closed").exists():
            time.sleep(0.02)


for kind in (Thermostat, ScalesInPlace, Huge, Paying, Old, Keyed, Stalling, Gated):
    gymnasium.register(f"{kind.__name__}-v0", kind, max_episode_steps=10)
