"""A run that is interrupted and resumed ends as one that was left alone."""

import itertools
import shutil

import numpy as np
import pytest
import torch

from harness import (
    MEMORY_MODELS,
    QUICK,
    new_folder,
    read_rows,
    rows_without_times,
    train_here,
    train_in,
    weights_of,
)
from rlboard import RlboardError, load_policy
from rlboard.rundir.checkpoints import checkpoint_path, read_index, state_path, state_steps
from rlboard.rundir.commands import add_command, read_events
from rlboard.rundir.lease import LeaseLost
from rlboard.rundir.status import read_status, update_status
from rlboard.spec.algorithms import ALGORITHMS
from rlboard.trainer.checkpoints import capture, full
from rlboard.trainer.run.loop import Stopped
from rlboard.trainer.run.state import WorkerHooks

# Replay wraps around, rollouts straddle the stops, and every schedule moves.
REPLAY = {"batch_size": 8, "buffer_size": 150, "learning_starts": 40, "train_freq": 3}
ROLLOUT = {"n_steps": 23, "normalize_observations": True, "normalize_rewards": True}
NOISE = {"noise_type": "ornstein-uhlenbeck", "noise_std_schedule": "linear"}
PARAMS = {
    "dqn": REPLAY | {"target_sync_updates": 7, "exploration_fraction": 0.8},
    "ppo": ROLLOUT | {"n_epochs": 2, "batch_size": 20, "clip_range_schedule": "linear"},
    "a2c": ROLLOUT,
    "ddpg": REPLAY | NOISE,
    "td3": REPLAY,
    "sac": REPLAY,
    "tqc": REPLAY | {"n_quantiles": 5, "top_quantiles_to_drop_per_net": 1},
}
EVALUATION = {"every": 100, "episodes": 1, "validation_episodes": 1, "test_episodes": 1}
BACKENDS = ("numba", "torch")
COGNITIVE = [f"rlboard/{each}-v0" for each in ("GoNogo", "DelayMatchSample", "PerceptualDecisionMaking")]
MEMORIES = [
    (name, model) for name, entry in ALGORITHMS.items() for model in entry.models if model in MEMORY_MODELS
]
CASES = [
    *(
        (name, "mlp", backend, "CartPole-v1" if "discrete" in entry.action_spaces else "Pendulum-v1")
        for name, entry in ALGORITHMS.items()
        for backend in BACKENDS
    ),
    *(
        (*pair, "torch", env)
        for pair, env in zip(
            MEMORIES, itertools.cycle([*COGNITIVE, "rlboard/CartPoleNoVel-v1"]), strict=False
        )
    ),
    *((name, "mlp", backend, "rlboard/Tennis-v0") for name in ("ppo", "td3") for backend in BACKENDS),
    *((name, "mlp", backend, "Relay-v0") for name in ("dqn", "a2c") for backend in BACKENDS),
    ("ppo", "gru", "torch", "Relay-v0"),
    ("dqn", "mlp", "numba", "Acrobot-v1"),
    ("a2c", "mlp", "numba", "MountainCar-v0"),
    ("ppo", "mlp", "numba", "MountainCarContinuous-v0"),
    ("ppo", "mlp", "numba", "LunarLander-v3"),
    ("sac", "mlp", "numba", "Hopper-v5"),
]


class Killed(LeaseLost):
    """Ends training with no chance to save."""


def spec_of(algorithm, model="mlp", backend="auto", env="CartPole-v1", **params):
    params = PARAMS[algorithm] | {"hidden_dim": 8, "n_envs": 2, "learning_rate_schedule": "linear"} | params
    if model != "mlp":
        params |= {"sequence_length": 5}
    spec = {"env": env, "algorithm": algorithm, "model": model, "backend": backend, "preset": False}
    if env.endswith(("-v1", "-v3", "-v5")) or env.startswith("Mountain"):
        spec["env_kwargs"] = {"max_episode_steps": 31}
    return spec | {"steps": 400, "log_every": 50, "params": params, "evaluation": EVALUATION}


