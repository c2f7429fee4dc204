"""Many steps of a twin in one call, against the same run taken step by step."""

import numpy as np
import pytest

from harness import new_folder, read_rows, rows_without_times, train_here, train_in, weights_of
from rlboard.rundir.checkpoints import state_steps
from rlboard.rundir.status import read_status
from rlboard.trainer import liveness
from rlboard.trainer.algorithms import off_policy, on_policy
from rlboard.trainer.algorithms.optimizers import Diverged
from rlboard.trainer.compiled import dqn_collector, draws, native
from rlboard.trainer.compiled.native import Call, Repeat, float_cell, int_cell
from rlboard.trainer.kernels import calls
from rlboard.trainer.kernels.compiling import bind
from rlboard.trainer.run import loop

NO_EVALUATION = {"every": 0, "validation_episodes": 1, "test_episodes": 0}
NORMALISED = {"normalize_observations": True, "normalize_rewards": True}
FALLING = {"learning_rate_schedule": "linear"}
EPOCHS = {"n_steps": 17, "batch_size": 8, "n_epochs": 3, "clip_range_schedule": "linear", **FALLING}
REPLAY = {"learning_starts": 30, "batch_size": 40, "buffer_size": 77, "train_freq": 3, **FALLING}
DQN = REPLAY | {"target_sync_updates": 4, "exploration_fraction": 0.7}
OU_NOISE = {"noise_type": "ornstein-uhlenbeck", "noise_std_schedule": "linear"}
MEMORY = {"hidden_dim": 9, "num_layers": 2, "sequence_length": 5}
CASES = [
    ("ppo", "CartPole-v1", EPOCHS),
    ("ppo", "Pendulum-v1", EPOCHS | NORMALISED),
    ("ppo", "Pendulum-v1", EPOCHS | {"use_sde": True, "sde_sample_freq": 4}),
    ("dqn", "CartPole-v1", DQN | {"double_q": True, "utd": 0.4}),
    ("sac", "rlboard/Tennis-v0", REPLAY),
    ("a2c", "CartPole-v1", MEMORY | {"model": "mpn", "n_steps": 17}),
    *(
        pytest.param(*case, marks=pytest.mark.slow)
        for case in [
            ("ppo", "rlboard/Tennis-v0", EPOCHS | NORMALISED),
            ("ppo", "rlboard/Tennis-v0", EPOCHS | NORMALISED | MEMORY | {"model": "lstm"}),
            ("a2c", "Acrobot-v1", NORMALISED | FALLING),
            ("dqn", "MountainCar-v0", DQN | {"n_envs": 1}),
            ("ddpg", "rlboard/Tennis-v0", REPLAY | OU_NOISE),
            ("td3", "Pendulum-v1", REPLAY | {"train_freq": 1}),
        ]
    ),
]


def spec_of(algorithm, env, params, **fields):
    spec = {"env": env, "algorithm": algorithm, "preset": False, "steps": 301, "log_every": 70}
    if "Tennis" not in env:
        spec["env_kwargs"] = {"max_episode_steps": 23}
    params = {"n_envs": 3, "net_arch": [20, 7]} | params
    spec["model"] = params.pop("model", "mlp")
    return spec | {"params": params, "evaluation": NO_EVALUATION} | fields


def result_of(folder):
    return weights_of(folder), rows_without_times(folder), read_status(folder).solved_step


def step_by_step(data, spec):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "collector_of", lambda run: None)
        return result_of(train_here(data, spec))


@pytest.fixture
def only_fused(monkeypatch):
    return lambda: monkeypatch.setattr(loop, "step_until", None)


@pytest.mark.parametrize(("algorithm", "env", "params"), CASES)
def test_a_fused_run_is_the_stepwise_run_wherever_it_is_cut(
    tmp_path, monkeypatch, only_fused, algorithm, env, params
):
    spec = spec_of(algorithm, env, params)
    expected = step_by_step(tmp_path, spec)
    assert sum("loss" in row for row in expected[1]) >= 4
    only_fused()
    assert result_of(train_here(tmp_path, spec)) == expected

    # With no time for a call, each ends after one step or one minibatch. It is also paused on the way.
    monkeypatch.setattr(native, "LONGEST_CALL_SECONDS", 0)
    folder, questions = new_folder(tmp_path, spec), iter(range(1000))
    with pytest.raises(loop.Stopped):
        train_in(folder, should_stop=lambda: next(questions) >= 41)
    assert result_of(train_in(folder)) == expected


