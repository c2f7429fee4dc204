"""What the built-in batches pass on besides transitions, and whose arrays an algorithm gets."""

import gymnasium
import numpy as np

import toy_envs
from harness import train_here
from rlboard import make_env
from rlboard.trainer.algorithms.on_policy import OnPolicy
from stepping import new_batch, step_envs


class Counting(gymnasium.Wrapper):
    """Its `info` has the step, and a mask that allows action 0 only at the start of an episode."""

    def reset(self, **options):
        self.now = 0
        return self.env.reset(**options)[0], {"action_mask": np.array([1, 1], np.int8)}

    def step(self, action):
        self.now += 1
        return *self.env.step(action)[:4], {"now": self.now, "action_mask": np.array([0, 1], np.int8)}


def test_infos_are_of_the_last_step_and_masks_are_for_the_next():
    envs = new_batch(
        lambda: Counting(make_env("CartPole-v1", {"max_episode_steps": 2})), n_envs=2, masked=True
    )
    assert envs.action_masks().tolist() == [[True, True]] * 2
    for now, mask in [(1, [False, True]), (2, [True, True])]:
        step_envs(envs, np.array([1, 1]))
        assert [info["now"] for info in envs.infos()] == [now, now]
        assert envs.action_masks().tolist() == [mask] * 2
        assert envs.next_action_masks().tolist() == [[False, True]] * 2


def test_each_player_has_its_own_info():
    class Masked(toy_envs.Relay):
        def step(self, actions):
            return *super().step(actions)[:4], {"late": {"action_mask": [0, 1]}}

    envs = new_batch(Masked)
    assert envs.action_masks() is None
    step_envs(envs, np.array([0, 0]))
    assert envs.infos() == [{}, {"action_mask": [0, 1]}]


def test_an_algorithm_with_no_arrays_of_its_own_may_keep_those_of_each_step(tmp_path, monkeypatch):
    kept = []

    def learn(self, outcome, step):
        kept.append((outcome, [array.copy() for array in outcome]))
        return {}

    monkeypatch.setattr(OnPolicy, "learn", learn)
    spec = {"env": "Toy-v0", "algorithm": "a2c", "backend": "torch", "steps": 12, "params": {"n_envs": 1}}
    train_here(tmp_path, spec | {"evaluation": {"every": 0, "test_episodes": 0}})
    assert len(kept) == 12
    for outcome, copies in kept:
        assert all(map(np.array_equal, outcome, copies))
