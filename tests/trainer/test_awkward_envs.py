"""Odd environments train rightly, or are refused by name when they are submitted."""

import json
import shutil
from collections import defaultdict
from contextlib import closing

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

import awkward_envs
import rlboard
from harness import QUICK, ROOT, new_folder, read_rows, train_here, train_in, weights_of
from made_weights import weights_file
from pixel_envs import skip_without_libraries
from rlboard import InvalidInput, RlboardError
from rlboard.env_factory.inspection import inspect_here
from rlboard.env_factory.make import make_env
from rlboard.env_factory.properties import time_limit
from rlboard.errors import summarise
from rlboard.rundir.checkpoints import state_path
from rlboard.rundir.commands import read_events
from rlboard.spec.algorithms import ALGORITHMS
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.limits import Limits
from rlboard.spec.resolve import params_as_trained, resolve
from rlboard.spec.run import RunSpec
from rlboard.trainer import liveness
from rlboard.trainer.checkpoints import capture
from rlboard.trainer.checkpoints.full import read_full_checkpoint, write_full_checkpoint
from rlboard.trainer.checkpoints.weights import read_weights
from rlboard.trainer.envs.space_encoding import SpaceCoder
from rlboard.trainer.run.loop import Stopped

THERMOSTAT = QUICK | {"env": "Thermostat-v0"}
OBSERVATION = np.zeros(1, np.float32)


def resolved(**fields):
    return resolve(RunSpec.parse({"algorithm": "ppo"} | fields), inspect_here)[0]


def pause(folder, calls):
    answers = iter([False] * calls)
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: next(answers, True))
    return folder


def best_file(folder):
    return folder / "checkpoints" / "best.safetensors"


@pytest.mark.parametrize("backend", ["numba", pytest.param("torch", marks=pytest.mark.slow)])
def test_ppo_learns_actions_far_from_zero_and_its_policy_and_export_agree(tmp_path, backend):
    params = {"n_steps": 200, "n_epochs": 5, "learning_rate": 3e-3, "gamma": 0, "net_arch": [8]}
    folder = train_here(tmp_path, THERMOSTAT | {"steps": 3000, "params": params, "backend": backend})
    last = read_rows(folder)[-1]
    assert last["test_return"] > -0.2
    assert last["train_return"] > -2
    action = rlboard.load_policy(best_file(folder)).act(OBSERVATION)
    assert (abs(action - awkward_envs.TARGET) < [4, 0.004]).all()
    rlboard.export_onnx(best_file(folder), tmp_path / "p.onnx")
    [exported] = onnxruntime.InferenceSession(tmp_path / "p.onnx").run(
        None, {"observation": OBSERVATION[None]}
    )
    assert exported[0] == pytest.approx(action, abs=1e-5)
    assert read_weights(best_file(folder))[0].format_version == 3


def test_a_run_from_before_rescaling_goes_on_and_is_repeated_without_it(tmp_path):
    folder = new_folder(tmp_path, THERMOSTAT)
    config = json.loads((folder / "config.json").read_text())
    del config["params"]["rescale_actions"]
    (folder / "config.json").write_text(json.dumps(config))
    train_in(pause(folder, 150))
    assert rlboard.load_policy(best_file(folder)).act(OBSERVATION)[0] == 10
    assert read_weights(best_file(folder))[0].format_version == 2
    again = resolved(env="Thermostat-v0", params=params_as_trained("ppo", "mlp", config["params"]))
    assert again.params["rescale_actions"] is False


@pytest.mark.parametrize(
    ("env", "given", "recorded"),
    [
        ("Thermostat-v0", None, True),
        ("Thermostat-v0", False, False),
        ("Pendulum-v1", None, None),
        ("Pendulum-v1", False, None),
        ("Pendulum-v1", True, True),
        ("MountainCarContinuous-v0", True, None),
        ("CartPole-v1", False, None),
    ],
)
def test_rescaling_is_recorded_only_where_it_makes_another_configuration(env, given, recorded):
    assert resolved(env=env, params={"rescale_actions": given}).params["rescale_actions"] is recorded


