"""The settings in files that Stable-Baselines3 itself has saved."""

import base64
import json
import pickle
import subprocess
import sys
import zipfile
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.utils import LinearSchedule, get_schedule_fn
from stable_baselines3.common.vec_env import VecNormalize

from rlboard.app.readers.formats.sb3 import saved_model
from rlboard.app.readers.formats.sb3.saved_model import normalisation_settings, num_timesteps, saved_settings
from rlboard.spec.sb3 import SB3_SETTINGS


@pytest.fixture
def saved(tmp_path):
    def save(model):
        model.save(tmp_path / "model.zip")
        return saved_settings(tmp_path / "model.zip")

    return save


def make(algorithm, env=None, **kwargs):
    if algorithm not in (PPO, A2C):
        kwargs["buffer_size"] = 100
    return algorithm("MlpPolicy", env or ("CartPole-v1" if algorithm is DQN else "Pendulum-v1"), **kwargs)


def write_model(path, attributes):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data", json.dumps(attributes))
    return path


def linear_schedule(initial_value):
    def schedule(progress_remaining):
        return progress_remaining * initial_value

    return schedule


def scaled(progress_remaining, rate):
    return progress_remaining * rate


@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN, SAC, TD3, DDPG])
def test_a_model_with_default_settings_has_only_those_that_its_group_id_rests_on(saved, algorithm):
    settings = saved(make(algorithm, seed=3))
    assert (settings["algorithm"], settings["seed"]) == (algorithm.__name__.lower(), 3)
    assert settings.keys() - set(SB3_SETTINGS) == {"algorithm", "seed", "steps"}
    assert settings["policy_kwargs"] == {SAC: {"use_sde": False}, DDPG: {"n_critics": 1}}.get(algorithm, {})


