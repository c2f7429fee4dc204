"""Turn-based games for tests, and rules to play them."""

import numpy as np
import pettingzoo
from gymnasium import spaces


class Scripted(pettingzoo.AECEnv):
    """Three players move in a fixed order and get fixed rewards. Each sees the number of moves so far.

    `a` moves twice in a row, `b` is paid before its first turn, and `c` is out after its only move. Move n
    forbids action n % 3.
    """

    metadata = {"name": "scripted"}
    possible_agents = ["a", "b", "c"]
    ORDER = "aabcab"
    REWARDS = (
        {"a": 1, "b": 10},
        {"a": 2},
        {"a": 4, "b": 20, "c": 100},
        {"a": 8, "c": 200},
        {"b": 40},
        {"a": 16, "b": 80},
    )

    def __init__(self, truncates=False, fault=None, image=False, continuous=False):
        self.truncates, self.fault, self.continuous = truncates, fault, continuous
        self.shape, self.dtype = ((8, 8, 1), np.uint8) if image else ((1,), np.float32)

    def observation_space(self, agent):
        return spaces.Box(0, 255, self.shape, self.dtype)

    def action_space(self, agent):
        return spaces.Box(-1, 1, (2,)) if self.continuous else spaces.Discrete(3)

    def observe(self, agent):
        return np.full(2 if self.fault == "shape" else self.shape, self.moves, self.dtype)

    def reset(self, seed=None, options=None):
        self.agents, self.moves, self.agent_selection = list(self.possible_agents), 0, "a"
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.show_masks()

    def show_masks(self):
        info = {} if self.continuous else {"action_mask": np.arange(3) != self.moves % 3}
        self.infos = dict.fromkeys(self.agents, info)

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            if self.fault != "stuck":
                self._was_dead_step(action)
            return
        assert self.continuous or action != self.moves % 3
        if self.fault != "stale":
            self._cumulative_rewards[mover] = 0
        self.rewards = {agent: self.REWARDS[self.moves].get(agent, 0) for agent in self.agents}
        self.moves += 1
        self.terminations[mover] = mover == "c"
        if self.moves == len(self.ORDER):
            (self.truncations if self.truncates else self.terminations).update(a=True, b=True)
        else:
            self.agent_selection = self.ORDER[self.moves]
        self.show_masks()
        self._accumulate_rewards()
        self._deads_step_first()


pettingzoo.register("aec", "Scripted-v0", Scripted)


def first_free(observation):
    return int(np.argmax(observation["action_mask"]))


class Counting:
    """Takes the first free square, and checks that it is asked for one side of one game."""

    moves = 0

    def act(self, observation, mask, player):
        assert observation["observation"][..., 0].sum() == self.moves, player
        self.moves += 1
        return np.argmax(mask)


def always_centre(observation):
    return 4
