"""Harvest, and the real Procgen, DeepMind Control and Atari."""

from contextlib import closing

import numpy as np
import pytest

from harness import new_folder, read_rows, rows_without_times, train_here, train_in, weights_of
from pixel_envs import skip_without_libraries
from rlboard import load_policy, make_env
from rlboard.envs.families import family_specs
from rlboard.envs.harvest import BARE, FRUIT, THORN
from rlboard.rundir.commands import read_events
from rlboard.trainer.run.loop import Stopped

HARVEST, STARPILOT, BREAKOUT = "rlboard/Harvest-v0", "procgen/StarpilotEasy-v0", "ALE/Breakout-v5"
STATES, PIXELS = "dmc/cartpole-swingup-v0", "dmc/cartpole-swingup-pixels-v0"
PLAIN = {"effects": False}
ONCE = {"every": 16, "episodes": 1, "validation_episodes": 1, "test_episodes": 1}


def played(env, seed, steps):
    env.action_space.seed(0)
    first = env.reset(seed=seed)[0]
    return np.array([first] + [env.step(env.action_space.sample())[0] for _ in range(steps)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kwargs", "shape", "steps"),
    [
        (HARVEST, {}, (21, 21, 3), 5),
        (STARPILOT, {}, (64, 64, 3), 20),
        (BREAKOUT, {}, (4, 84, 84), 30),
        (STATES, PLAIN, (5,), 5),
        (PIXELS, PLAIN, (9, 84, 84), 3),
    ],
)
def test_the_seed_decides_the_episode_and_it_draws_without_a_screen(monkeypatch, name, kwargs, shape, steps):
    skip_without_libraries(name)
    monkeypatch.delenv("DISPLAY", raising=False)
    with closing(make_env(name, kwargs, render_mode="rgb_array")) as env:
        first, other, again = (played(env, seed, steps) for seed in (1, 2, 1))
        assert (first.shape[1:], first.dtype) == (shape, np.float32 if name == STATES else np.uint8)
        assert env.observation_space.contains(first[-1])
        assert np.array_equal(first, again)
        assert not np.array_equal(first, other)
        picture = env.render()
        assert (picture.dtype, picture.shape[2]) == (np.uint8, 3)
        assert picture.std() > 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "algorithm", "kwargs", "params"),
    [
        (STARPILOT, "ppo", {}, {"n_steps": 5, "n_epochs": 1, "augmentation": "color-jitter"}),
        (BREAKOUT, "dqn", {}, {"learning_starts": 4, "batch_size": 4, "buffer_size": 20}),
        (PIXELS, "ppo", PLAIN | {"size": 24}, {"n_steps": 5, "n_epochs": 1}),
    ],
)
def test_each_family_trains_and_resumes_exactly(tmp_path, name, algorithm, kwargs, params):
    skip_without_libraries(name)
    spec = {"env": name, "algorithm": algorithm, "steps": 16, "log_every": 8}
    spec |= {"env_kwargs": kwargs | {"max_episode_steps": 6}, "evaluation": ONCE}
    spec |= {"params": params | {"n_envs": 1, "channels": [2, 2], "net_arch": []}}
    alone, folder, rows = train_here(tmp_path, spec), new_folder(tmp_path, spec), []
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: bool(rows), report=lambda step, row: rows.append(row))
    train_in(folder)
    assert (weights_of(folder), rows_without_times(folder)) == (weights_of(alone), rows_without_times(alone))
    assert not any(event.warnings for event in read_events(folder))
    last = read_rows(folder)[-1]
    assert {"loss", "test_return"} <= last.keys()
    assert ("generalisation_gap" in last) == (name == STARPILOT)
    assert load_policy(folder / "checkpoints/best.safetensors").model == "impala"


@pytest.mark.parametrize(("name", "count"), [(HARVEST, 50), (STARPILOT, 200)])
@pytest.mark.slow
def test_levels(name, count):
    skip_without_libraries(name)

    def starts(resets, **kwargs):
        with closing(make_env(name, kwargs)) as env:
            shown = [env.reset(seed=seed) for seed in range(resets)]
        return {(info["level"], frame.tobytes()) for frame, info in shown}

    assert 0.9 * count <= max(starts(60))[0] < count
    assert min(starts(5, num_levels=0))[0] > count
    few = sorted(starts(12, start_level=7, num_levels=2))
    assert [level for level, _ in few] == [7, 8]
    assert few[0][1] != few[1][1]


def test_a_procgen_level_is_envpools_own():
    skip_without_libraries(STARPILOT)
    import envpool

    pool = envpool.make_gymnasium("StarpilotEasy-v0", num_envs=1, seed=5, start_level=3, num_levels=1)
    with closing(pool), closing(make_env(STARPILOT, {"start_level": 3, "num_levels": 1})) as env:
        ours, theirs, total, ended = env.reset()[0], pool.reset()[0], 0, False
        while not ended:
            assert np.array_equal(ours, theirs[0].transpose(1, 2, 0))
            ours, reward, ended, _, _ = env.step(9)
            theirs, *outcome = pool.step(np.array([9]))
            assert (reward, ended) == (outcome[0][0], outcome[1][0])
            total += reward
    assert total > 0


def test_the_listed_games_and_tasks_are_those_of_their_packages():
    skip_without_libraries(STARPILOT)
    import envpool

    from rlboard.envs.control import suite

    assert {env.removeprefix("procgen/") for env in family_specs() if "procgen/" in env} <= {
        *envpool.list_all_envs()
    }
    # The LQR tasks have no time limit and no bounds on their actions.
    tasks = {f"dmc/{domain}-{task}-v0" for domain, task in suite.ALL_TASKS if domain != "lqr"}
    assert {env for env in family_specs() if "dmc/" in env and "-pixels" not in env} == tasks


@pytest.mark.slow
def test_control_repeats_actions_adds_their_rewards_and_truncates():
    def rewards(repeat):
        with closing(make_env(STATES, {"action_repeat": repeat})) as env:
            env.reset(seed=0)
            steps = [env.step(np.float32([0.5])) for _ in range(1000 // repeat)]
        assert [each[2:4] for each in steps[-2:]] == [(False, False), (False, True)]
        return [each[1] for each in steps]

    assert rewards(8) == pytest.approx(np.reshape(rewards(1), (-1, 8)).sum(axis=1))


def test_atari_skips_four_frames_and_stacks_four_with_the_newest_last():
    with closing(make_env(BREAKOUT, {"noop_max": 0, "repeat_action_probability": 0})) as env:
        before = env.reset(seed=0)[0]
        assert (before == before[0]).all()
        for action in (1, 2, 2):
            after, _, _, _, _ = env.step(action)
            assert np.array_equal(after[:3], before[1:])
            before = after
        assert not np.array_equal(after[3], after[2])
        assert env.unwrapped._ale.getEpisodeFrameNumber() == 12
        assert env.metadata["clip_rewards"]


def test_harvest_pays_for_fruit_and_ends_with_the_last():
    env = make_env(HARVEST)
    env.reset(seed=0)
    field = env.unwrapped.field
    assert np.bincount(field.ravel()).tolist() == [39, 5, 5]
    field[:] = BARE
    field[2, 3], field[2, 4], field[2, 5] = FRUIT, THORN, FRUIT
    up, right = 0, 3
    assert [env.step(each)[1:3] for each in (up, right, right)] == [(1, False), (-1, False), (1, True)]
