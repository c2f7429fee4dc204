"""The tuned path against torch's autograd, on the same experience and the same random numbers."""

import pkgutil
import tracemalloc

import numpy as np
import pytest
import torch

import toy_envs  # noqa: F401
from harness import read_rows, train_here
from rlboard import InvalidInput, make_env
from rlboard.rundir.status import read_status
from rlboard.spec.algorithms import ALGORITHMS, TUNED
from rlboard.spec.environments import players_of
from rlboard.trainer.algorithms import dqn, off_policy
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.envs.parallel import ParallelEnvs
from rlboard.trainer.envs.self_play import SelfPlayEnvs
from rlboard.trainer.kernels.experience import pick
from rlboard.trainer.tuned.flat import Optimiser

STEPS = 72
POLE, PENDULUM = ("CartPole-v1", {"max_episode_steps": 13}), ("Pendulum-v1", {"max_episode_steps": 7})
LANDER = ("LunarLanderContinuous-v3", {"max_episode_steps": 9})
RELAY, BOX_RELAY = ("Relay-v0", {}), ("Relay-v0", {"continuous": True})
REPLAY = {"learning_starts": 20, "batch_size": 13, "buffer_size": 31, "train_freq": 3, "gradient_steps": 2}
ROLLOUT = {"n_steps": 11, "ent_coef": 0.05, "learning_rate_schedule": "linear"}
NORMALISED = {"normalize_observations": True, "normalize_rewards": True}
EPOCHS = {**ROLLOUT, "batch_size": 7, "n_epochs": 3, "clip_range": 0.02, "clip_range_schedule": "linear"}
CASES = [
    ("dqn", POLE, REPLAY | {"target_sync_updates": 3, "learning_rate_schedule": "linear"}),
    ("dqn", RELAY, REPLAY | {"double_q": True, "max_grad_norm": 0.05, "activation": "tanh"}),
    ("dqn", POLE, REPLAY | {"net_arch": [], "n_envs": 1, "utd": 0.5}),
    ("ppo", POLE, EPOCHS),
    ("ppo", LANDER, EPOCHS | NORMALISED | {"log_std_init": -0.5}),
    ("ppo", RELAY, EPOCHS | NORMALISED | {"activation": "relu", "normalize_advantage": False}),
    ("a2c", ("Acrobot-v1", {"max_episode_steps": 8}), ROLLOUT | NORMALISED),
    ("a2c", BOX_RELAY, ROLLOUT | {"use_rms_prop": False, "normalize_advantage": True, "gae_lambda": 0.7}),
    ("ddpg", PENDULUM, REPLAY | {"noise_type": "ornstein-uhlenbeck", "noise_std": 2, "tau": 0.3}),
    ("td3", LANDER, REPLAY | {"policy_delay": 3, "target_policy_noise": 0.6, "tau": 0.3}),
    ("td3", BOX_RELAY, REPLAY | {"activation": "tanh", "max_grad_norm": 0.1}),
    ("sac", LANDER, REPLAY | {"tau": 0.3}),
    ("sac", BOX_RELAY, REPLAY | {"ent_coef": 0.3, "activation": "tanh"}),
]


def build(implementation, name, env, params):
    params = ALGORITHMS[name].params.parse({"n_envs": 2, "net_arch": [70, 19]} | params)
    envs = [make_env(*env) for _ in range(params.n_envs)]
    envs = (SelfPlayEnvs if players_of(envs[0]) else ParallelEnvs)(envs, seed=1)
    torch.manual_seed(0)
    task = Task(envs.coder, STEPS, 2, torch.device("cpu"), len(envs.observations))
    return pkgutil.resolve_name(implementation)(params, task), envs, params


def picks(seed, update, size, batch_size):
    pick(chosen := np.zeros(batch_size, np.int64), seed, update, size)
    return chosen


def assert_close(got, expected, tolerance, name):
    got, expected = np.asarray(got), np.asarray(expected)
    assert np.abs(got - expected).max() <= tolerance * np.abs(expected).max() + 1e-7, name


@pytest.mark.parametrize(("name", "env", "params"), CASES)
def test_actions_losses_gradients_and_weights_are_those_of_autograd(monkeypatch, name, env, params):
    for module in (dqn, off_policy):
        monkeypatch.setattr(module, "sample_indices", picks)
    tuned, envs, parsed = build(TUNED[name], name, env, params)
    plain, twins, _ = build(ALGORITHMS[name].implementation, name, env, params)
    first = {key: next(each.parameters(), torch.ones(1)).clone() for key, each in plain.networks.items()}
    rounds = 0
    for step in range(0, STEPS, parsed.n_envs):
        choices, wanted = tuned.act(envs.observations, step), plain.act(twins.observations, step)
        # DQN alone draws its random actions in another way.
        if name != "dqn":
            assert choices == pytest.approx(wanted, abs=1e-4)
        outcome = twins.step(choices.astype(wanted.dtype))
        learned = tuned.learn(envs.step(choices, tuned.outcome), step + parsed.n_envs)
        expected = plain.learn(outcome, step + parsed.n_envs)
        assert learned == pytest.approx(expected, rel=2e-4, abs=2e-6)
        rounds += bool(expected)
        for key, network in plain.networks.items() if expected else ():
            compare_networks(tuned, key, network, parsed.max_grad_norm)
    assert rounds >= 4
    for key in {"q", "actor", "critic"} & first.keys():
        assert (next(tuned.networks[key].parameters()) - first[key]).abs().max() > 1e-4
    if moments := getattr(plain, "observation_moments", None):
        for key, value in vars(moments).items():
            assert getattr(tuned.observation_moments, key) == pytest.approx(value)