def stop_after(calls):
    """It is asked at each step of training and of evaluation."""
    count = itertools.count()
    return lambda: next(count) >= calls


def stop(folder, calls):
    with pytest.raises(Stopped):
        train_in(folder, should_stop=stop_after(calls))
    return state_steps(folder)[0]


def kill(folder, at_row):
    def report(step, row):
        if step >= at_row:
            raise Killed

    with pytest.raises(Killed):
        train_in(folder, report=report)


def result(folder):
    return weights_of(folder), weights_of(folder, "best"), rows_without_times(folder), read_index(folder)


def warnings_of(folder):
    return [warning for event in read_events(folder) for warning in event.warnings]


def slow_but_for_the_plainest(case):
    algorithm, _, backend, env = case
    is_quick = env in ("CartPole-v1", "Pendulum-v1") and (backend == "numba" or algorithm == "ppo")
    return case if is_quick else pytest.param(*case, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("algorithm", "model", "backend", "env"), list(map(slow_but_for_the_plainest, CASES))
)
def test_stops_and_kills_change_no_bit(tmp_path, monkeypatch, algorithm, model, backend, env):
    monkeypatch.chdir(tmp_path)
    spec = spec_of(algorithm, model, backend, env)
    alone, folder = train_here(tmp_path, spec), new_folder(tmp_path, spec)
    # In the first episode; in the first evaluation, whose row is then still to write; and in later episodes.
    assert [stop(folder, 3), stop(folder, 49)] == [6, 100]
    kill(folder, at_row=200)
    later = [stop(folder, 77)]
    kill(folder, at_row=350)
    later.append(stop(folder, 11))
    assert 100 < later[0] <= later[1] < 400
    assert result(train_in(folder)) == result(alone)
    assert warnings_of(folder) == []
    assert state_steps(folder) == [400]


def test_a_run_that_is_killed_at_its_very_end_is_not_trained_or_tested_again(tmp_path):
    folder = train_here(tmp_path, QUICK)
    before = read_rows(folder), result(folder)
    assert (read_rows(train_in(folder)), result(folder)) == before
    assert not (folder / "attempts").exists()


def test_what_came_after_the_checkpoint_moves_to_attempts(tmp_path):
    folder = new_folder(tmp_path, spec_of("ppo"))
    assert stop(folder, 30) == 60
    kill(folder, at_row=200)
    for step in state_steps(folder):
        if step > 60:
            state_path(folder, step).unlink()
    with (folder / "metrics.jsonl").open("ab", buffering=0) as stale_writer:
        stale_writer.write(b'{"step": 250, "half a ro')
        before = (folder / "metrics.jsonl").read_bytes()
        assert stop(folder, 0) == 60
        stale_writer.write(b'w": 1}\n')
    assert [row["step"] for row in read_rows(folder)] == [50]
    assert (folder / "attempts/1/metrics.jsonl").read_bytes().startswith(before)
    assert load_policy(folder / "attempts/1/checkpoints/step-200.safetensors").step == 200
    assert [each.step for each in read_index(folder).checkpoints] == [60]
    assert load_policy(state_path(folder, 60)).step == 60


def flip_a_bit(path, at=-5):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        lambda path: flip_a_bit(path, path.read_bytes().index(b"row_step") + 12),
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: path.write_bytes(b""),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, damage):
    spec = spec_of("dqn")
    folder = new_folder(tmp_path, spec)
    stop(folder, 30)
    damage(state_path(folder, step := stop(folder, 90)))
    assert result(train_in(folder)) == result(train_here(tmp_path, spec))
    assert warnings_of(folder) == [f"the full checkpoint of step {step} was damaged, and could not be used"]


