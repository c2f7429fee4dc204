"""The model `cnn`: how it reads observations, and the contract of `test_contract.py` with each algorithm."""

import itertools

import numpy as np
import pytest
import torch
from gymnasium import spaces
from safetensors.torch import load_file

import grid_envs  # noqa: F401
from harness import new_folder, read_rows, rows_without_times, train_here, train_in, weights_of
from made_weights import weights_file
from rlboard import InvalidInput, export_onnx, load_networks, load_policy, make_env
from rlboard.rundir.commands import read_events
from rlboard.spec.algorithms import ALGORITHMS
from rlboard.spec.grids import grids_of, holds_only_bytes, window_for
from rlboard.spec.model_sizes import cnn_size
from rlboard.spec.spaces import describe_space
from rlboard.trainer.evaluation import play
from rlboard.trainer.networks.cnn import Cnn
from rlboard.trainer.run.loop import Stopped

NETWORK = {
    "channels": [4],
    "features_dim": 16,
    "channels_axis": "auto",
    "net_arch": [32],
    "activation": "relu",
}
REPLAY = {"batch_size": 32, "train_freq": 1, "learning_starts": 40, "buffer_size": 1000}
PARAMS = {
    "dqn": REPLAY,
    "ppo": {"n_steps": 16, "n_epochs": 4, "batch_size": 64},
    "a2c": {"n_steps": 2, "use_rms_prop": False, "ent_coef": 0.05},
    "ddpg": REPLAY | {"learning_rate": 0.001, "noise_std": 1.0, "n_envs": 4},
    "td3": REPLAY | {"learning_rate": 0.001, "noise_std": 1.0, "n_envs": 4},
    "sac": REPLAY | {"ent_coef": 0.01},
    "tqc": REPLAY | {"ent_coef": 0.01, "n_quantiles": 5, "top_quantiles_to_drop_per_net": 1},
}
EVERY_ALGORITHM = [
    pytest.param(name, marks=[] if name == "ppo" else [pytest.mark.slow])
    for name, entry in ALGORITHMS.items()
    if "cnn" in entry.models
]
PICTURE_AND_MORE = spaces.Dict(
    angle=spaces.Box(-1, 1, (2,)),
    camera=spaces.Box(0, 255, (50, 17, 3), np.uint8),
    gear=spaces.Discrete(3),
    maps=spaces.Tuple([spaces.MultiBinary([3, 5]), spaces.Box(-8, 4, (2, 3, 6, 6), np.int16)]),
)


def spec_of(algorithm, steps, nest="dict", **params):
    kwargs = {"nest": nest, "continuous": "discrete" not in ALGORITHMS[algorithm].action_spaces}
    evaluation = {"every": steps, "episodes": 1, "validation_episodes": 1, "test_episodes": 5}
    params = NETWORK | {"n_envs": 8, "learning_rate": 0.01, "gamma": 0.0} | PARAMS[algorithm] | params
    spec = {"env": "Signpost-v0", "env_kwargs": kwargs, "algorithm": algorithm, "model": "cnn"}
    return spec | {"steps": steps, "params": params, "evaluation": evaluation}


def grids(space, channels_axis="auto"):
    return grids_of(describe_space(space), channels_axis)


@pytest.mark.parametrize(
    ("shape", "channels_axis", "channels_height_width"),
    [
        ((6, 7), "auto", (1, 6, 7)),
        ((10, 10, 4), "auto", (4, 10, 10)),
        ((4, 10, 10), "auto", (4, 10, 10)),
        ((7, 7, 20), "auto", (20, 7, 7)),
        ((16, 4, 4), "auto", (16, 4, 4)),
        ((6, 7, 2), "auto", (2, 6, 7)),
        ((2, 6, 7), "auto", (2, 6, 7)),
        ((4, 7, 7, 20), "auto", (80, 7, 7)),
        ((4, 3, 8, 9), "auto", (12, 8, 9)),
        ((5, 6, 20), "last", (20, 5, 6)),
        ((3, 3, 9), "first", (3, 3, 9)),
    ],
)
def test_it_finds_the_channels(shape, channels_axis, channels_height_width):
    [grid] = grids(spaces.Box(0, 1, shape), channels_axis)
    assert (grid.layout.channels, grid.layout.height, grid.layout.width) == channels_height_width


def test_it_finds_each_grid_in_the_flat_observation_and_scales_it_by_its_bounds():
    found = [(grid.start, grid.stop, grid.scale) for grid in grids(PICTURE_AND_MORE)]
    assert found == [(2, 2552, 255), (2555, 2570, 1), (2570, 2786, 8)]
    assert [grids(spaces.Box(0, high, (3, 3)))[0].scale for high in (0.5, 1e6, np.inf)] == [1, 1, 1]