@pytest.mark.parametrize(
    ("algorithm", "kwargs", "expected"),
    [
        (PPO, {"clip_range": 0.1, "clip_range_vf": 0.5, "target_kl": 0.02, "normalize_advantage": False}, {}),
        (
            PPO,
            {"policy_kwargs": {"activation_fn": torch.nn.ReLU, "net_arch": {"pi": [8], "vf": [np.int64(4)]}}},
            {"policy_kwargs": {"activation_fn": "ReLU", "net_arch": {"pi": [8], "vf": [4]}}},
        ),
        (
            PPO,
            {"learning_rate": LinearSchedule(0.1, 0.0, 0.5)},
            {"learning_rate": "LinearSchedule(end=0.0, end_fraction=0.5, start=0.1)"},
        ),
        (PPO, {"gamma": np.float32(0.5), "n_epochs": np.int64(3)}, {}),
        (A2C, {"policy_kwargs": {"net_arch": [8]}}, {"policy_kwargs": {"net_arch": [8]}}),
        (A2C, {"use_rms_prop": False}, {}),
        (DQN, {"train_freq": (2, "episode")}, {"train_freq": "2 episode"}),
        (DQN, {"exploration_initial_eps": 0.5, "n_steps": 3}, {}),
        (SAC, {"target_entropy": -3.0}, {}),
        (TD3, {"policy_delay": 3, "target_policy_noise": 0.3}, {}),
        (
            TD3,
            {"action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.25))},
            {"action_noise": {"class": "NormalActionNoise", "mu": [0], "sigma": [0.25]}},
        ),
    ],
)
def test_what_was_changed_is_read_and_nothing_else_differs(saved, algorithm, kwargs, expected):
    default, changed = saved(make(algorithm)), saved(make(algorithm, **kwargs))
    assert {key: value for key, value in changed.items() if value != default.get(key)} == (expected or kwargs)


def test_schedules_differ_by_their_code_and_by_what_they_capture(saved):
    schedules = [
        lambda progress: 0.1 * progress,
        lambda progress: 0.2 * progress,
        lambda progress: 0.1 + progress,
        lambda progress, rate=0.1: rate * progress,
        lambda progress, rate=0.2: rate * progress,
        linear_schedule(0.1),
        linear_schedule(0.2),
        partial(scaled, rate=0.1),
        partial(scaled, rate=0.2),
    ]
    found = [saved(make(PPO, learning_rate=each, clip_range=each)) for each in schedules]
    assert len({each["learning_rate"] for each in found}) == len(schedules)
    assert all(each["clip_range"] == each["learning_rate"] for each in found)
    assert found[5]["learning_rate"].startswith("linear_schedule.<locals>.schedule(initial_value=0.1) #")


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_a_constant_in_the_closures_of_older_releases_is_its_number(saved):
    assert saved(make(PPO, clip_range=get_schedule_fn(0.1)))["clip_range"] == 0.1
    assert "clip_range" not in saved(make(PPO, clip_range=get_schedule_fn(0.2)))


SCRIPT = """
import gc; gc.disable()
import argparse, math, sys, torch
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import FlattenExtractor

class Extractor(FlattenExtractor):
    def forward(self, observations):
        return super().forward(observations) if "a" in {"a", "b", "c", "d"} else None

for rate in (0.1, 0.2):
    args = argparse.Namespace(seed=int(sys.argv[1]), rate=rate, folder=sys.argv[0])
    kwargs = dict(features_extractor_class=Extractor, activation_fn=lambda: torch.nn.LeakyReLU(0.3))
    model = PPO("MlpPolicy", "CartPole-v1", lambda p: args.rate * math.cos(p), policy_kwargs=kwargs,
                n_steps=8, batch_size=8, n_epochs=1, seed=args.seed)
    model.learn(8).save(f"{rate}.zip")
gc.freeze()
"""


@pytest.mark.slow
def test_seeds_from_other_processes_folders_and_lines_have_equal_settings(tmp_path):
    for seed in (1, 2):
        (folder := tmp_path / str(seed)).mkdir()
        (folder / "train.py").write_text("\n" * seed + SCRIPT)
        subprocess.run([sys.executable, folder / "train.py", str(seed)], cwd=folder, check=True)
    first, second, other = (
        saved_settings(tmp_path / name) for name in ("1/0.1.zip", "2/0.1.zip", "1/0.2.zip")
    )
    assert first | {"seed": 2} == second
    assert [key for key in first if first[key] != other[key]] == ["learning_rate"]
    assert first["policy_kwargs"]["features_extractor_class"].startswith("Extractor #")
    assert "unreadable" not in str(first)


def test_the_state_of_an_action_noise_is_no_setting(saved):
    def train(seed):
        noise = OrnsteinUhlenbeckActionNoise(np.zeros(1), np.ones(1), theta=0.3)
        model = make(TD3, make_vec_env("Pendulum-v1", 2), action_noise=noise, seed=seed)
        return saved(model.learn(8))["action_noise"]

    assert train(1) == train(2)
    assert train(1)["theta"] == 0.3


def test_a_model_whose_data_is_over_4_mb(saved, tmp_path, monkeypatch):
    env = gymnasium.make("CartPole-v1")
    space = gymnasium.spaces.Box(0, 1, (400_000,))
    env = gymnasium.wrappers.TransformObservation(env, lambda _: np.zeros(space.shape, np.float32), space)
    model = make(PPO, env, n_steps=2, batch_size=2, n_epochs=1, gamma=0.5, policy_kwargs={"net_arch": []})
    settings, path = saved(model.learn(3)), tmp_path / "model.zip"
    assert zipfile.ZipFile(path).getinfo("data").file_size > 4 << 20
    assert (settings["gamma"], settings["steps"], num_timesteps(path)) == (0.5, 3, 4)
    monkeypatch.setattr(saved_model, "MAX_BYTES", 1 << 20)
    with pytest.raises(ValueError, match="more than 1 MB"):
        saved_settings(path)


def test_vec_normalize_shows_in_an_on_policy_model_and_its_arguments_in_its_own_file(saved, tmp_path):
    env, path = VecNormalize(make_vec_env("Pendulum-v1")), tmp_path / "vecnormalize.pkl"
    assert saved(make(A2C, env).learn(5))["normalize"] is True
    assert "normalize" not in saved(make(A2C).learn(5))
    assert "normalize" not in saved(make(SAC).learn(5))
    env.save(path)
    assert normalisation_settings(path) == {"normalize": True}
    VecNormalize(make_vec_env("Pendulum-v1"), norm_reward=False, clip_obs=5.0).save(path)
    assert normalisation_settings(path) == {
        "normalize": True,
        "normalize_kwargs": {"norm_reward": False, "clip_obs": 5.0},
    }


def test_other_files_say_nothing_and_damaged_ones_say_so(tmp_path):
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("train.py", "")
    assert (saved_settings(tmp_path / "code.zip"), num_timesteps(tmp_path / "code.zip")) == ({}, None)
    (tmp_path / "args.pkl").write_bytes(pickle.dumps({"norm_obs": True}))
    assert normalisation_settings(tmp_path / "args.pkl") == {}
    for name, read in (("code.zip", saved_settings), ("args.pkl", normalisation_settings)):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-5])
        with pytest.raises(ValueError, match=r"damaged|exhausted|bytes"):
            read(tmp_path / name)


def test_a_pickle_is_never_run_and_one_that_cannot_be_read_still_tells_models_apart(tmp_path):
    class MakesFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    def read(pickled):
        entry = {":type:": "dict", ":serialized:": base64.b64encode(pickled).decode(), "net_arch": [8]}
        return saved_settings(write_model(tmp_path / "model.zip", {"policy_kwargs": entry}))["policy_kwargs"]

    assert read(pickle.dumps(MakesFile())).startswith("open #")
    assert not (tmp_path / "made").exists()
    multiplied = [0]
    for _ in range(40):
        multiplied = [multiplied, multiplied]
    unreadable = [read(each) for each in (b"\x80\x04\x86.", b"nonsense", pickle.dumps(multiplied))]
    assert [each["net_arch"] for each in unreadable] == [[8]] * 3
    assert len({each["pickle"] for each in unreadable}) == 3