def compare_networks(tuned, key, network, max_grad_norm):
    weights = tuned.weights.get(key) if isinstance(tuned.weights, dict) else tuned.weights
    for (name, theirs), ours in zip(
        network.named_parameters(), tuned.networks[key].parameters(), strict=True
    ):
        # Adam moves a weight by about its learning rate, of 1e-4 or more, however small the gradient.
        assert (ours - theirs).abs().max() < 1e-5, f"{key}.{name}"
        if theirs.grad is not None:
            start = (ours.data_ptr() - weights.values.ctypes.data) // 4
            gradient = weights.gradient[start : start + ours.numel()].reshape(ours.shape[::-1]).T
            clip = min(1, max_grad_norm / (np.linalg.norm(weights.gradient) + 1e-6))
            assert_close(clip * gradient, theirs.grad, 1e-3, f"gradient of {key}.{name}")


def test_dqn_explores_uniformly_as_often_as_epsilon_says():
    params = {"n_envs": 200, "learning_starts": 0, "exploration_fraction": 0, "exploration_final_eps": 0.3}
    tuned, envs, _ = build(TUNED["dqn"], "dqn", ("Acrobot-v1", {}), params)
    seen = np.tile(envs.observations[:1], (200, 1))
    choices = np.concatenate([tuned.act(seen, 1).astype(int) for _ in range(100)])
    shares = np.full(3, 0.1)
    shares[tuned.networks["q"](torch.from_numpy(seen[0])).argmax()] = 0.8
    assert np.bincount(choices) / len(choices) == pytest.approx(shares, abs=0.01)


@pytest.mark.parametrize(("name", "env", "params"), [CASES[n] for n in (0, 3, 4, 6, 8, 9, 11)])
def test_steps_make_no_array_of_a_batch_or_a_layer(name, env, params):
    """Python's own numbers and views are all that come and go."""
    params = params | {"net_arch": [256, 256]}
    tuned, envs, _ = build(TUNED[name], name, env, params)
    most = 0
    for step in range(0, STEPS, 2):
        outcome = envs.step(tuned.act(envs.observations, step), tuned.outcome)
        assert outcome is tuned.outcome
        tracemalloc.start()
        tuned.learn(outcome, step + 2)
        tuned.act(envs.observations, step)
        most = max(most, tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert most < 7 * 256 * 4


@pytest.mark.parametrize(
    ("fields", "took"),
    [
        ({}, "numba"),
        ({"backend": "torch"}, "torch"),
        ({"backend": "numba"}, "numba"),
        ({"model": "gru"}, "torch"),
    ],
)
def test_the_run_records_its_path_and_the_time_of_each_phase(tmp_path, monkeypatch, fields, took):
    steps = []
    descend = Optimiser.descend
    monkeypatch.setattr(Optimiser, "descend", lambda *given: steps.append(descend(*given)))
    spec = {"env": "Toy-v0", "algorithm": "a2c", "steps": 40, "env_kwargs": {"delay": 0.002}}
    spec["evaluation"] = {"every": 20, "episodes": 3, "validation_episodes": 1, "test_episodes": 0}
    folder = train_here(tmp_path, spec | fields)
    assert (read_status(folder).backend, len(steps)) == (took, 8 * (took == "numba"))
    last = read_rows(folder)[-1]
    seconds = {key.removeprefix("seconds/"): value for key, value in last.items() if "seconds/" in key}
    assert list(seconds) == ["environment", "acting", "learning", "evaluation", "writing"]
    # The environment sleeps in each step: 40 in training, and 80 in evaluation.
    assert min(seconds["environment"] / 40, seconds["evaluation"] / 80) >= 0.002
    assert seconds["writing"] > 0


@pytest.mark.parametrize(
    ("fields", "says"), [({"model": "lstm"}, "only mlp, not lstm"), ({"device": "cuda"}, "only on the CPU")]
)
def test_asking_for_the_tuned_path_where_it_does_not_apply_is_refused(tmp_path, fields, says):
    with pytest.raises(InvalidInput, match=f"backend: numba .*{says}"):
        train_here(tmp_path, {"env": "Toy-v0", "algorithm": "ppo", "backend": "numba"} | fields)
