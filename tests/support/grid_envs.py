"""A tiny task for the model `cnn`, which only a policy that reads both a grid and a vector can solve."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Signpost(gymnasium.Env):
    """A mark is on the left or the right of a grid. The action should name that side, or if `flip` the other.

    `nest` is `dict` or `tuple`. With None the observation is the grid alone, and nothing is flipped.
    A `continuous` action should be -0.5 or 0.5. The reward is 1, less the action's distance from the answer.
    """

    def __init__(self, nest="dict", width=4, continuous=False):
        grid, flip = spaces.Box(0, 1, (3, width, 2), np.bool_), spaces.Box(-1, 1, (1,), np.float32)
        nested = {"dict": spaces.Dict(flip=flip, grid=grid), "tuple": spaces.Tuple([grid, flip])}
        self.observation_space = nested.get(nest, grid)
        self.action_space = spaces.Box(-1, 1, (1,), np.float32) if continuous else spaces.Discrete(2)
        self.nest, self.shape, self.continuous = nest, grid.shape, continuous

    def observe(self):
        row, is_right, flips = self.np_random.integers([3, 2, 2 if self.nest else 1])
        grid, flip = np.zeros(self.shape, np.bool_), np.float32([2 * flips - 1])
        grid[row, -is_right, 1] = True
        self.answer = int(is_right != flips)
        return {"dict": {"flip": flip, "grid": grid}, "tuple": (grid, flip)}.get(self.nest, grid)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        wanted = self.answer - 0.5 if self.continuous else self.answer
        reward = 1 - abs(float(np.sum(action)) - wanted)
        return self.observe(), reward, False, False, {}


gymnasium.register("Signpost-v0", Signpost, max_episode_steps=10)
