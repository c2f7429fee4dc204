"""The compiled backend against torch's autograd, on the same experience and the same random numbers."""

import json
import pkgutil
import tracemalloc

import numpy as np
import pytest
import torch
from safetensors.torch import load

import masked_envs  # noqa: F401
import toy_envs  # noqa: F401
from harness import new_folder, read_rows, train_here, train_in, weights_of
from rlboard import InvalidInput, make_env
from rlboard.rundir.commands import read_events
from rlboard.rundir.status import read_status
from rlboard.spec.algorithms import ALGORITHMS, COMPILED
from rlboard.trainer.algorithms import continuous, dqn
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.compiled.optimizer import FlatOptimizer
from rlboard.trainer.kernels.buffers import sample_indices
from rlboard.trainer.run.loop import Stopped
from rlboard.trainer.run.masked_steps import MaskedSteps
from stepping import new_batch, step_envs

STEPS = 72
POLE, PENDULUM = ("CartPole-v1", {"max_episode_steps": 13}), ("Pendulum-v1", {"max_episode_steps": 7})
LANDER = ("LunarLanderContinuous-v3", {"max_episode_steps": 9})
RELAY, BOX_RELAY = ("Relay-v0", {}), ("Relay-v0", {"continuous": True})
REPLAY = {"learning_starts": 20, "batch_size": 13, "buffer_size": 31, "train_freq": 3, "gradient_steps": 2}
ROLLOUT = {"n_steps": 11, "ent_coef": 0.05, "learning_rate_schedule": "linear"}
NORMALISED = {"normalize_observations": True, "normalize_rewards": True}
EPOCHS = {**ROLLOUT, "batch_size": 7, "n_epochs": 3, "clip_range": 0.02, "clip_range_schedule": "linear"}
SAC_SDE = {"use_sde": True, "log_std_init": -1}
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
    ("sac", BOX_RELAY, REPLAY | {"ent_coef": 0.3, "activation": "tanh", "n_critics": 1}),
    ("tqc", LANDER, REPLAY | SAC_SDE | {"tau": 0.3}),
]
MASKED = {"action_masks": True}
CHOICES = [
    ("dqn", ("Doors-v0", {}), REPLAY | MASKED),
    ("dqn", ("Doors-v0", {}), REPLAY | MASKED | {"double_q": True}),
    ("ppo", ("Doors-v0", {}), EPOCHS | MASKED),
    ("ppo", ("Doors-v0", {"actions": "multi_discrete"}), EPOCHS | MASKED),
    ("ppo", ("Doors-v0", {"actions": "multi_binary"}), EPOCHS | MASKED),
    ("a2c", ("Doors-v0", {"actions": "multi_discrete", "place": "nowhere"}), ROLLOUT),
    ("a2c", ("Doors-v0", {"actions": "multi_binary", "place": "nowhere"}), ROLLOUT),
]
SDE = {"use_sde": True, "sde_sample_freq": 4, "log_std_init": -1}
OPTIONS = [
    ("ppo", LANDER, EPOCHS | SDE | {"ortho_init": False, "critic_net_arch": [9], "clip_range_vf": 0.002}),
    ("a2c", LANDER, ROLLOUT | {"use_sde": True, "use_expln": True, "full_std": False, "net_arch": []}),
    ("ppo", POLE, EPOCHS | {"target_kl": 2e-6, "clip_range_vf": 0.01, "clip_range_vf_schedule": "linear"}),
    ("ddpg", PENDULUM, REPLAY | {"n_critics": 3, "critic_net_arch": [5, 6, 7]}),
    ("sac", LANDER, REPLAY | SAC_SDE | {"sde_sample_freq": 2, "clip_mean": 0.1, "activation": "tanh"}),
    ("sac", PENDULUM, REPLAY | SAC_SDE | {"net_arch": [], "use_sde_at_warmup": True, "n_critics": 3}),
    ("tqc", PENDULUM, REPLAY | SAC_SDE | {"net_arch": [4], "use_expln": True, "log_std_init": 0.0005}),
    ("tqc", BOX_RELAY, REPLAY | {"n_critics": 3, "n_quantiles": 4, "n_steps": 3} | NORMALISED),
]


