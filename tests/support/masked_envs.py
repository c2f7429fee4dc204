"""Environments with invalid actions. Those that are `strict` raise when they are given one."""

import gymnasium
import numpy as np
from gymnasium import spaces

from toy_envs import Relay


class Echo(gymnasium.Env):
    """SB3-Contrib's check: repeat the observation for a reward of 1. Some wrong actions are invalid."""

    def __init__(self, n_actions=70, n_invalid=55):
        self.observation_space = self.action_space = spaces.Discrete(n_actions)
        self.n_invalid = n_invalid

    def draw(self):
        shuffled = self.np_random.permutation(self.action_space.n)
        self.shown, self.invalid = int(shuffled[0]), shuffled[1 : 1 + self.n_invalid]
        return self.shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), {}

    def step(self, action):
        reward, self.steps = float(action == self.shown), self.steps + 1
        return self.draw(), reward, False, self.steps == 100, {}

    def action_masks(self):
        return [action not in self.invalid for action in range(self.action_space.n)]


ACTIONS = {
    "discrete": (spaces.Discrete(5, start=-2), [5]),
    "multi_discrete": (
        spaces.MultiDiscrete([[3, 2], [4, 3]], np.int32, start=[[1, 0], [-1, 5]]),
        [3, 2, 4, 3],
    ),
    "multi_binary": (spaces.MultiBinary(3), [2, 2, 2]),
}


class Doors(gymnasium.Env):
    """Random choices are locked at each step, and taking one raises. Higher choices pay more.

    The mask is given at `place`: `method`, `observation`, `info`, or `nowhere`, and then nothing is locked.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, actions="discrete", place="info", image=False, fault=None, render_mode=None):
        self.action_space, self.sizes = ACTIONS[actions]
        self.place, self.fault, self.render_mode = place, fault, render_mode
        self.view = spaces.Box(0, 255, (8, 8, 1), np.uint8) if image else spaces.Box(0, 1, (3,))
        self.observation_space = self.view
        if place == "observation":
            self.observation_space = spaces.Dict(
                view=self.view, action_mask=spaces.MultiBinary(sum(self.sizes))
            )
        if place == "method":
            self.action_masks = lambda: self.mask

    def show(self, is_over=False):
        random = self.np_random
        self.parts = [random.permutation(size) <= random.integers(size) for size in self.sizes]
        self.mask = np.concatenate(self.parts).astype(np.int8)
        if is_over or self.fault == "closed" or (self.fault == "closed later" and self.steps == 5):
            self.mask[:] = 0
        if self.fault == "short":
            self.mask = self.mask[1:]
        view = (random.random(self.view.shape) * self.view.high).astype(self.view.dtype)
        if self.place == "observation":
            return {"view": view, "action_mask": self.mask}, {}
        has_info = self.place == "info" and (self.steps or self.fault != "not at reset")
        return view, {"action_mask": self.mask} if has_info else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.show()

    def step(self, action):
        assert self.action_space.contains(action), action
        choices = np.ravel(action - getattr(self.action_space, "start", 0))
        is_open = all(part[choice] for part, choice in zip(self.parts, choices, strict=True))
        assert is_open or self.place == "nowhere" or self.fault, "an invalid action was taken"
        self.steps += 1
        terminated = bool(self.steps == 6 and self.np_random.random() < 0.5)
        observation, info = self.show(is_over=terminated)
        return observation, float(choices.mean()), terminated, self.steps == 7, info

    def render(self):
        return np.full((16, 16, 3), 30 * self.steps, np.uint8)


class MaskedRelay(Relay):
    """Each player may take one action only, which changes at every step."""

    def masks(self, observations):
        self.allowed = {player: (self.turn + len(player)) % 2 for player in observations}
        return {player: {"action_mask": np.arange(2) == only} for player, only in self.allowed.items()}

    def reset(self, seed=None, options=None):
        observations, self.turn = super().reset(seed=seed, options=options)[0], 0
        return observations, self.masks(observations)

    def step(self, actions):
        assert all(action == self.allowed[player] for player, action in actions.items())
        result, self.turn = super().step(actions), self.turn + 1
        return *result[:4], self.masks(result[0])


gymnasium.register("Echo70-v0", Echo)
gymnasium.register("Doors-v0", Doors, disable_env_checker=True)
