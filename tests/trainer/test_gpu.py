"""Training with `device: cuda`. These are skipped where torch finds no GPU."""

import itertools
from typing import get_args

import gymnasium
import numpy as np
import pytest
import torch

import pixel_envs  # noqa: F401
import toy_envs
from harness import (
    ENDLESS,
    TOY_ENVS,
    Server,
    new_folder,
    read_rows,
    rows_without_times,
    train_here,
    train_in,
    weights_of,
)
from rlboard import load_policy, make_env
from rlboard.rundir.status import read_status
from rlboard.spec.algorithms import ALGORITHMS
from rlboard.spec.model_params import Augmentation
from rlboard.trainer.evaluation import play
from rlboard.trainer.run.loop import Stopped

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.filterwarnings("error:RNN module weights"),
]

REPLAY = {"batch_size": 32, "train_freq": 2, "learning_starts": 40}
PARAMS = {
    "dqn": REPLAY | {"target_sync_updates": 10},
    "ppo": {"n_steps": 32, "n_epochs": 4, "batch_size": 64},
    "a2c": {"n_steps": 6, "use_rms_prop": False},
    "ddpg": REPLAY | {"tau": 0.1, "noise_std": 0.3, "learning_rate": 0.005},
    "td3": REPLAY | {"tau": 0.1, "noise_std": 0.3, "learning_rate": 0.005},
    "sac": REPLAY | {"tau": 0.1},
    "tqc": REPLAY | {"tau": 0.1, "n_quantiles": 5, "top_quantiles_to_drop_per_net": 1},
}
PIXEL_PARAMS = {
    "ppo": {"n_steps": 4, "n_epochs": 2, "batch_size": 32},
    "a2c": {"n_steps": 2, "use_rms_prop": False, "normalize_advantage": True},
    "dqn": {"buffer_size": 100, "learning_starts": 32, "train_freq": 1, "target_sync_updates": 5},
}
EVALUATION = {"every": 500, "episodes": 3, "validation_episodes": 3, "test_episodes": 20}
EVERY_PAIR = [(name, model) for name, entry in ALGORITHMS.items() for model in entry.models]


class DrawsOnTheGpu(toy_envs.Toy):
    def draw(self):
        return 2 * torch.rand((), device="cuda").item() - 1


gymnasium.register("DrawsOnTheGpu-v0", DrawsOnTheGpu, max_episode_steps=10)


def spec_of(algorithm, model, **params):
    spec = {"algorithm": algorithm, "model": model, "device": "cuda", "evaluation": EVALUATION}
    if model == "impala":
        network = {"channels": [4], "net_arch": [], "n_envs": 8, "learning_rate": 0.01, "gamma": 0.0}
        return spec | {"env": "Lamp-v0", "steps": 960, "params": network | PIXEL_PARAMS[algorithm] | params}
    continuous = "discrete" not in ALGORITHMS[algorithm].action_spaces
    if model == "cnn":
        network = {"channels": [4], "features_dim": 32, "net_arch": [64, 64], "n_envs": 2, "gamma": 0.0}
        params = network | PARAMS[algorithm] | {"learning_rate": 0.001} | params
        return spec | {
            "env": "Lamp-v0",
            "env_kwargs": {"continuous": continuous},
            "steps": 1500,
            "params": params,
        }
    network = {"learning_rate": 0.01, "hidden_dim": 16, "n_envs": 2, "gamma": 0.5}
    return spec | {
        "env": "Toy-v0",
        "env_kwargs": {"continuous": continuous},
        "steps": 1500,
        "params": network | PARAMS[algorithm] | params,
    }


def return_on_the_cpu(folder):
    policy = load_policy(folder / "checkpoints/best.safetensors")
    assert next(policy.network.parameters()).device.type == "cpu"
    return np.mean(
        [episode.score for episode in play(policy, make_env(policy.env, policy.env_kwargs), 20, 0)]
    )


def stop_after(calls):
    count = itertools.count()
    return lambda: next(count) >= calls


@pytest.mark.parametrize(("algorithm", "model"), EVERY_PAIR)
def test_it_learns_and_resumes_bit_for_bit_and_its_weights_play_on_a_cpu(tmp_path, algorithm, model):
    """Random play scores 5, and 10 is perfect."""
    spec = spec_of(algorithm, model)
    alone, stopped = train_here(tmp_path, spec), new_folder(tmp_path, spec)
    assert read_status(alone).device.startswith("cuda")
    assert return_on_the_cpu(alone) > 8

    with pytest.raises(Stopped):
        train_in(stopped, should_stop=stop_after(70))
    train_in(stopped)
    assert rows_without_times(stopped) == rows_without_times(alone)
    assert weights_of(stopped) == weights_of(alone)


