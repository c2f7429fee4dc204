"""What every algorithm must do."""

import gymnasium
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from harness import read_rows, train_here
from rlboard import RlboardError, load_policy
from rlboard.rundir.checkpoints import read_index
from rlboard.spec.algorithms import ALGORITHMS
from rlboard.trainer.evaluation import play
from rlboard.trainer.networks.mlp import Mlp
from rlboard.trainer.weights import named

PARAMS = {
    "dqn": {"learning_rate": 0.01, "net_arch": [16], "train_freq": 2, "target_sync_updates": 10},
    "ppo": {"learning_rate": 0.01, "net_arch": [16], "n_steps": 32, "n_epochs": 4},
}
SMALL = {"every": 500, "episodes": 3, "validation_episodes": 3, "test_episodes": 20}
OFF = {"every": 0, "test_episodes": 0}
CLOCKS = {"time", "steps_per_second"}


@pytest.fixture(params=ALGORITHMS)
def train(request, tmp_path):
    def train(env="Toy-v0", params=None, **fields):
        params = PARAMS[request.param] | {"n_envs": 2, "gamma": 0.5} | (params or {})
        spec = {"env": env, "algorithm": request.param, "steps": 2000, "params": params, "evaluation": SMALL}
        return train_here(tmp_path, spec | fields)

    return train


def weights(folder, which="latest"):
    return folder / "checkpoints" / f"{which}.safetensors"


def outcome(folder, without=CLOCKS):
    rows = [{key: value for key, value in row.items() if key not in without} for row in read_rows(folder)]
    return rows, weights(folder).read_bytes()


@pytest.mark.parametrize("env", ["Toy-v0", "Structured-v0"])
def test_it_learns_and_its_file_plays_as_well(train, env):
    folder = train(env)
    assert read_rows(folder)[-1]["test_return"] >= 9
    policy = load_policy(weights(folder, "best"))
    assert np.mean([total for total, _ in play(policy, gymnasium.make(env), 20, seed=0)]) >= 9


@pytest.mark.parametrize("env", ["Toy-v0", "GlobalRandom-v0"])
def test_the_seed_decides_the_metrics_and_the_weights(train, env):
    first, again, other = (outcome(train(env, seed=seed, steps=600)) for seed in (3, 3, 4))
    assert first == again
    assert first[0] != other[0]


def test_evaluation_never_changes_training(train):
    scored = CLOCKS | {"eval_return", "test_return"}
    on, off = (outcome(train("GlobalRandom-v0", evaluation=each), scored) for each in (SMALL, OFF))
    assert on == off


@pytest.mark.parametrize(("terminates", "value"), [(True, 1), (False, 2)])
def test_truncation_bootstraps_and_termination_does_not(train, terminates, value):
    """With a reward of 1 for ever and gamma 0.5, the value is 2."""
    params = {"activation": "tanh", "learning_rate_schedule": "linear"}
    tensors = load_file(weights(train("Constant-v0", params, env_kwargs={"terminates": terminates})))
    state = named(tensors, "critic") or named(tensors, "q")
    network = Mlp(1, [16], len(state["layers.1.bias"]), "tanh")
    network.load_state_dict(state)
    assert network(torch.ones(1)).max().item() == pytest.approx(value, abs=0.05)


def test_steps_only_rise_and_end_at_the_budget(train):
    rows = read_rows(train(steps=1010))
    steps = [row["step"] for row in rows]
    assert steps == sorted(set(steps))
    assert [row["step"] for row in rows if "eval_return" in row] == [500, 1000, 1010]
    assert rows[-1]["episode_length"] == 10


def test_a_reward_that_is_not_finite_fails_the_run_and_keeps_good_weights(train, tmp_path):
    with pytest.raises(RlboardError, match="diverged"):
        train(env_kwargs={"fault": "nan"}, evaluation=OFF)
    [folder] = (tmp_path / "runs").iterdir()
    assert read_index(folder).latest >= 100
    assert all(tensor.isfinite().all() for tensor in load_file(weights(folder)).values())
