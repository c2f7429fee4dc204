"""An environment for each kind of space, whose observations are random."""

import gymnasium
import numpy as np
from gymnasium import spaces

OBSERVATIONS = {
    "box": lambda: spaces.Box(np.float32([-1, 0, 50]), np.float32([1, 0.1, 90])),
    "matrix": lambda: spaces.Box(-5, 5, (2, 3), np.float64),
    "image": lambda: spaces.Box(0, 255, (4, 5, 3), np.uint8),
    "discrete": lambda: spaces.Discrete(5),
    "shifted": lambda: spaces.Discrete(5, start=-2),
    "multi_discrete": lambda: spaces.MultiDiscrete([2, 4]),
    "multi_binary": lambda: spaces.MultiBinary(4),
    "dict": lambda: spaces.Dict(
        [("z", spaces.Box(-30, 30, (2,))), ("a", spaces.Discrete(3)), ("m", spaces.Box(20, 40, (2,)))]
    ),
    "mixed": lambda: spaces.Dict(
        picture=spaces.Box(0, 255, (4, 5, 3), np.uint8), place=spaces.MultiDiscrete([2, 3], start=[1, -1])
    ),
    "tuple": lambda: spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]),
}
ACTIONS = {
    "box": lambda: spaces.Box(np.float32([-2, 0]), np.float32([1, 8])),
    "discrete": lambda: spaces.Discrete(3),
    "shifted": lambda: spaces.Discrete(3, start=-1),
    "multi_discrete": lambda: spaces.MultiDiscrete([2, 3]),
    "multi_shifted": lambda: spaces.MultiDiscrete([2, 3], start=[5, -1]),
    "multi_binary": lambda: spaces.MultiBinary(3),
}


class Spaced(gymnasium.Env):
    def __init__(self, observations="box", actions="discrete"):
        self.observation_space, self.action_space = OBSERVATIONS[observations](), ACTIONS[actions]()

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1 << 30)))
        self.clock = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(np.asarray(action, self.action_space.dtype)), action
        self.clock += 1
        return self.observation_space.sample(), float(np.sin(np.sum(action))), False, self.clock >= 10, {}


class MaskedSpaced(Spaced):
    """Forbids the second choice."""

    def action_masks(self):
        size = spaces.flatdim(self.action_space)
        return np.arange(2 * size if isinstance(self.action_space, spaces.MultiBinary) else size) != 1
