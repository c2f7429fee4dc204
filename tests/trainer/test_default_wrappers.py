"""Stepping beneath Gymnasium's default wrappers, and decoding a batch's actions at once, change nothing."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit, TransformReward

from rlboard.trainer.envs.default_wrappers import Beneath
from rlboard.trainer.envs.space_encoding import SpaceCoder
from stepping import new_batch, step_envs


class Counter(gymnasium.Env):
    """All its copies write their observations into one array."""

    observation_space, action_space = spaces.Box(0, 99, (1,)), spaces.Discrete(2, start=1)
    shared = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shared[0] = self.total = 0
        return self.shared, {}

    def step(self, action):
        self.total += action
        self.shared[0] = self.total
        return self.shared, 1, self.total >= 4, False, {}


def test_time_limits_and_last_observations_are_kept():
    envs = new_batch(lambda: TimeLimit(TimeLimit(Counter(), 3), 5), n_envs=2)
    outcomes = [step_envs(envs, np.array([0, 1])) for _ in range(3)]
    assert [outcome.next_observation.ravel().tolist() for outcome in outcomes] == [[1, 2], [2, 4], [3, 2]]
    assert [outcome.terminated.tolist() for outcome in outcomes] == [[0, 0], [0, 1], [0, 0]]
    assert [outcome.truncated.tolist() for outcome in outcomes] == [[0, 0], [0, 0], [1, 0]]
    assert envs.observations.ravel().tolist() == [0, 2]


def test_a_checker_is_passed_only_after_its_checks():
    env = gymnasium.make("MountainCar-v0")
    env.reset(seed=0)
    beneath = Beneath(env)
    beneath.descend()
    assert (beneath.env, beneath.time_limit) == (env.env.env, env)
    env.step(0), env.step(0)
    beneath.descend()
    assert (beneath.env, beneath.time_limit) == (env.unwrapped, env)


def test_other_wrappers_are_stepped():
    class OwnLimit(TimeLimit):
        pass

    patched = TimeLimit(Counter(), 3)
    patched.step = patched.step
    for env in OwnLimit(Counter(), 3), patched, TransformReward(TimeLimit(Counter(), 3), abs):
        beneath = Beneath(env)
        beneath.descend()
        assert beneath.env is env


@pytest.mark.parametrize(
    ("space", "rescaled"),
    [
        (spaces.Box(-1, 2, (2, 2)), False),
        (spaces.Box(-1, 2, (3,), np.float64), True),
        (spaces.Box(0, 9, (2,), np.int64), True),
        (spaces.Box(-1, 1, ()), False),
        (spaces.MultiDiscrete([[3, 3]], start=[[1, -1]]), False),
        (spaces.MultiBinary(3), False),
    ],
)
def test_rows_are_decoded_as_each_would_be(space, rescaled):
    coder = SpaceCoder(spaces.Discrete(2), space, rescaled=rescaled)
    choices = np.random.default_rng(0).uniform(-3, 3, (4, *coder.action_shape)).astype(np.float32)
    if not isinstance(space, spaces.Box):
        choices = (choices > 0).astype(np.float32)
    for choice, action, recorded in zip(choices, *coder.decode_twice(choices), strict=True):
        assert type(action) is np.ndarray
        assert not np.shares_memory(action, recorded)
        np.testing.assert_array_equal(action, coder.decode(choice), strict=True)
        np.testing.assert_array_equal(recorded, action, strict=True)