NORMALISED = {"normalize_observations": True, "normalize_rewards": True}
SDE = {"use_sde": True, "use_expln": True, "sde_sample_freq": 2}


@pytest.mark.parametrize(
    ("algorithm", "env", "params"),
    [
        ("ppo", "Pendulum-v1", SDE | {"clip_range_vf": 0.5, "target_kl": 0.01, "critic_net_arch": [8]}),
        ("a2c", "Pendulum-v1", SDE | {"activation": "gelu", "ortho_init": False, "full_std": False}),
        ("sac", "Pendulum-v1", SDE | NORMALISED | {"n_steps": 3, "ent_coef": "auto_0.1", "n_critics": 3}),
        ("tqc", "Pendulum-v1", SDE | {"n_steps": 3, "gradient_steps": -1, "target_update_interval": 2}),
        ("td3", "Pendulum-v1", NORMALISED | {"train_freq": [1, "episode"], "n_envs": 1}),
        ("dqn", "CartPole-v1", {"n_steps": 3, "tau": 0.5}),
        ("dqn", "rlboard/BitFlipping-v0", NORMALISED | {"use_her": True}),
    ],
)
def test_sb3s_options_resume_bit_for_bit_and_play_on_a_cpu(tmp_path, algorithm, env, params):
    spec = spec_of(algorithm, "mlp", **params) | {"env": env, "env_kwargs": {}, "steps": 400, "preset": False}
    alone, stopped = train_here(tmp_path, spec), new_folder(tmp_path, spec)
    assert np.isfinite(return_on_the_cpu(alone))
    with pytest.raises(Stopped):
        train_in(stopped, should_stop=stop_after(70))
    assert weights_of(train_in(stopped)) == weights_of(alone)


@pytest.mark.parametrize("mixed_precision", [False, True])
@pytest.mark.parametrize("augmentation", get_args(Augmentation))
def test_drac_trains_with_each_augmentation(tmp_path, augmentation, mixed_precision):
    spec = spec_of("ppo", "impala", augmentation=augmentation, mixed_precision=mixed_precision)
    assert return_on_the_cpu(train_here(tmp_path, spec)) > 8


def test_auto_takes_the_gpu_for_pixels_and_learns_harvest(tmp_path):
    """Random play scores about 0, and 5 is perfect."""
    params = {"channels": [16, 32, 32], "augmentation": "crop"}
    folder = train_here(tmp_path, {"env": "rlboard/Harvest-v0", "algorithm": "ppo", "params": params})
    assert read_status(folder).device.startswith("cuda")
    assert read_rows(folder)[-1]["test_return"] > 3


def test_the_gpus_generator_follows_the_seed_and_evaluation_leaves_it_alone(tmp_path):
    spec = spec_of("ppo", "mlp") | {"env": "DrawsOnTheGpu-v0", "steps": 600}
    first = weights_of(train_here(tmp_path, spec))
    assert weights_of(train_here(tmp_path, spec)) == first
    assert weights_of(train_here(tmp_path, spec | {"evaluation": {"every": 0, "test_episodes": 0}})) == first


def test_a_resumed_run_goes_on_with_the_gpus_generator_where_it_was(tmp_path):
    folder = new_folder(tmp_path, spec_of("ppo", "mlp"))
    with pytest.raises(Stopped):
        train_in(folder, should_stop=stop_after(70), report=lambda step, row: torch.rand(9, device="cuda"))
    expected = torch.rand(4, device="cuda")
    with pytest.raises(Stopped):
        train_in(folder, should_stop=stop_after(0))
    assert torch.equal(torch.rand(4, device="cuda"), expected)


def has_opened_a_gpu(run):
    """A CUDA context maps the memory of the driver's unified-memory device."""
    with open(f"/proc/{run['pid']}/maps") as maps:
        return "/dev/nvidia-uvm" in maps.read()


def test_only_the_workers_that_train_on_a_gpu_open_one(tmp_path):
    spec = ENDLESS | {"backend": "torch"}
    with Server(tmp_path, "--workers=4", "--import", TOY_ENVS) as server:
        devices = ("cuda", "cuda:0", "cpu", "auto")
        runs = [server.further(server.training(spec | {"device": device}), 300) for device in devices]
        assert [run["device"] for run in runs] == ["cuda:0", "cuda:0", "cpu", "cpu"]
        assert [has_opened_a_gpu(run) for run in runs] == [True, True, False, False]

        paused = server.until(server.client.pause(runs[0]), state="paused")
        resumed = server.further(server.client.resume(paused), paused["step"] + 200)
        assert (resumed["device"], resumed["warnings"]) == ("cuda:0", [])