def test_a_dimension_that_lacks_a_bound_is_only_moved():
    box = spaces.Box(np.float32([10, 10, -np.inf]), np.float32([50, np.inf, np.inf]))
    assert SpaceCoder(box, box, rescaled=True).decode(np.float32([0.5, 2, -3])).tolist() == [40, 12, -3]


@pytest.mark.parametrize("env", ["ScalesInPlace-v0", "Thermostat-v0"])
def test_two_pauses_in_one_episode_change_nothing(tmp_path, env):
    spec = QUICK | {"env": env, "steps": 200}
    folder = train_in(pause(pause(new_folder(tmp_path, spec), 53), 3))
    assert [warning for event in read_events(folder) for warning in event.warnings] == []
    assert weights_of(folder) == weights_of(train_here(tmp_path, spec))


def test_each_copy_of_a_slow_environment_gives_a_sign_of_life(tmp_path):
    before, spec = liveness.cells[0], QUICK | {"steps": 400, "resources": {"env_seconds": 5}}
    train_here(tmp_path, spec | {"params": {"n_envs": 8}, "evaluation": {"every": 0, "test_episodes": 0}})
    assert liveness.cells[0] - before > 400


def test_stored_weights_of_version_3_play_and_resume(tmp_path):
    [stored] = (ROOT / "tests/formats/weights3/runs").iterdir()
    folder = shutil.copytree(stored, tmp_path / stored.name)
    policy = rlboard.load_policy(best_file(folder))
    output = policy.network(torch.ones(1, 3)).item()
    assert policy.act(np.ones(3)) == pytest.approx([2 * output], abs=1e-6)
    assert read_rows(train_in(folder))[-1]["step"] == 100
    assert [warning for event in read_events(folder) for warning in event.warnings] == []


class Learner:
    STATE_FIELDS = ("log_alpha", "optimizer", "counts", "table", "pending")

    def __init__(self):
        self.log_alpha = torch.zeros(1, requires_grad=True)
        self.optimizer = torch.optim.Adam([self.log_alpha], 0.1)
        self.counts, self.table, self.pending = {0: 0, 1: 0}, defaultdict(dict), {"warm-up": 1}

    def update(self, step):
        self.optimizer.zero_grad()
        (self.log_alpha - 3).square().sum().backward()
        self.optimizer.step()
        self.counts[np.int64(step % 3)] = self.counts.get(step % 3, 0) + 1
        self.table[step % 2, b"\xff", "a"][0.5 * step] = {"$tensor": step}
        self.pending.pop("warm-up", None)


@pytest.mark.slow
def test_a_trained_tensor_and_any_keys_go_on_exactly_from_a_file(tmp_path):
    first, second = Learner(), Learner()
    for step in range(4):
        first.update(step)
    card, tensors = read_weights(weights_file(tmp_path, "CartPole-v1"))
    write_full_checkpoint(tmp_path, card, tensors, {"learner": capture.capture(first)}, keep=1)
    capture.restore(
        second, read_full_checkpoint(state_path(tmp_path, card.step)).state["learner"], torch.device("cpu")
    )
    assert second.pending == {}
    for step in range(4, 8):
        first.update(step)
        second.update(step)
    assert second.log_alpha.item() == first.log_alpha.item()
    assert (second.counts, second.table) == ({0: 3, 1: 3, 2: 2}, first.table)


def test_number_keys_that_were_stored_as_text_find_their_places():
    assert capture.restore({0: 0, 1: 0}, {"0": 5, "1": 7}, torch.device("cpu")) == {0: 5, 1: 7}


def test_a_reward_in_an_array_of_one_counts(tmp_path):
    last = read_rows(train_here(tmp_path, QUICK | {"env": "Paying-v0", "steps": 100}))[-1]
    assert (last["train_return"], last["test_return"]) == (10, 10)


