"""gSDE, `ortho_init`, `critic_net_arch`, `clip_range_vf` and `target_kl` in PPO and A2C."""

import math
import pkgutil

import numpy as np
import pytest
import torch
from gymnasium import spaces
from safetensors.torch import load

import rlboard
from harness import new_folder, train_here, train_in, weights_of
from rlboard.rundir.status import read_status
from rlboard.spec.algorithms import ALGORITHMS, COMPILED
from rlboard.spec.params import PpoParams
from rlboard.trainer.algorithms.actor_critic.feedforward import EvaluatedActions
from rlboard.trainer.algorithms.ppo import PpoLoss
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.checkpoints.weights import dump_weights, read_weights
from rlboard.trainer.distributions.sde_gaussian import SdeGaussian
from rlboard.trainer.run import loop
from stepping import new_batch, step_envs

SDE = {"use_sde": True, "sde_sample_freq": 4, "log_std_init": -1}


def build(implementation, name, env, params):
    envs = new_batch(lambda: rlboard.make_env(env), 2, seed=1)
    torch.manual_seed(0)
    task = Task(envs.coder, 100, 2, torch.device("cpu"), 2)
    return pkgutil.resolve_name(implementation)(ALGORITHMS[name].params(n_envs=2, **params), task), envs


def spec_of(algorithm, params, steps):
    params = {"n_envs": 3, "net_arch": [8]} | params
    spec = {
        "env": "Pendulum-v1",
        "env_kwargs": {"max_episode_steps": 7},
        "algorithm": algorithm,
        "steps": steps,
    }
    evaluation = {"every": 27, "episodes": 1, "validation_episodes": 1, "test_episodes": 0}
    return spec | {
        "model": params.pop("model", "mlp"),
        "params": params,
        "preset": False,
        "evaluation": evaluation,
    }


def distribution_of(n_features, n_actions, **params):
    return SdeGaussian(spaces.Box(-1, 1, (n_actions,)), n_features, 2, PpoParams(use_sde=True, **params))


def test_gsde_by_hand():
    distribution = distribution_of(2, 1, log_std_init=math.log(2))
    # The mean is 1, and the features (3, 4) give a deviation of 2 * 5.
    outputs = torch.tensor([[1.0, 3, 4]])
    log_prob, entropy = distribution.log_prob_and_entropy(outputs, torch.tensor([[21.0]]))
    log_scale = math.log(10 * math.sqrt(2 * math.pi))
    assert (log_prob.item(), entropy.item()) == pytest.approx((-2 - log_scale, 0.5 + log_scale))
    wider = torch.tensor([[11.0, 6, 8]])
    assert distribution.kl_divergence(outputs, wider).item() == pytest.approx(math.log(2) - 0.25)
    distribution.matrices.values[:] = [[[1], [2]], [[0], [-1]]]
    assert distribution.sample(outputs.repeat(2, 1).numpy(), None).tolist() == [[12], [-3]]


@pytest.mark.slow
@pytest.mark.parametrize("use_expln", [False, True])
@pytest.mark.parametrize("full_std", [False, True])
def test_gsde_has_the_numbers_of_stable_baselines3(full_std, use_expln):
    from stable_baselines3.common.distributions import StateDependentNoiseDistribution

    torch.manual_seed(0)
    ours = distribution_of(5, 3, full_std=full_std, use_expln=use_expln)
    theirs = StateDependentNoiseDistribution(3, full_std, use_expln)
    _, log_std = theirs.proba_distribution_net(5)
    ours.log_std.data.copy_(log_std.data.normal_())
    outputs, actions = torch.randn(7, 8, requires_grad=True), torch.randn(7, 3)
    theirs.proba_distribution(outputs[:, :3], log_std, outputs[:, 3:])

    def with_gradients(log_prob, entropy, log_std):
        return log_prob, entropy, *torch.autograd.grad((log_prob + 0.3 * entropy).sum(), (outputs, log_std))

    torch.testing.assert_close(
        with_gradients(*ours.log_prob_and_entropy(outputs, actions), ours.log_std),
        with_gradients(theirs.log_prob(actions), theirs.entropy(), log_std),
    )


@pytest.mark.parametrize(("freq", "draws"), [(-1, [0, 5, 10]), (3, [0, 3, 5, 8, 10])])
def test_each_copy_keeps_its_matrix_until_a_rollout_starts_or_the_period_is_over(freq, draws):
    params = SDE | {"sde_sample_freq": freq, "n_steps": 5, "net_arch": [4]}
    algorithm, envs = build(ALGORITHMS["a2c"].implementation, "a2c", "Pendulum-v1", params)
    matrices, changed = algorithm.actor_critic.noise_matrices.values, []
    for turn in range(12):
        before = matrices.copy()
        algorithm.learn(step_envs(envs, algorithm.act(envs.observations, 2 * turn)), 2 * turn + 2)
        if (matrices != before).any():
            changed.append(turn)
    assert changed == draws
    assert (matrices[0] != matrices[1]).all()