def build(implementation, name, env, params):
    params = ALGORITHMS[name].params.parse({"n_envs": 2, "net_arch": [70, 19]} | params)
    masked = bool(params.action_masks)
    envs = new_batch(lambda: make_env(*env), params.n_envs, seed=1, masked=masked)
    torch.manual_seed(0)
    task = Task(envs.coder, STEPS, 2, torch.device("cpu"), len(envs.observations), masked=masked)
    return pkgutil.resolve_name(implementation)(params, task), envs, params


def picks(seed, update, size, batch_size):
    sample_indices(chosen := np.zeros(batch_size, np.int64), seed, update, size)
    return chosen


def assert_close(got, expected, tolerance, name):
    got, expected = np.asarray(got), np.asarray(expected)
    assert np.abs(got - expected).max() <= tolerance * np.abs(expected).max() + 1e-7, name


@pytest.mark.parametrize(("name", "env", "params"), CASES + CHOICES + OPTIONS)
def test_actions_losses_gradients_and_weights_are_those_of_autograd(monkeypatch, name, env, params):
    for module in (dqn, continuous):
        monkeypatch.setattr(module, "sample_indices", picks)
    compiled, envs, parsed = build(COMPILED[name], name, env, params)
    plain, twins, _ = build(ALGORITHMS[name].implementation, name, env, params)
    first = {key: next(each.parameters(), torch.ones(1)).clone() for key, each in plain.networks.items()}
    ours, theirs = compiled, plain
    if parsed.action_masks:
        ours, theirs = MaskedSteps(compiled, envs), MaskedSteps(plain, twins)
    rounds = 0
    for step in range(0, STEPS, parsed.n_envs):
        choices, wanted = ours.act(envs.observations, step), theirs.act(twins.observations, step)
        # DQN alone draws its random actions in another way.
        if name != "dqn":
            assert choices == pytest.approx(wanted, abs=1e-4)
        outcome = step_envs(twins, choices.astype(wanted.dtype))
        envs.step(choices, compiled.outcome)
        learned = ours.learn(compiled.outcome, step + parsed.n_envs)
        expected = theirs.learn(outcome, step + parsed.n_envs)
        assert learned == pytest.approx(expected, rel=2e-4, abs=2e-6)
        rounds += bool(expected)
        for key, network in plain.networks.items() if expected else ():
            compare_networks(compiled, key, network, parsed.max_grad_norm)
    assert rounds >= 4
    for key in {"q", "actor", "critic"} & first.keys():
        assert (next(compiled.networks[key].parameters()) - first[key]).abs().max() > 1e-4
    if moments := getattr(plain, "observation_moments", None):
        for key, value in vars(moments).items():
            assert getattr(compiled.observation_moments, key) == pytest.approx(value)


def compare_networks(compiled, key, network, max_grad_norm):
    weights = getattr(compiled, "learner", getattr(compiled, "actor_critic", compiled)).weights
    weights = weights[key] if isinstance(weights, dict) else weights
    for (name, theirs), ours in zip(
        network.named_parameters(), compiled.networks[key].parameters(), strict=True
    ):
        # Adam moves a weight by about its learning rate, of 1e-4 or more, however small the gradient.
        assert (ours - theirs).abs().max() < 1e-5, f"{key}.{name}"
        if theirs.grad is not None:
            gradient = weights.view(weights.gradient, ours).numpy()
            clip = min(1, max_grad_norm / (np.linalg.norm(weights.gradient) + 1e-6))
            assert_close(clip * gradient, theirs.grad, 1e-3, f"gradient of {key}.{name}")


def crossings():
    """Each algorithm goes both ways. One that has several cases takes them in turns."""
    ways = [("numba", "torch"), ("torch", "numba")]
    for name in dict.fromkeys(case[0] for case in CASES):
        cases = [case for case in CASES if case[0] == name]
        for turn in range(max(len(cases), 2)):
            yield (*cases[turn % len(cases)], *ways[turn % 2])