def test_with_no_full_checkpoint_it_goes_on_from_its_weights_and_says_so(tmp_path):
    folder = new_folder(tmp_path, spec_of("ppo"))
    step = stop(folder, 120)
    shutil.rmtree(folder / "checkpoints/state")
    before, weights = read_rows(folder), weights_of(folder)
    assert (stop(folder, 0), weights_of(folder)) == (step, weights)
    rows = read_rows(train_in(folder))
    assert rows[: len(before)] == before
    assert [row["step"] for row in rows] == list(range(50, 401, 50))
    assert [row["episodes"] for row in rows] == sorted(row["episodes"] for row in rows)
    assert "from its weights alone" in warnings_of(folder)[0]


def test_going_on_from_weights_alone_keeps_the_step_at_which_it_was_solved(tmp_path):
    folder = train_here(tmp_path, QUICK)
    update_status(folder, solved_step=300)
    shutil.rmtree(folder / "checkpoints/state")
    add_command(folder, "extend", steps=700)
    assert read_status(train_in(folder)).solved_step == 300


def test_damaged_weights_are_not_chosen_as_the_best(tmp_path):
    def report(step, row):
        if step == 350:
            flip_a_bit(checkpoint_path(folder, read_index(folder).best))

    folder = new_folder(tmp_path, spec_of("a2c"))
    train_in(folder, report=report)
    assert "was damaged, and has been dropped" in read_status(folder).warnings[0]
    assert load_policy(folder / "checkpoints/best.safetensors").step == read_index(folder).best


def test_a_checkpoint_from_a_later_release_is_left_as_it_is(tmp_path, monkeypatch):
    folder = new_folder(tmp_path, QUICK)
    with monkeypatch.context() as patch:
        patch.setattr(full, "FORMAT_VERSION", 99)
        step = stop(folder, 30)
    with pytest.raises(RlboardError, match="upgrade rlboard"):
        train_in(folder)
    assert state_steps(folder)[0] == step


def test_an_episode_that_cannot_be_replayed_begins_again(tmp_path):
    folder = new_folder(tmp_path, QUICK | {"env": "GlobalRandom-v0"})
    stop(folder, 25)
    assert read_rows(train_in(folder))[-1]["step"] == 600
    assert warnings_of(folder) == ["at step 25 the episodes under way could not be restored, and began again"]


def test_a_worker_that_has_been_replaced_writes_no_checkpoint(tmp_path):
    def fence():
        if replaced:
            raise LeaseLost

    def report(step, row):
        if step == 210:
            replaced.update({path: path.read_bytes() for path in folder.glob("checkpoints/**/*.*")})

    folder, replaced = new_folder(tmp_path, QUICK), {}
    with pytest.raises(LeaseLost):
        train_in(folder, report=report, hooks=WorkerHooks(fence=fence))
    assert {path: path.read_bytes() for path in folder.glob("checkpoints/**/*.*")} == replaced


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.slow
def test_an_extended_run_ends_as_a_longer_one_where_nothing_is_scheduled(tmp_path, algorithm, backend):
    steady = {
        "dqn": {"exploration_fraction": 0},
        "ppo": {"n_steps": 25, "clip_range_schedule": "constant"},
        "a2c": {"n_steps": 25},
        "ddpg": {"noise_std_schedule": "constant"},
    }.get(algorithm, {})
    steady |= {"learning_rate_schedule": "constant"} | (
        {"buffer_size": 300} if "n_steps" not in steady else {}
    )
    spec = spec_of(
        algorithm, "mlp", backend, "CartPole-v1" if algorithm == "dqn" else "Pendulum-v1", **steady
    )
    folder = train_here(tmp_path, spec | {"steps": 200})
    best = read_index(folder).find("best")
    add_command(folder, "extend", steps=400)
    assert weights_of(train_in(folder)) == weights_of(train_here(tmp_path, spec))
    assert [row["step"] for row in read_rows(folder) if "test_return" in row] == [200, 400]
    kept = read_index(folder).find(str(best.step))
    assert (kept.sha256, kept.pinned) == (best.sha256, True)


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_change_of_parameters_takes_effect_at_its_step_and_outlives_a_kill(tmp_path, backend):
    def changed(**params):
        folder = new_folder(tmp_path, spec_of("ppo", backend=backend, learning_rate_schedule="constant"))
        assert stop(folder, 35) == 70
        add_command(folder, "params", params=params)
        return folder

    folder = changed(learning_rate=0.01)
    kill(folder, at_row=250)
    rates = [row["learning_rate"] for row in read_rows(train_in(folder))]
    assert rates == [0.0003] + [0.01] * 7
    assert [(each.label, each.step) for each in read_events(folder)] == [("learning_rate=0.01", 70)]
    assert weights_of(folder) == weights_of(train_in(changed(learning_rate=0.01)))

    # Building the algorithm anew loses nothing, and what the kernels had bound follows too.
    def actor(folder):
        return load_policy(folder / "checkpoints/latest.safetensors").network.linears[0].weight

    alone = train_here(tmp_path, spec_of("ppo", backend=backend, learning_rate_schedule="constant"))
    assert torch.equal(actor(train_in(changed(ent_coef=0.0))), actor(alone))
    assert not torch.equal(actor(train_in(changed(ent_coef=0.5))), actor(alone))


