"""The contract for a new way of stepping environments: it is one file, and one line in `ENV_BATCHES`."""

import itertools

import pytest

import toy_envs
from harness import new_folder, read_rows, rows_without_times, train_in, weights_of
from rlboard import make_env
from rlboard.rundir.commands import read_events
from rlboard.rundir.status import read_status
from rlboard.trainer.envs.batch import ENV_BATCHES
from rlboard.trainer.run.loop import Stopped
from stepping import new_batch

PARAMS = {
    "ppo": {"n_steps": 8, "n_epochs": 2},
    "dqn": {"learning_starts": 16, "batch_size": 16, "train_freq": 1},
}


@pytest.fixture(autouse=True)
def _table(monkeypatch):
    monkeypatch.setitem(ENV_BATCHES, "vectorized_toy", "vectorized_toy:VectorizedToy")


def folder_of(data, algorithm, backend, steps):
    params = PARAMS[algorithm] | {"n_envs": 4, "learning_rate": 0.02, "gamma": 0.0, "hidden_dim": 8}
    evaluation = {"every": steps // 2, "episodes": 1, "validation_episodes": 1, "test_episodes": 10}
    spec = {"env": "Toy-v0", "algorithm": algorithm, "backend": backend, "steps": steps, "log_every": 40}
    return new_folder(data, spec | {"params": params, "evaluation": evaluation})


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_it_trains_and_evaluates_with_no_step_of_gymnasium(tmp_path, monkeypatch, backend):
    folder = folder_of(tmp_path, "ppo", backend, steps=800)
    monkeypatch.setattr(toy_envs.Toy, "step", None)
    last_row = read_rows(train_in(folder))[-1]
    assert read_status(folder).backend == backend
    assert last_row["episodes"] == 80
    assert last_row["test_return"] >= 8.5


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_it_resumes_exactly(tmp_path, algorithm, backend):
    alone, resumed = (folder_of(tmp_path, algorithm, backend, steps=120) for _ in range(2))
    calls = itertools.count()
    with pytest.raises(Stopped):
        train_in(resumed, should_stop=lambda: next(calls) == 13)
    assert weights_of(train_in(resumed)) == weights_of(train_in(alone))
    assert rows_without_times(resumed) == rows_without_times(alone)
    assert not any(event.warnings for event in read_events(resumed))


@pytest.mark.parametrize(
    ("env", "expected"),
    [("Toy-v0", "VectorizedToy"), ("CartPole-v1", "SerialEnvs"), ("Relay-v0", "SelfPlayEnvs")],
)
def test_other_environments_are_stepped_as_before(env, expected):
    assert type(new_batch(lambda: make_env(env))).__name__ == expected