def test_a_value_is_clipped_around_the_old_one():
    value, zeros = torch.tensor([3.0, 1.25], requires_grad=True), torch.zeros(2)
    batch = EvaluatedActions(zeros, zeros, value, zeros, zeros, torch.full((2,), 2.0), torch.ones(2))
    loss = PpoLoss(PpoParams(), 0.2, clip_range_vf=0.5)(batch)["value_loss"]
    loss.backward()
    assert (loss.item(), value.grad.tolist()) == ((0.5**2 + 0.75**2) / 2, [0, -0.75])


@pytest.mark.parametrize("implementation", [ALGORITHMS["ppo"].implementation, COMPILED["ppo"]])
def test_the_minibatch_that_passes_target_kl_is_not_trained_on(implementation):
    params = {"n_steps": 8, "batch_size": 4, "learning_rate": 0.01, "target_kl": 1e-7}
    algorithm, envs = build(implementation, "ppo", "CartPole-v1", params)
    for step in range(0, 16, 2):
        actions = algorithm.act(envs.observations, step)
        if outcome := getattr(algorithm, "outcome", None):
            envs.step(actions, outcome)
        algorithm.learn(outcome or step_envs(envs, actions), step + 2)
    # Of the 40 minibatches, only the first sees the policy that acted.
    assert {state["step"].item() for state in algorithm.actor_critic.optimizer.state.values()} == {1}


def test_the_critic_has_its_own_layers_and_orthogonal_weights_are_optional():
    params = {"net_arch": [6], "critic_net_arch": [5, 4], "ortho_init": False}
    networks = build(ALGORITHMS["ppo"].implementation, "ppo", "CartPole-v1", params)[0].networks
    assert (networks["actor"].sizes, networks["critic"].sizes) == ([4, 6, 2], [4, 5, 4, 1])
    # Orthogonal initialisation zeroes the biases.
    assert all(networks[name].linears[0].bias.all() for name in ("actor", "critic"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("params", "backend"),
    [
        (SDE | {"activation": "gelu"}, "torch"),
        (SDE | {"model": "gru", "hidden_dim": 5, "activation": "elu"}, "torch"),
        ({"model": "gru", "hidden_dim": 5, "activation": "leaky_relu"}, "torch"),
        ({"model": "gru", "critic_net_arch": [3], "clip_range_vf": 0.01, "target_kl": 1e-4}, "numba"),
    ],
)
def test_a_run_resumes_exactly_and_its_weights_play(tmp_path, params, backend):
    params = {"n_steps": 9, "n_epochs": 2, "ortho_init": False} | params
    spec = spec_of("ppo", params, steps=54)
    alone, folder, questions = train_here(tmp_path, spec), new_folder(tmp_path, spec), iter(range(1000))
    with pytest.raises(loop.Stopped):
        train_in(folder, should_stop=lambda: next(questions) >= 6)
    assert weights_of(train_in(folder)) == weights_of(alone)
    assert read_status(folder).backend == backend
    path = folder / "checkpoints" / "latest.safetensors"
    assert read_weights(path)[0].format_version == (6 if backend == "torch" else 2)
    policy = rlboard.load_policy(path)
    assert policy.act(np.ones(3), 0, deterministic=False) != policy.act(np.ones(3), 1)


def test_saved_weights_explore_with_one_matrix_for_each_period(tmp_path):
    params = SDE | {"sde_sample_freq": 3, "log_std_init": -2, "net_arch": []}
    folder = train_here(tmp_path, spec_of("a2c", params, steps=3))
    path, observation = folder / "checkpoints" / "latest.safetensors", np.float32([0.6, 0.8, 0])
    assert load(weights_of(folder))["distribution.log_std"].shape == (3, 1)
    policy = rlboard.load_policy(path)
    policy.set_random_seed(0)
    noise = np.array([policy.act(observation, deterministic=False) for _ in range(1500)])
    noise = (noise - policy.act(observation)).reshape(-1, 3)
    assert (noise == noise[:, :1]).all()
    # The features are the observation, whose length is 1.
    assert noise.std() == pytest.approx(math.exp(-2), rel=0.1)

    metadata, tensors = read_weights(path)
    path.write_bytes(dump_weights(metadata, tensors | {"distribution.log_std": torch.zeros(2, 1)}))
    with pytest.raises(rlboard.InvalidInput, match="log_std does not fit"):
        rlboard.load_policy(path)
