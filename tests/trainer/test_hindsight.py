"""Hindsight experience replay, and the environments that can and cannot have it."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from harness import train_here
from rlboard.env_factory.goal_trial import why_no_hindsight
from rlboard.env_factory.goals import GoalRules
from rlboard.env_factory.inspection import inspect_here
from rlboard.envs.bit_flipping import BitFlipping
from rlboard.errors import InvalidInput
from rlboard.rundir.status import read_status
from rlboard.spec.params import DqnParams
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from rlboard.trainer.buffers.hindsight import Hindsight
from rlboard.trainer.buffers.replay import ReplayBuffer


class Line(gymnasium.Env):
    """Walks to the right. The reward is minus the distance to the goal."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        {key: spaces.Box(0, 99, (1,)) for key in ("achieved_goal", "desired_goal")}
    )

    def observe(self):
        return {"achieved_goal": np.float32([self.place]), "desired_goal": np.float32([9])}

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return self.observe(), {}

    def step(self, action):
        self.place += 1
        return self.observe(), self.place - 9.0, False, False, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.abs(achieved_goal - desired_goal).sum(axis=-1)


class EndingLine(Line):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        """For one goal at a time, as in Gymnasium-Robotics' mazes."""
        return bool(np.linalg.norm(achieved_goal - desired_goal) == 0)


def hindsight_of(env, **params):
    """Two copies take six steps, in a ring of nine. Transition n reaches n, and every goal is 6."""
    replay = ReplayBuffer(9, (2,))
    hindsight = Hindsight(DqnParams.parse({"use_her": True} | params), replay, 2, GoalRules(env))
    for number in range(12):
        replay.add([number - 2, 6], 0, -abs(number - 6), [number, 6], number in (6, 9))
        if number == 3:
            hindsight.goal_sources(np.arange(4), np.random.default_rng(0))
    return replay, hindsight


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("final", {3: {9}, 4: {6}, 8: {10}, 11: {11}}),
        ("future", {3: {3, 5, 7, 9}, 7: {7, 9}, 6: {6}, 8: {8, 10}, 11: {11}}),
        ("episode", {7: {3, 5, 7, 9}, 6: {4, 6}, 10: {8, 10}, 11: {11}}),
    ],
)
def test_goals_come_from_what_is_left_of_the_same_episode(strategy, expected):
    _, hindsight = hindsight_of(Line(), goal_selection_strategy=strategy)
    random = np.random.default_rng(0)
    assert {n: set(hindsight.goal_sources(np.full(60, n), random).tolist()) for n in expected} == expected


@pytest.mark.parametrize(("env", "terminated"), [(Line(), [0, 0, 1, 1, 0]), (EndingLine(), [0, 1, 1, 1, 0])])
def test_four_in_five_get_a_new_goal_with_its_reward(env, terminated):
    replay, hindsight = hindsight_of(env, goal_selection_strategy="final", batch_size=5)
    numbers = np.array([5, 10, 6, 9, 7])
    batch = replay.gather(numbers % 9)
    hindsight.relabel(batch, numbers, np.random.default_rng(0))
    assert batch.observation.tolist() == [[3, 9], [8, 10], [4, 6], [7, 9], [5, 6]]
    assert batch.next_observation.tolist() == [[5, 9], [10, 10], [6, 6], [9, 9], [7, 6]]
    assert batch.reward.tolist() == [-4, 0, 0, 0, -1]
    assert batch.terminated.tolist() == terminated
    assert (replay.stored.observation[:, 1] == 6).all()


def test_reaching_the_old_goal_no_longer_ends_an_episode_but_a_crash_does():
    replay, hindsight = hindsight_of(EndingLine(), batch_size=3)
    hindsight.goal_sources = lambda numbers, random: numbers - 2
    batch = replay.gather(np.array([6, 9, 6]) % 9)
    hindsight.relabel(batch, np.array([6, 9, 6]), None)
    assert batch.terminated.tolist() == [False, True, True]


def test_discrete_goals_are_given_as_sb3_gives_them():
    env, goal = Line(), spaces.Discrete(3, start=5)
    env.observation_space = spaces.Dict({"achieved_goal": goal, "desired_goal": goal})
    assert GoalRules(env).rewards(np.eye(3), np.eye(3)[[2, 2, 0]]).tolist() == [-2, -1, -2]


def line_with(compute_reward):
    env = Line()
    env.compute_reward = compute_reward
    return env


def doubled(observation):
    return {key: 2 * value for key, value in observation.items()}


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (line_with(None), "has no method compute_reward"),
        (line_with(lambda a, b, info: -np.linalg.norm(a - b)), "gave shape () for a batch of 10"),
        (line_with(lambda a, b, info: [each["crashed"] for each in info]), "KeyError"),
        (line_with(lambda a, b, info: np.zeros(len(a))), "reward was -8, where compute_reward gives 0"),
        (wrappers.ClipReward(Line(), -1, 1), "ClipReward changes the rewards"),
        (wrappers.TransformObservation(Line(), doubled, None), "a wrapper changes the goals"),
    ],
)
def test_an_environment_whose_rewards_would_be_wrong_is_found_out(env, cause):
    assert cause in why_no_hindsight(env, gives_masks=False)


def test_goals_are_checked_at_submission_and_found_through_wrappers():
    spec = {"algorithm": "dqn", "params": {"use_her": True}}
    with pytest.raises(InvalidInput, match=r"params\.use_her: cannot be used with CartPole-v1: .*Dict"):
        resolve(RunSpec.parse(spec | {"env": "CartPole-v1"}), inspect_here)
    spec |= {"env": "rlboard/BitFlipping-v0", "wrappers": [{"name": "RecordEpisodeStatistics"}]}
    assert resolve(RunSpec.parse(spec), inspect_here)[0].params["use_her"]


def test_bit_flipping_ends_at_its_goal_or_after_as_many_steps_as_bits():
    env = BitFlipping(3, render_mode="rgb_array")
    env.reset(seed=0)
    env.bits[:], env.goal[:] = (0, 0, 1), (1, 0, 0)
    assert env.step(0)[1:] == (-1, False, False, {"is_success": False})
    assert env.step(2)[1:] == (0, True, False, {"is_success": True})
    env.reset()
    env.bits[:], env.goal[:] = (0, 0, 1), (1, 0, 0)
    assert [env.step(1)[3] for _ in range(3)] == [False, False, True]
    assert env.render().shape == (48, 72, 3)
    with pytest.raises(InvalidInput, match="n_bits"):
        BitFlipping(0)


class CrashingLine(Line):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward - 100 * (self.place == 7), *rest


gymnasium.register("CrashingLine-v0", CrashingLine, max_episode_steps=8)
gymnasium.register("SafeLine-v0", Line, max_episode_steps=8)


@pytest.mark.parametrize(("env", "warnings"), [("SafeLine-v0", 0), ("CrashingLine-v0", 1)])
def test_a_reward_that_submission_did_not_see_is_warned_of_in_training(tmp_path, env, warnings):
    spec = {"env": env, "algorithm": "dqn", "backend": "torch", "steps": 40, "log_every": 10}
    spec |= {"params": {"use_her": True}, "evaluation": {"every": 0, "test_episodes": 0}}
    told = [text.partition(";")[0] for text in read_status(train_here(tmp_path, spec)).warnings]
    wrong = "a step's reward was -102, where compute_reward gives -2"
    assert told == [f"use_her is learning from wrong rewards: {wrong}"] * warnings