@pytest.mark.parametrize(("name", "env", "params", "first", "then"), list(crossings()))
@pytest.mark.slow
def test_a_run_that_was_paused_on_one_backend_goes_on_on_the_other(
    tmp_path, monkeypatch, name, env, params, first, then
):
    """It ends with the weights of a run that was left alone, which it could not with a new optimiser."""
    for module in (dqn, continuous):
        monkeypatch.setattr(module, "sample_indices", picks)
    params = {"n_envs": 2, "net_arch": [20, 7], "learning_rate": 0.003} | params
    if name == "dqn":
        # The backends draw DQN's random actions in different ways.
        params |= {"learning_starts": 0, "exploration_initial_eps": 0, "exploration_final_eps": 0}
    spec = {"env": env[0], "env_kwargs": env[1], "algorithm": name, "params": params, "preset": False}
    spec |= {"steps": 100, "backend": first, "evaluation": {"every": 0, "test_episodes": 0}}
    alone, folder = train_here(tmp_path, spec), new_folder(tmp_path, spec)
    rows = []
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: 50 in rows, report=lambda step, row: rows.append(step))
    paused = load(weights_of(folder))
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"backend": then}))

    ended = load(weights_of(train_in(folder)))
    assert (read_status(folder).backend, read_events(folder)) == (then, [])
    torch.testing.assert_close(ended, load(weights_of(alone)), rtol=0, atol=1e-4)
    assert max((ended[key] - paused[key]).abs().max() for key in ended if "layers" in key) > 1e-3


def test_dqn_explores_uniformly_as_often_as_epsilon_says():
    params = {"n_envs": 200, "learning_starts": 0, "exploration_fraction": 0, "exploration_final_eps": 0.3}
    compiled, envs, _ = build(COMPILED["dqn"], "dqn", ("Acrobot-v1", {}), params)
    seen = np.tile(envs.observations[:1], (200, 1))
    choices = np.concatenate([compiled.act(seen, 1).astype(int) for _ in range(100)])
    shares = np.full(3, 0.1)
    shares[compiled.networks["q"](torch.from_numpy(seen[0])).argmax()] = 0.8
    assert np.bincount(choices) / len(choices) == pytest.approx(shares, abs=0.01)


@pytest.mark.parametrize(("name", "env", "params"), [CASES[n] for n in (0, 3, 4, 6, 8, 9, 11)])
def test_steps_make_no_array_of_a_batch_or_a_layer(name, env, params):
    """Python's own numbers and views are all that come and go."""
    params = params | {"net_arch": [256, 256]}
    compiled, envs, _ = build(COMPILED[name], name, env, params)
    most = 0
    for step in range(0, STEPS, 2):
        outcome = compiled.outcome
        envs.step(compiled.act(envs.observations, step), outcome)
        tracemalloc.start()
        compiled.learn(outcome, step + 2)
        compiled.act(envs.observations, step)
        most = max(most, tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert most < 7 * 256 * 4


@pytest.mark.parametrize(
    ("fields", "took"),
    [
        ({}, "numba"),
        ({"backend": "torch"}, "torch"),
        ({"backend": "numba"}, "numba"),
        ({"model": "gru", "params": {"n_steps": 5}}, "numba"),
    ],
)
def test_the_run_records_its_backend_and_the_time_of_each_phase(tmp_path, monkeypatch, fields, took):
    steps = []
    step = FlatOptimizer.step
    monkeypatch.setattr(FlatOptimizer, "step", lambda *given: steps.append(step(*given)))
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
    ("fields", "says"),
    [
        ({"env": "rlboard/Harvest-v0", "model": "impala"}, "mpn-frozen, not impala"),
        ({"device": "cuda"}, "only on the CPU"),
    ],
)
def test_asking_for_the_compiled_backend_where_it_does_not_apply_is_refused(tmp_path, fields, says):
    with pytest.raises(InvalidInput, match=f"backend: numba .*{says}"):
        train_here(tmp_path, {"env": "Toy-v0", "algorithm": "ppo", "backend": "numba"} | fields)
