"""Monitor files, evaluations and saved models, as Stable-Baselines3 leaves them."""

import gymnasium
import numpy as np
import pytest
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecNormalize

from foreign import table


def monitor(env, *lengths):
    return f'#{{"t_start": 0, "env_id": "{env}"}}\n' + table(
        "r,l,t", *([1, each, n] for n, each in enumerate(lengths))
    )


ZOO = {
    "Pong/args.yml": "env: PongNoFrameskip-v4",
    "Pong/config.yml": "env_wrapper: [stable_baselines3.common.atari_wrappers.AtariWrapper]",
}


@pytest.mark.parametrize(
    ("beside", "step", "unit"),
    [
        ({}, 8000, "frames"),
        (ZOO, 2000, "steps"),
        ({"progress.csv": table("time/total_timesteps,train/loss", [2048, 0])}, 2000, "steps"),
        ({"progress.csv": table("time/total_timesteps,train/loss", [8192, 0])}, 8000, "steps"),
    ],
    ids=["nothing", "the zoo's settings", "the logger", "no frames skipped"],
)
def test_ataris_frames_become_steps_where_the_files_show_how_many_make_one(found, curve, beside, step, unit):
    files = beside | {"0.monitor.csv": monitor("PongNoFrameskip-v4", 4000, 4000)}
    [run] = found({f"Pong_1/{name}": text for name, text in files.items()})
    assert (curve(run)[-1][0], run.step_unit) == (step, unit)


def test_a_monitor_that_is_found_before_its_header_is_written_still_names_the_environment(found):
    found({"a/monitor.csv": ""})
    [run] = found({"a/monitor.csv": monitor("Maze-v0", 10)})
    assert run.env == "Maze-v0"


def test_monitors_of_different_runs_in_one_folder_are_not_parallel_environments(found):
    files = {f"{name}.monitor.csv": monitor(name[0], 10) for name in ("a2c_0", "a2c_1", "ppo_0")}
    assert [(run.algorithm, run.env, run.step) for run in found(files)] == [
        ("a2c", "a", 20),
        ("ppo", "p", 10),
    ]


def test_evaluations_in_subfolders_are_parts_of_the_run(found, curve, skipped, tmp_path):
    found(
        {"a/train/monitor.csv": monitor("E", 5), "a/eval/monitor.csv": monitor("E", 99), "a/eval_hard/x": ""}
    )
    for name, value in (("eval", 2), ("eval_hard", 3)):
        np.savez(tmp_path / "runs/a" / name / "evaluations.npz", timesteps=[5], results=[[value]])
    [run] = found({})
    assert [curve(run, key) for key in ("train_return", "eval_return", "eval_hard/results")] == [
        [(5, value)] for value in (1, 2, 3)
    ]
    assert list(skipped()) == ["a/eval/monitor.csv"]


@pytest.mark.slow
@pytest.mark.parametrize("log_path", ["results", "best_model", "hard_eval"])
def test_the_subfolders_that_sb3s_guide_suggests_are_parts_of_the_run(found, tmp_path, log_path):
    folder = tmp_path / "runs" / "a"
    folder.mkdir(parents=True)
    env, other = Monitor(gymnasium.make("CartPole-v1"), str(folder)), Monitor(gymnasium.make("CartPole-v1"))
    callback = EvalCallback(
        other, eval_freq=50, n_eval_episodes=1, log_path=str(folder / log_path), verbose=0
    )
    A2C("MlpPolicy", env, seed=0, tensorboard_log=str(folder / "tb")).learn(100, callback)
    [run] = found({})
    assert (run.path, run.step, run.metric) == (str(folder), 100, "eval_return")
    assert {"r", "results", "eval/mean_reward"} <= set(run.keys)


@pytest.mark.slow
def test_evaluation_episodes_in_the_training_monitor_are_not_training(found, curve, tmp_path):
    folder = tmp_path / "runs" / "a"
    folder.mkdir(parents=True)
    env = Monitor(gymnasium.make("CartPole-v1"), str(folder))
    model = A2C("MlpPolicy", env, seed=0)
    model.learn(
        600, EvalCallback(model.env, eval_freq=150, n_eval_episodes=5, log_path=str(folder), verbose=0)
    )
    [run] = found({})
    assert sum(env.episode_lengths) > 750
    assert len(curve(run)) == len(env.episode_lengths) - 20
    assert 500 < curve(run)[-1][0] <= run.step == 600


def test_saved_models_are_seeds_only_if_all_their_settings_agree(found, tmp_path):
    variants = [{}, {}, {"clip_range": 0.1}, {"policy_kwargs": {"net_arch": [4]}}, {"normalize": True}]
    for seed, settings in enumerate(variants):
        folder = tmp_path / "runs" / str(seed)
        env = make_vec_env("CartPole-v1", monitor_dir=folder)
        if settings.pop("normalize", False):
            (env := VecNormalize(env)).save(folder / "vecnormalize.pkl")
        PPO("MlpPolicy", env, seed=seed, **settings).save(folder / "model")
    groups = [run.group for run in found({})]
    assert (groups[0] == groups[1], len(set(groups))) == (True, 4)
