"""The real MiniGrid, MinAtar and highway-env."""

import itertools
import sys
from contextlib import closing

import gymnasium
import numpy as np
import pytest

from harness import new_folder, read_rows, rows_without_times, train_here, train_in, weights_of
from rlboard import InvalidInput, load_policy, make_env
from rlboard.env_factory.make import registered_envs
from rlboard.envs.family_names import family_of
from rlboard.rundir.commands import read_events
from rlboard.trainer.run.loop import Stopped

DOOR_KEY, BREAKOUT, HIGHWAY = "MiniGrid-DoorKey-5x5-v0", "MinAtar/Breakout-v1", "highway-fast-v0"
FEW_CARS = {"config": {"vehicles_count": 2}}
LEFT, RIGHT, FORWARD = range(3)


def test_minigrid_shows_one_hot_cells_and_reports_success():
    env = make_env("MiniGrid-Empty-5x5-v0")
    observation, _ = env.reset(seed=0)
    assert observation.keys() == {"image", "direction"}
    # Two cells ahead and two to the right is the goal: object 8, colour 1 (green) and state 0.
    assert np.flatnonzero(observation["image"][5, 4]).tolist() == [8, 11 + 1, 17 + 0]
    steps = [env.step(action) for action in (FORWARD, FORWARD, RIGHT, FORWARD, FORWARD)]
    assert [step[4]["is_success"] for step in steps] == [False] * 4 + [True]
    assert steps[-1][1] == pytest.approx(1 - 0.9 * 5 / 100)


def test_lava_and_the_time_limit_are_no_success():
    env = make_env("MiniGrid-DistShift1-v0")
    env.reset(seed=0)
    env.step(FORWARD)
    assert env.step(FORWARD)[2:] == (True, False, {"is_success": False})
    env = make_env(DOOR_KEY, {"max_steps": 1})
    env.reset(seed=0)
    assert env.step(LEFT)[2:] == (False, True, {"is_success": False})


def test_the_full_view_shows_the_agent():
    image = make_env("MiniGrid-Empty-5x5-v0", {"full_view": True}).reset(seed=0)[0]["image"]
    assert image.shape == (5, 5, 20)
    assert np.argwhere(image[..., 10]).tolist() == [[1, 1]]


@pytest.mark.parametrize("name", ["MiniGrid-LockedRoom-v0", "BabyAI-PickupLoc-v0"])
def test_missions_that_differ_get_different_numbers(name):
    env, pairs = make_env(name), set()
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        assert env.observation_space.contains(observation)
        pairs.add((env.unwrapped.mission.replace(" a ", " the "), tuple(observation["mission"])))
    missions, numbers = map(set, zip(*pairs, strict=True))
    assert len(missions) == len(numbers) == len(pairs) > 10


def test_babyais_words_keep_their_numbers():
    from rlboard.envs.minigrid import WordMissions

    numbers = WordMissions().encode("go to the red ball, then open a door on your left")
    assert numbers == [1, 9, 17, 7, 3, 15, 20] + [0] * 28
    with pytest.raises(ValueError, match="not in BabyAI's language"):
        WordMissions().encode("eat the ball")


@pytest.mark.slow
def test_minatar_plays_as_its_package_does_whatever_came_before():
    from minatar.gym import BaseEnv

    def frames(env, seed):
        first = env.reset(seed=seed)[0]
        return np.array([first] + [env.step(action)[0] for action in (0, 1, 1, 0, 2, 2)])

    ours = make_env(BREAKOUT, {"sticky_action_prob": 0.5})
    for seed in range(10):
        theirs = BaseEnv("breakout", use_minimal_action_set=True, sticky_action_prob=0.5)
        assert np.array_equal(frames(ours, seed), frames(theirs, seed))
    assert (ours.action_space.n, make_env("MinAtar/SpaceInvaders-v0").action_space.n) == (3, 6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kwargs", "model"), [(DOOR_KEY, {}, "cnn"), (BREAKOUT, {}, "cnn"), (HIGHWAY, FEW_CARS, "mlp")]
)
def test_each_family_trains_resumes_exactly_and_draws(tmp_path, monkeypatch, name, kwargs, model):
    monkeypatch.delenv("DISPLAY", raising=False)
    spec = {"env": name, "algorithm": "ppo", "steps": 40, "env_kwargs": kwargs | {"max_episode_steps": 6}}
    spec |= {"params": {"n_envs": 1, "n_steps": 10, "n_epochs": 1}}
    spec |= {"evaluation": {"every": 40, "episodes": 1, "validation_episodes": 1, "test_episodes": 1}}
    alone, folder, calls = train_here(tmp_path, spec), new_folder(tmp_path, spec), itertools.count()
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: next(calls) == 21)
    train_in(folder)
    assert (weights_of(folder), rows_without_times(folder)) == (weights_of(alone), rows_without_times(alone))
    assert not any(event.warnings for event in read_events(folder))
    assert ("test_success_rate" in read_rows(folder)[-1]) == (name == DOOR_KEY)

    policy = load_policy(folder / "checkpoints/best.safetensors")
    assert policy.model == model
    with closing(make_env(policy.env, policy.env_kwargs, render_mode="rgb_array")) as env:
        env.step(policy.act(env.reset(seed=0)[0]))
        picture = env.render()
    assert (picture.dtype, picture.shape[2]) == (np.uint8, 3)
    assert picture.std() > 5


@pytest.mark.slow
def test_every_id_is_listed_and_would_be_found_in_a_new_process(monkeypatch):
    assert {DOOR_KEY, BREAKOUT, HIGHWAY, "BabyAI-GoToObj-v0"} <= {env["id"] for env in registered_envs()}
    roads = [name for name, entry in gymnasium.registry.items() if "highway_env" in str(entry.entry_point)]
    for name in roads:
        monkeypatch.delitem(gymnasium.registry, name)
    assert set(map(family_of, roads)) == {"highway"}


@pytest.mark.parametrize(
    ("name", "module", "package"),
    [
        ("MiniGrid-Any-v0", "rlboard.envs.minigrid", "minigrid"),
        (BREAKOUT, "rlboard.envs.minatar", "minatar"),
        ("highway-v9", "highway_env", "highway-env"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, name, module, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InvalidInput, match=f"{name} needs .* install .*{package}>="):
        make_env(name)


def test_a_users_own_id_needs_no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "highway_env", None)
    own = gymnasium.envs.registration.EnvSpec("parking-v9", "gymnasium.envs.classic_control:CartPoleEnv")
    monkeypatch.setitem(gymnasium.registry, own.id, own)
    assert make_env(own.id).action_space.n == 2


def test_highways_config_cannot_name_a_module_to_import():
    with pytest.raises(InvalidInput, match=r"env_kwargs\.config\.other_vehicles_type"):
        make_env(HIGHWAY, {"config": {"other_vehicles_type": "json._absent"}})
