"""The wrappers that stand in for the Zoo's, on an environment that counts its steps."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from rlboard import make_env
from rlboard.envs import zoo_wrappers
from rlboard.errors import InvalidInput


class Counter(gymnasium.Env):
    """Shows the step's number, counted from 1, and pays the action."""

    observation_space = spaces.Box(0, 9, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 1
        return np.float32([1]), {}

    def step(self, action):
        self.count += 1
        return np.float32([self.count]), float(action[0]), self.count == 4, False, {}


def play(env):
    """The observations and rewards of an episode. It is the second, which must not remember the first."""
    for _ in range(2):
        first, _ = env.reset(seed=0)
        steps = [env.step(np.float32([action])) for action in (1, 0.5, -1)]
    observations = [first, *(step[0] for step in steps)]
    assert all(observation in env.observation_space for observation in observations)
    return [observation.tolist() for observation in observations], [step[1] for step in steps]


def test_time_feature():
    limited = zoo_wrappers.TimeFeatureWrapper(gymnasium.wrappers.TimeLimit(Counter(), 4))
    assert play(limited)[0] == [[1, 1], [2, 0.75], [3, 0.5], [4, 0.25]]
    assert play(zoo_wrappers.TimeFeatureWrapper(Counter(), max_steps=8))[0][-1] == [4, 0.625]
    assert play(zoo_wrappers.TimeFeatureWrapper(Counter(), test_mode=True))[0][-1] == [4, 1]


def test_history():
    observations, _ = play(zoo_wrappers.HistoryWrapper(Counter()))
    assert observations == [[0, 1, 0, 0], [1, 2, 0, 1], [2, 3, 1, 0.5], [3, 4, 0.5, -1]]


def test_only_the_observation_of_a_goal_task_grows():
    space = spaces.Dict(observation=Counter.observation_space, desired_goal=Counter.observation_space)
    goals = gymnasium.wrappers.TransformObservation(Counter(), lambda seen: dict.fromkeys(space, seen), space)
    env = zoo_wrappers.HistoryWrapper(goals)
    first, _ = env.reset()
    assert (first["observation"].tolist(), first["desired_goal"].tolist()) == ([0, 1, 0, 0], [1])
    assert first in env.observation_space


def test_wrappers_of_actions_and_rewards():
    assert play(zoo_wrappers.ActionSmoothingWrapper(Counter(), 0.5))[1] == [0.5, 0.5, -0.25]
    assert play(zoo_wrappers.DelayedRewardWrapper(Counter(), 2))[1] == [0, 1.5, -1]
    noisy = np.clip([1, 0.5, -1] + 0.1 * np.random.default_rng(0).standard_normal(3), -1, 1)
    assert play(zoo_wrappers.ActionNoiseWrapper(Counter()))[1] == pytest.approx(noisy)


def test_resizing_averages_areas():
    env = Counter()
    env.observation_space = spaces.Box(0, 255, (2, 3, 1), np.uint8)
    image = np.uint8([[0, 30, 60], [60, 90, 120]])[..., np.newaxis]
    # The columns' means are 30, 60 and 90, and each new pixel covers one and a half of them.
    assert zoo_wrappers.ResizeImage(env, (1, 2)).observation(image).tolist() == [[[40], [80]]]


def test_a_request_may_name_them_within_limits():
    env = make_env("CartPole-v1", wrappers=[{"name": "MaskObservation", "kwargs": {"indices": [1, 3]}}])
    assert (env.reset(seed=0)[0] != 0).tolist() == [True, False, True, False]
    with pytest.raises(InvalidInput, match="horizon: makes 2,048 frames"):
        make_env("Pendulum-v1", wrappers=["HistoryWrapper"] * 11)
    with pytest.raises(InvalidInput, match="it needs actions that are a Box"):
        make_env("CartPole-v1", wrappers=["HistoryWrapper"])