def test_a_window_covers_every_cell():
    assert [window_for(side).outputs for side in (3, 10, 20, 84)] == [3, 8, 9, 20]
    for side in range(1, 130):
        kernel, stride, padding, outputs = window_for(side)
        assert (outputs - 1) * stride + kernel - padding >= side


def test_channels_first_and_last_give_the_same_network():
    picture, outputs = torch.rand(1, 2, 5, 6), []
    for layout in (picture, picture.permute(0, 2, 3, 1)):
        torch.manual_seed(0)
        network = Cnn(NETWORK, 60, 3, describe_space(spaces.Box(0, 1, tuple(layout.shape[1:]))))
        outputs.append(network(layout.reshape(1, 60)))
    torch.testing.assert_close(*outputs)


def test_its_estimated_size_is_the_networks():
    arguments = NETWORK | {"channels": [4, 5]}, 2786, 3, describe_space(PICTURE_AND_MORE)
    weights = sum(weight.numel() for weight in Cnn(*arguments).parameters() if weight.ndim > 1)
    assert sum(cnn_size(*arguments).weights.values()) == weights


def test_only_flags_and_bytes_are_stored_as_bytes():
    flags = spaces.Tuple([spaces.Box(0, 1, (3, 3), np.bool_), spaces.Discrete(400)])
    assert holds_only_bytes(describe_space(flags))
    assert not holds_only_bytes(describe_space(PICTURE_AND_MORE))


def test_a_policy_refuses_a_transposed_grid(tmp_path):
    policy = load_policy(weights_file(tmp_path, "E", "cnn", spaces=(PICTURE_AND_MORE, spaces.Discrete(2))))
    observation = PICTURE_AND_MORE.sample()
    assert policy.act(observation) in (0, 1)
    with pytest.raises(InvalidInput, match=r"shape \(3, 17, 50\), but its space has \(50, 17, 3\)"):
        policy.act(observation | {"camera": observation["camera"].T})


def test_every_kind_of_part_exports(tmp_path):
    """The export compares onnxruntime with the policy, and raises if they differ."""
    weights = weights_file(tmp_path, "E", "cnn", spaces=(PICTURE_AND_MORE, spaces.Box(-99, 99, (2,))))
    assert export_onnx(weights, tmp_path / "policy.onnx").largest_error < 1e-4


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"env": "CartPole-v1", "env_kwargs": {}}, r"model: cnn needs a grid.* of shape \(4,\); use mlp"),
        ({"env": "Blackjack-v1", "env_kwargs": {}}, "has tuple observations with no such part"),
        ({"model": "impala", "params": {}}, "has dict observations; use cnn"),
        ({"params": {"channels_axis": "middle"}}, "params.channels_axis"),
        ({"evaluation": {"test_env_kwargs": {"nest": "tuple"}}}, "evaluation.test_env_kwargs: should leave"),
        ({"backend": "numba"}, "numba trains only mlp, rnn, gru, lstm, mpn, mpn-frozen, not cnn"),
    ],
)
def test_what_does_not_fit_is_refused(tmp_path, fields, says):
    with pytest.raises(InvalidInput, match=says):
        new_folder(tmp_path, spec_of("ppo", 8) | fields)


@pytest.mark.parametrize("algorithm", EVERY_ALGORITHM)
def test_it_learns_from_a_grid_beside_a_vector_and_its_weights_play(tmp_path, algorithm):
    """Either part alone earns 5 of 10."""
    folder = train_here(tmp_path, spec_of(algorithm, 1600))
    assert read_rows(folder)[-1]["test_return"] >= 8
    policy = load_policy(weights := folder / "checkpoints/best.safetensors")
    episodes = play(policy, make_env(policy.env, policy.env_kwargs), 5, seed=0)
    assert np.mean([episode.score for episode in episodes]) >= 8
    stored, loaded = load_file(weights), torch.nn.ModuleDict(load_networks(weights)).state_dict()
    assert loaded.keys() == stored.keys()
    assert all(torch.equal(loaded[name], tensor) for name, tensor in stored.items())
    assert export_onnx(weights, tmp_path / "policy.onnx").checked


@pytest.mark.parametrize("algorithm", EVERY_ALGORITHM)
def test_it_resumes_exactly(tmp_path, algorithm):
    """DQN stores the grid alone as bytes, and A2C standardises it."""
    params = {"normalize_observations": True} if algorithm == "a2c" else {}
    spec = spec_of(algorithm, 200, None if algorithm == "dqn" else "tuple", **params)
    alone, folder, calls = train_here(tmp_path, spec), new_folder(tmp_path, spec), itertools.count()
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: next(calls) == 19)
    train_in(folder)
    assert (weights_of(folder), rows_without_times(folder)) == (weights_of(alone), rows_without_times(alone))
    assert not any(event.warnings for event in read_events(folder))
