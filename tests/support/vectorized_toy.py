"""A new way of stepping environments, as a contributor would write one."""

import numpy as np
import torch

from rlboard.trainer.checkpoints.capture import capture, restore
from rlboard.trainer.envs.batch import EnvBatch
from rlboard.trainer.envs.episodes import Episode, EpisodeStats

LENGTH = 10


class VectorizedToy(EnvBatch):
    """The game of `Toy-v0`, in which a few array operations step all copies and Gymnasium steps none."""

    STATE_FIELDS = ("observations", "episodes", "random", "returns", "length")

    @staticmethod
    def accepts(setup):
        return getattr(setup.first_env, "spec", None) and setup.first_env.spec.id == "Toy-v0"

    def __init__(self, setup):
        self.observations = np.zeros((setup.n_envs, 1), np.float32)
        self.episodes = EpisodeStats(threshold=None)

    def reset(self, seed):
        self.random = np.random.default_rng(seed)
        self.returns, self.length = np.zeros(len(self.observations)), 0
        self.draw()

    def draw(self):
        self.observations[:] = self.random.uniform(-1, 1, self.observations.shape)

    def play(self, actions):
        rewards = actions == (self.observations[:, 0] > 0)
        self.returns += rewards
        self.length += 1
        self.draw()
        return rewards

    def step(self, actions, outcome):
        outcome.reward[:] = self.play(actions)
        outcome.next_observation[:] = self.observations
        outcome.terminated[:], outcome.truncated[:] = self.length == LENGTH, False
        if self.length == LENGTH:
            for score in self.returns:
                self.episodes.add(float(score), LENGTH)
            self.returns[:], self.length = 0, 0

    def play_episode(self, player, seed, limit, before_step, options=None, on_step=None):
        self.reset(seed)
        while self.length < min(LENGTH, limit):
            before_step()
            self.play(player.act(self.observations[0]))
        return Episode(float(self.returns[0]), self.length, is_cut=self.length < LENGTH)

    def infos(self):
        return [{} for _ in self.observations]

    def action_masks(self):
        return None

    def next_action_masks(self):
        return None

    def state(self):
        return capture(self)

    def restore(self, state, seed):
        restore(self, state, torch.device("cpu"))
        return True
