"""An environment that works only with its key, and is careless with it."""

import os

import gymnasium

from drawn_envs import Counter


class Keyed(Counter):
    def __init__(self, api_key, fails_at=None, render_mode=None):
        print(f"connecting with {api_key}")
        os.write(2, f"compiled code has {api_key}\n".encode())
        print("variables:", sorted(name for name in os.environ if name.startswith("RLBOARD_")))
        if not api_key.startswith("planted"):
            raise PermissionError(f"{api_key} is not accepted")
        super().__init__(render_mode=render_mode)
        self.api_key, self.fails_at = api_key, fails_at

    def step(self, action):
        if self.now == self.fails_at:
            raise ConnectionError(f"{self.api_key} has expired")
        return super().step(action)


gymnasium.register("Keyed-v0", Keyed)