@pytest.mark.parametrize(
    ("env", "kwargs", "algorithm", "cause"),
    [
        ("Paying-v0", {"size": 2}, "ppo", r"reward should be one number, but has shape \(2,\)"),
        ("Huge-v0", {"dtype": "float32"}, "sac", "unbounded continuous"),
        *(("Old-v0", {"part": part}, "ppo", "old Gym API") for part in ("seed", "reset", "step")),
        ("Keyed-v0", {"kind": "tuple"}, "ppo", r"the key \('arm', 0\)"),
        ("Keyed-v0", {"kind": "enum"}, "ppo", "the key <Sensor.LEFT"),
    ],
)
def test_what_cannot_train_is_refused_by_name(env, kwargs, algorithm, cause):
    with pytest.raises(InvalidInput, match=cause):
        resolved(env=env, env_kwargs=kwargs, algorithm=algorithm)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_largest_numbers_as_bounds_train_and_export(tmp_path, dtype):
    folder = train_here(tmp_path, QUICK | {"env": "Huge-v0", "env_kwargs": {"dtype": dtype}, "steps": 100})
    assert read_rows(folder)[-1]["test_return"] > -5
    assert rlboard.export_onnx(best_file(folder), tmp_path / "p.onnx").largest_error < 1e-5


@pytest.mark.parametrize("pay", ["nan", "raise"])
def test_a_failure_in_the_held_out_test_says_so(tmp_path, pay):
    evaluation = QUICK["evaluation"] | {"test_env_kwargs": {"pay": pay, "after": 8}}
    with pytest.raises((RlboardError, RuntimeError)) as failure:
        train_here(tmp_path, QUICK | {"env": "Paying-v0", "steps": 100, "evaluation": evaluation})
    assert "during the held-out test, with evaluation.test_env_kwargs" in summarise(failure.value)


def test_the_plastic_state_of_an_update_counts_toward_the_limit():
    task, facts = {"env": "CartPole-v1", "algorithm": "dqn"}, inspect_here(EnvSpec("CartPole-v1"))
    params = {"hidden_dim": 1024, "num_layers": 2}
    Limits().check_size(resolved(**task, model="mpn-frozen", params=params), facts)
    Limits().check_size(resolved(**task, model="mpn", params={"num_layers": 2}), facts)
    with pytest.raises(InvalidInput, match=r"params\.hidden_dim: needs a buffer of 21,8\d\d MB"):
        Limits().check_size(resolved(**task, model="mpn", params=params), facts)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "kwargs", "steps"),
    [
        ("ALE/Pong-v5", {"frame_skip": 1}, 108_000),
        ("ALE/Pong-v5", {"frame_skip": 8}, 13_500),
        ("ALE/Pong-v5", {"frame_skip": 8, "max_episode_steps": 9}, 9),
        ("ALE/Pong-v5", {"obs_type": "ram"}, 27_000),
        ("ALE/Pong-v5", {"obs_type": "ram", "frameskip": 1}, 108_000),
        ("sisl/pursuit-v6", {"max_cycles": 20_000}, 20_000),
        ("sisl/multiwalker-v10", {"max_cycles": 20_000}, 20_000),
    ],
)
def test_time_limits(env, kwargs, steps):
    with closing(make_env(env, kwargs)) as instance:
        assert time_limit(instance) == steps


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kwargs", "steps"), [({"max_episode_steps": 3000}, 3000), ({}, 1000), ({"action_repeat": 4}, 250)]
)
def test_a_control_task_lasts_as_long_as_it_is_asked_to(kwargs, steps):
    with closing(make_env("dmc/pendulum-swingup-v0", kwargs)) as env:
        env.reset(seed=0)
        assert [env.step(OBSERVATION)[3] for _ in range(steps)] == [False] * (steps - 1) + [True]


def test_presets_reach_other_ids_of_a_task():
    assert ALGORITHMS["dqn"].preset_for("mlp", "LunarLander-v3").params["learning_rate"] == 6.3e-4
    for name in ("a2c", "ppo", "td3", "sac"):
        entry = ALGORITHMS[name]
        assert entry.preset_for("mlp", "Hopper-v4") is entry.presets["Hopper-v5"]
    run = resolved(env="LunarLander-v3", env_kwargs={"continuous": True}, algorithm="sac")
    assert (run.steps, run.params["learning_rate"]) == (500_000, 7.3e-4)


@pytest.mark.slow
def test_procgens_hard_mode_trains_on_500_levels_unless_told_otherwise():
    skip_without_libraries(env := "procgen/StarpilotHard-v0")
    assert resolved(env=env).env_kwargs == {"num_levels": 500}
    assert resolved(env=env, env_kwargs={"num_levels": 7}).env_kwargs == {"num_levels": 7}