def test_long_trainings_of_dqn_go_back_to_python_and_change_nothing(tmp_path, monkeypatch):
    spec = spec_of("dqn", "CartPole-v1", DQN | {"gradient_steps": 3})
    expected = result_of(train_here(tmp_path, spec))
    monkeypatch.setattr(dqn_collector, "_MOST_WORK_IN_A_TURN", 0)
    assert result_of(train_here(tmp_path, spec)) == expected


@pytest.mark.slow
def test_the_solving_step_is_that_of_the_stepwise_run(tmp_path, only_fused):
    spec = spec_of(
        "ppo", "CartPole-v1", {"n_steps": 256, "n_envs": 4, "net_arch": [32], "learning_rate": 0.003}
    )
    spec |= {"env_kwargs": {}, "steps": 100_000, "log_every": 50_000}
    expected = step_by_step(tmp_path, spec)
    assert expected[2]
    only_fused()
    assert result_of(train_here(tmp_path, spec)) == expected


def test_a_pause_is_heard_in_the_middle_of_a_very_long_rollout(tmp_path, only_fused):
    only_fused()
    length, beats = 1_000_000, []
    params = {"n_envs": 1, "n_steps": length, "net_arch": [256, 256]}
    folder = new_folder(tmp_path, spec_of("ppo", "CartPole-v1", params, steps=length, log_every=length))

    def should_stop():
        beats.append(liveness.cells[0])
        return len(beats) > 10

    with pytest.raises(loop.Stopped):
        train_in(folder, longest_call=0.001, should_stop=should_stop)
    assert 0 < state_steps(folder)[0] < length // 20
    assert beats[-3] < beats[-2] < beats[-1]


@pytest.mark.parametrize(("algorithm", "params"), [("dqn", DQN), ("ppo", EPOCHS)])
def test_divergence_stops_a_fused_loop(tmp_path, monkeypatch, only_fused, algorithm, params):
    only_fused()
    for module in (off_policy, on_policy):
        monkeypatch.setattr(module, "scheduled", lambda *given: 1e30)
    with pytest.raises(Diverged, match="the loss is"):
        train_here(tmp_path, spec_of(algorithm, "CartPole-v1", params))


def test_a_fused_run_times_each_phase(tmp_path, only_fused):
    only_fused()
    params = {"n_steps": 4096, "n_epochs": 1, "batch_size": 1024}
    last = read_rows(
        train_here(tmp_path, spec_of("ppo", "Acrobot-v1", params, steps=30_000, log_every=30_000))
    )[-1]
    assert all(last[f"seconds/{phase}"] > 0 for phase in ("acting", "environment", "learning"))


def test_native_draws_are_those_of_the_generator():
    ours, theirs = np.random.default_rng(3), np.random.default_rng(3)
    uniform, singles, doubles = np.zeros(2), np.zeros(3, np.float32), np.zeros(2)
    steps = [draws.draw_uniform(ours, uniform), *(draws.draw_normal(ours, out) for out in (singles, doubles))]
    assert Repeat(steps, int_cell()).run(0, 101) == 101
    for _ in range(101):
        expected = [*theirs.random(2), *theirs.standard_normal(3, np.float32), *theirs.standard_normal(2)]
    assert [*uniform, *singles, *doubles] == expected
    assert ours.bit_generator.state == theirs.bit_generator.state


def test_a_repeat_passes_cells_and_stops_at_an_alarm():
    turn, product, times_seven = int_cell(), int_cell(), bind(calls.multiply, 7)
    steps = [Call(times_seven, turn, into=product)]
    assert (Repeat(steps, turn).run(2, 6), product.item()) == (6, 35)
    assert (Repeat(steps, turn, alarms=product).run(0, 6), product.item()) == (2, 7)
    with pytest.raises(TypeError, match="a cell should hold one int64"):
        Call(times_seven, float_cell())
    with pytest.raises(TypeError, match="the result needs room for int64"):
        Call(times_seven, 1, into=float_cell())
