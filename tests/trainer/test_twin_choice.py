"""When a run gets a twin, and that it then trains as it would without one."""

from itertools import count

import gymnasium
import pytest
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv, pendulum

from harness import new_folder, rows_without_times, train_here, train_in, weights_of
from rlboard import make_env
from rlboard.envs import tennis
from rlboard.rundir.commands import read_events
from rlboard.rundir.status import read_status
from rlboard.spec.env_spec import EnvSpec
from rlboard.trainer.algorithms.ppo import Ppo
from rlboard.trainer.envs.twins import catalogue, matching
from rlboard.trainer.envs.twins.matching import match_twin
from rlboard.trainer.run.loop import Stopped

SPEC = {
    "env": "CartPole-v1",
    "algorithm": "ppo",
    "steps": 256,
    "log_every": 32,
    "params": {"n_envs": 2, "n_steps": 16, "n_epochs": 1},
    "evaluation": {"every": 128, "episodes": 2, "validation_episodes": 1, "test_episodes": 2},
}


class Heavier(CartPoleEnv):
    pass


def why_not(env):
    twin, reason = match_twin(env)
    assert twin is None
    return reason


def test_what_is_not_the_original_has_no_twin():
    assert match_twin(gymnasium.make("CartPole-v1")).twin
    assert why_not(make_env("FrozenLake-v1")) is None
    assert why_not(Heavier()) == "Heavier is a subclass of CartPoleEnv"
    assert why_not(gymnasium.Wrapper(make_env("CartPole-v1"))) == "the environment has wrappers"
    assert why_not(make_env("CartPole-v1", render_mode="rgb_array")) == "the environment has a render_mode"
    assert "cannot take its arguments" in why_not(make_env("Pendulum-v1", {"g": [10.0]}))


@pytest.mark.parametrize(
    ("env", "owner", "name", "value", "reason"),
    [
        ("CartPole-v1", None, "x_threshold", 3.0, "its x_threshold is not 2.4"),
        ("CartPole-v1", None, "step", print, "CartPoleEnv.step has been replaced"),
        ("CartPole-v1", None, "action_space", gymnasium.spaces.Discrete(3), "its spaces have been changed"),
        ("CartPole-v1", CartPoleEnv, "reset", lambda self: None, "CartPoleEnv.reset has been replaced"),
        ("CartPole-v1", gymnasium.wrappers.TimeLimit, "step", print, "TimeLimit.step has been replaced"),
        ("Acrobot-v1", AcrobotEnv, "LINK_MASS_2", 2.0, "its LINK_MASS_2 is not 1.0"),
        ("Pendulum-v1", pendulum, "angle_normalize", abs, "angle_normalize in gymnasium"),
        ("rlboard/Tennis-v0", tennis, "GRAVITY", 1.6, "its GRAVITY is not 9.8"),
    ],
)
def test_a_patch_rules_the_twin_out(monkeypatch, env, owner, name, value, reason):
    made = make_env(env)
    monkeypatch.setattr(owner or made.unwrapped, name, value)
    assert why_not(made).startswith(reason)


def test_copies_that_a_function_makes_may_differ_and_have_no_twin(tmp_path, monkeypatch):
    def register(maker):
        entry = gymnasium.envs.registration.EnvSpec("Planets-v0", maker, max_episode_steps=5)
        monkeypatch.setitem(gymnasium.registry, "Planets-v0", entry)

    gravities, reason = count(1), "it is made by a function, so its copies may differ"
    register(lambda: pendulum.PendulumEnv(g=next(gravities)))
    status = read_status(train_here(tmp_path, SPEC | {"env": "Planets-v0", "steps": 32}))
    assert (status.env_backend, status.why_no_twin) == ("python", reason)

    register(pendulum.PendulumEnv)
    env = make_env("Planets-v0")
    assert match_twin(env, EnvSpec("Planets-v0")).twin
    assert match_twin(env, EnvSpec("planets:PendulumEnv")).twin
    assert match_twin(env, EnvSpec("planets:make")).why_not == reason
    # A wrapper may be a function that changes the environment and gives it back.
    assert not match_twin(env, EnvSpec("Planets-v0", {}, [{"name": "planets:shake"}])).twin


def test_an_attribute_named_collector_is_left_to_an_algorithm_on_torch(tmp_path, monkeypatch):
    monkeypatch.setattr(Ppo, "collector", ["a plug-in's own"], raising=False)
    assert rows_without_times(train_here(tmp_path, SPEC | {"steps": 32, "backend": "torch"}))


def test_a_release_with_other_dynamics_fails_the_trial(monkeypatch):
    env = make_env("MountainCar-v0")
    # As if the release had the number in its code, where only a step from near the goal shows it.
    env.unwrapped.goal_position = 0.55
    monkeypatch.setattr(matching, "_changed_constant", lambda *_: None)
    monkeypatch.setattr(matching, "_agreeing", set())
    assert why_not(env) == "a trial's steps differed from those of MountainCarEnv as installed"


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"backend": "torch"}, "backend is torch"),
        ({"wrappers": [{"name": "ClipReward", "kwargs": {"max_reward": 1}}]}, "the environment has wrappers"),
        ({"env_processes": 2}, "env_processes is more than 1"),
        ({"env": "Toy-v0"}, None),
    ],
)
def test_a_run_says_why_it_has_no_twin(tmp_path, changes, reason):
    status = read_status(train_here(tmp_path, SPEC | {"steps": 32} | changes))
    assert (status.env_backend, status.why_no_twin) == ("python", reason)


@pytest.mark.parametrize("starts_with_twin", [True, False])
def test_a_run_is_the_same_with_and_without_a_twin_and_may_change_over(
    tmp_path, monkeypatch, starts_with_twin
):
    def use_twins(wanted):
        monkeypatch.setattr(matching, "TWINS", catalogue.TWINS if wanted else {})

    alone, resumed, rows = train_here(tmp_path, SPEC), new_folder(tmp_path, SPEC), []
    assert (read_status(alone).env_backend, read_status(alone).why_no_twin) == ("twin", None)
    use_twins(starts_with_twin)
    with pytest.raises(Stopped):
        train_in(resumed, report=lambda _, row: rows.append(row), should_stop=lambda: len(rows) == 3)
    use_twins(not starts_with_twin)
    assert read_status(train_in(resumed)).env_backend == ("python" if starts_with_twin else "twin")
    assert weights_of(resumed) == weights_of(alone)
    assert rows_without_times(resumed) == rows_without_times(alone)
    assert not any(event.warnings for event in read_events(resumed))
