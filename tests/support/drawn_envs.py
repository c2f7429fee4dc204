"""An environment whose pictures say which step they are of, and which can fail to draw in several ways."""

import json
import os
import signal
import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """The picture is a chessboard, with the step in its first pixel's red. Each step pays `pay`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}
    observation_space = spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, length=10, fps=20, size=(6, 8), pay=1, actions=2, fault=None, render_mode=None):
        self.length, self.size, self.pay, self.fault, self.render_mode = length, size, pay, fault, render_mode
        self.metadata, self.action_space = self.metadata | {"render_fps": fps}, spaces.Discrete(actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.now = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.now += 1
        return np.zeros(1, np.float32), self.pay, self.now == self.length, False, {}

    def render(self):
        if self.fault == "killed":
            print("last words", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "hang":
            # Tells the test about its process, in the folder where the server was started.
            with open("facts.tmp", "w") as file:
                json.dump({"pid": os.getpid(), "nice": os.nice(0), "environment": dict(os.environ)}, file)
            os.rename("facts.tmp", "facts.json")
            time.sleep(600)
        if self.fault == "noise":
            return self.np_random.integers(256, size=(*self.size, 3), dtype=np.uint8)
        if self.fault:
            return {"nothing": None, "text": "a picture"}[self.fault]
        pixels = np.zeros((*self.size, 3), np.uint8)
        pixels[::2, 1::2] = pixels[1::2, ::2] = 255
        # A prime, since a GIF merges equal frames, and frames are skipped by powers of two.
        pixels[0, 0] = 20 * self.now % 251, 128, 0
        return pixels


gymnasium.register("Counter-v0", Counter)
