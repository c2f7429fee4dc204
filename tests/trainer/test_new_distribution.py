"""The contract for a new action distribution: it is one file, and one line in `ACTION_DISTRIBUTIONS`."""

import itertools

import pytest

from harness import new_folder, read_rows, train_here, train_in, weights_of
from rlboard import load_policy
from rlboard.spec.spaces import ACTION_DISTRIBUTIONS
from rlboard.trainer.run.loop import Stopped


@pytest.fixture(autouse=True)
def _table(monkeypatch):
    monkeypatch.setitem(ACTION_DISTRIBUTIONS, "multi_binary", "bernoulli:Bernoulli")


def spec_of(algorithm="ppo", **fields):
    fields = {"backend": "torch"} | fields
    params = {"n_envs": 4, "n_steps": 8, "learning_rate": 0.02, "gamma": 0.0, "hidden_dim": 8}
    params |= {"n_epochs": 2} if algorithm == "ppo" else {}
    evaluation = {"every": 800, "episodes": 1, "validation_episodes": 1, "test_episodes": 10}
    spec = {"env": "Keyboard-v0", "algorithm": algorithm, "steps": 800}
    return spec | {"params": params, "evaluation": evaluation} | fields


@pytest.mark.parametrize(("algorithm", "model"), [("ppo", "mlp"), ("a2c", "gru")])
def test_it_learns_and_its_weights_play(tmp_path, algorithm, model):
    folder = train_here(tmp_path, spec_of(algorithm, model=model))
    assert read_rows(folder)[-1]["test_return"] >= 8.5
    policy = load_policy(folder / "checkpoints/best.safetensors")
    assert policy.action_space.contains(action := policy.act([0.9]))
    assert action.tolist() == [1, 0, 1]


def test_it_resumes_exactly(tmp_path):
    spec, calls = spec_of(steps=120), itertools.count()
    with pytest.raises(Stopped):
        train_in(folder := new_folder(tmp_path, spec), should_stop=lambda: next(calls) == 13)
    assert weights_of(train_in(folder)) == weights_of(train_here(tmp_path, spec))
