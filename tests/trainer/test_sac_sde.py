"""gSDE in SAC and TQC: when the noise is drawn, the clipped mean wherever weights play, and resuming."""

import itertools
import math

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

import rlboard
from harness import new_folder, rows_without_times, train_here, train_in, weights_of
from rlboard import InvalidInput, Outcome, Task
from rlboard.rundir.grants import latest_config
from rlboard.spec.algorithms import ALGORITHMS
from rlboard.trainer import evaluation
from rlboard.trainer.backends import build_algorithm
from rlboard.trainer.checkpoints.weights import dump_weights, read_weights
from rlboard.trainer.distributions.squashed_sde import SquashedSde
from rlboard.trainer.envs.space_encoding import SpaceCoder
from rlboard.trainer.evaluation import Evaluator
from rlboard.trainer.run.loop import Stopped
from rlboard.trainer.seeding import Stream

CODER = SpaceCoder(spaces.Box(-9, 9, (1,)), spaces.Box(-1, 1, (1,)))
PARAMS = {"use_sde": True, "net_arch": [8], "batch_size": 8, "learning_starts": 8, "train_freq": 8}
SPEC = {
    "env": "Pendulum-v1",
    "env_kwargs": {"max_episode_steps": 9},
    "algorithm": "tqc",
    "steps": 48,
    "params": PARAMS,
    "evaluation": {"every": 0, "test_episodes": 0},
}


def test_the_action_and_its_density_by_hand():
    sde = SquashedSde(2, 1, log_std_init=math.log(0.1), use_expln=False, clip_mean=1)
    action, log_prob = sde.sample(
        torch.tensor([[7.0]]), torch.tensor([[3.0, 4]]), torch.tensor([[1.0], [-2]])
    )
    # The noise is 0.3 - 0.8, and its standard deviation 0.5, around a mean that is clipped to 1.
    assert action.item() == pytest.approx(math.tanh(0.5))
    normal = -0.5 - math.log(0.5 * math.sqrt(2 * math.pi))
    assert log_prob.item() == pytest.approx(normal - math.log(1 - math.tanh(0.5) ** 2), abs=1e-5)


@pytest.mark.parametrize(
    ("params", "changes"),
    [
        ({"learning_starts": 0}, [5, 10]),
        ({"learning_starts": 0, "sde_sample_freq": 3}, [3, 5, 8, 10]),
        ({"learning_starts": 6}, [1, 2, 3, 5, 10]),
        ({"learning_starts": 6, "use_sde_at_warmup": True}, [5, 10]),
    ],
)
def test_the_action_in_one_state_changes_only_when_noise_is_drawn(params, changes):
    parsed = ALGORITHMS["sac"].params.parse(PARAMS | {"train_freq": 5, "n_envs": 2, "net_arch": []} | params)
    sac = build_algorithm(ALGORITHMS["sac"], parsed, Task(CODER, 100, 0, torch.device("cpu"), rows=2))
    actions = np.hstack([sac.act(np.ones((2, 1), np.float32), 2 * turn) for turn in range(12)])
    assert (np.flatnonzero(np.diff(actions[0])) + 1).tolist() == changes
    assert (actions[0] != actions[1]).all(), "each environment has a matrix of its own"


def test_with_rounds_of_episodes_each_round_starts_with_new_noise():
    params = {"train_freq": [1, "episode"], "sde_sample_freq": 3, "use_sde_at_warmup": True}
    parsed = ALGORITHMS["sac"].params.parse(PARAMS | params | {"learning_starts": 99, "net_arch": []})
    sac = build_algorithm(ALGORITHMS["sac"], parsed, Task(CODER, 100, 0, torch.device("cpu")))
    seen, no, actions = np.ones((1, 1), np.float32), np.array([False]), []
    for step in range(10):
        actions.append(sac.act(seen, step).item())
        sac.learn(Outcome(seen, seen, np.zeros(1), seen, np.array([step == 4]), no, ~no), step + 1)
    assert (np.flatnonzero(np.diff(actions)) + 1).tolist() == [3, 5, 8]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"clip_mean": 1}, "clip_mean: would have no effect without use_sde"),
        ({"use_sde": True, "sde_sample_freq": 0}, "sde_sample_freq: should be -1, or"),
        ({"use_sde": True, "sde_sample_freq": 4}, r"sde_sample_freq: .* every train_freq \(1\) steps"),
    ],
)
def test_options_without_effect_are_refused(params, message):
    with pytest.raises(InvalidInput, match=message):
        ALGORITHMS["sac"].params.parse(params)


@pytest.mark.parametrize(("clip", "mean"), [({}, -2), ({"clip_mean": 0.5}, -0.5), ({"clip_mean": 0}, -3)])
def test_the_mean_is_clipped_wherever_the_weights_play(tmp_path, monkeypatch, clip, mean):
    folder = train_here(tmp_path, SPEC | {"params": PARAMS | clip, "steps": 8})
    metadata, tensors = read_weights(folder / "checkpoints" / "latest.safetensors")
    assert metadata.format_version == 6
    tensors |= {"actor.layers.1.weight": torch.zeros(1, 8), "actor.layers.1.bias": torch.tensor([-3.0])}
    (path := tmp_path / "steady.safetensors").write_bytes(dump_weights(metadata, tensors))

    policy, seen = rlboard.load_policy(path), np.ones(3, np.float32)
    assert policy.act(seen) == pytest.approx([2 * math.tanh(mean)])
    assert policy.act(seen, deterministic=False) != policy.act(seen)
    session = onnxruntime.InferenceSession(rlboard.export_onnx(path, tmp_path / "p.onnx").path)
    assert session.run(None, {"observation": seen[None]})[0].item() == pytest.approx(2 * math.tanh(mean))

    compiled, plain = (
        Evaluator(latest_config(folder), lambda: None, compiled=each) for each in (True, False)
    )
    expected = plain.play(policy, Stream.TEST, 2).so_far
    monkeypatch.setattr(evaluation, "play", None)
    assert compiled.play(policy, Stream.TEST, 2).so_far == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_a_pause_between_two_draws_changes_no_bit(tmp_path, backend):
    spec, calls = SPEC | {"backend": backend}, itertools.count()
    alone, folder = train_here(tmp_path, spec), new_folder(tmp_path, spec)
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: next(calls) >= 21)
    train_in(folder)
    assert (weights_of(folder), rows_without_times(folder)) == (weights_of(alone), rows_without_times(alone))


def test_turning_off_a_presets_sde_drops_its_options(tmp_path):
    spec = {"env": "MountainCarContinuous-v0", "algorithm": "tqc", "params": {"use_sde": False}}
    assert not {"use_sde", "log_std_init"} & latest_config(new_folder(tmp_path, spec)).params.keys()