def test_checkpoints_and_evaluations_on_request_leave_training_as_it_was(tmp_path):
    def report(step, row):
        for kind in {50: ["checkpoint", "evaluate", "evaluate"]}.get(step, []):
            add_command(folder, kind)

    spec = spec_of("dqn")
    folder = new_folder(tmp_path, spec)
    assert weights_of(train_in(folder, report=report)) == weights_of(train_here(tmp_path, spec))
    events = [(each.kind, each.step) for each in read_events(folder)]
    assert events == [("checkpoint", 50), ("evaluate", 52), ("evaluate", 54)]
    assert [row["step"] for row in read_rows(folder) if "eval_return" in row] == [52, 54, 100, 200, 300, 400]
    assert load_policy(checkpoint_path(folder, 50)).step == 50


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_run_that_diverges_keeps_its_last_good_weights(tmp_path, algorithm, backend):
    kwargs = {"fault": "nan", "continuous": algorithm != "dqn"}
    spec = spec_of(algorithm, "mlp", backend, "Toy-v0") | {
        "env_kwargs": kwargs,
        "evaluation": {"every": 1000},
    }
    folder = new_folder(tmp_path, spec)
    with pytest.raises(RlboardError, match="diverged: the loss is nan"):
        train_in(folder)
    policy = load_policy(folder / "checkpoints/best.safetensors")
    assert 200 <= policy.step < 400
    assert all(each.isfinite().all() for each in policy.network.parameters())


def test_weights_are_not_saved_with_statistics_that_are_not_finite(tmp_path):
    params = {"n_steps": 1000, "normalize_observations": True}
    evaluation = {"every": 0, "test_episodes": 0}
    folder = new_folder(
        tmp_path, QUICK | {"params": params, "env_kwargs": {"fault": "blind"}, "evaluation": evaluation}
    )
    with pytest.raises(RlboardError, match="no longer finite"):
        train_in(folder)
    assert read_index(folder).latest == 90


def test_state_is_put_back_into_the_arrays_that_are_there():
    class Learner:
        STATE_FIELDS = ("_table", "count", "episodes", "random")

        def __init__(self):
            self._table, self.count, self.episodes = np.zeros(4), 0, [[], []]
            self.random = np.random.default_rng(0)

        def rows_in_use(self):
            return {"_table": self.count}

    old, new = Learner(), Learner()
    old._table[:2], old.count, old.episodes[1] = (5, 6), 2, [(np.float32([1]), 2.0)]
    old.random.random()
    saved, table = capture.capture(old), new._table
    assert saved["table"].tolist() == [5, 6]
    capture.restore(new, saved, torch.device("cpu"))
    assert (new._table is table, table.tolist(), new.episodes) == (True, [5, 6, 0, 0], [[], [[[1], 2.0]]])
    assert new.random.random() == old.random.random()
    with pytest.raises(TypeError, match="a set cannot be saved"):
        capture.capture(type("Odd", (), {"STATE_FIELDS": ("x",), "x": {1}})())
