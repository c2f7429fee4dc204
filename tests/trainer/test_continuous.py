"""DDPG, TD3, SAC and TQC against numbers worked out by hand, on networks with no hidden layer."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlboard import InvalidInput, Outcome, Task
from rlboard.env_factory.inspection import inspect_here
from rlboard.spec.algorithms import ALGORITHMS
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.limits import Limits
from rlboard.spec.params import DqnParams
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from rlboard.trainer.algorithms.a2c import policy_gradient_loss
from rlboard.trainer.algorithms.continuous import ReplaySamples
from rlboard.trainer.algorithms.td3 import smoothed
from rlboard.trainer.algorithms.tqc import quantile_huber_loss, truncated_quantiles
from rlboard.trainer.algorithms.update_schedule import updates_due
from rlboard.trainer.backends import build_algorithm
from rlboard.trainer.distributions.gaussian import squashed_gaussian
from rlboard.trainer.envs.space_encoding import SpaceCoder

CODER = SpaceCoder(spaces.Box(-9, 9, (1,)), spaces.Box(2, 6, (1,)))
BATCH = ReplaySamples(*map(torch.tensor, ([[1.0]], [[0.5]], [1.0], [[2.0]], [False], [False])))


def build(name, weights, **params):
    """`weights` gives each network's numbers, in the order of its parameters."""
    shared = {"net_arch": [], "gamma": 0.5, "learning_rate": 0.1, "batch_size": 1}
    params = ALGORITHMS[name].params.parse(shared | params)
    algorithm = build_algorithm(ALGORITHMS[name], params, Task(CODER, 100, 0, torch.device("cpu")))
    for network, values in weights.items():
        parameters = algorithm.networks[network].parameters()
        torch.nn.utils.vector_to_parameters(torch.tensor(values, dtype=torch.float32), parameters)
    return algorithm


def values(algorithm, network):
    return torch.nn.utils.parameters_to_vector(algorithm.networks[network].parameters()).tolist()


def test_ddpg_by_hand():
    half = math.atanh(0.5)
    weights = {"actor": [0, 0], "critic": [1, 2, 0], "actor_target": [0, half], "critic_target": [3, 4, 0]}
    ddpg = build("ddpg", weights, tau=0.25)
    metrics = ddpg.update(BATCH)
    # Q is 1 + 2 * 0.5, and its target 1 + 0.5 * (3 * 2 + 4 * 0.5). Adam's first step is the learning rate.
    assert (metrics["mean_q"], metrics["loss"], metrics["policy_loss"]) == pytest.approx((2, 9, -1.2))
    assert values(ddpg, "critic") == pytest.approx([1.1, 2.1, 0.1])
    assert values(ddpg, "actor") == pytest.approx([0.1, 0.1])
    assert values(ddpg, "critic_target") == pytest.approx([2.525, 3.525, 0.025])
    assert values(ddpg, "actor_target") == pytest.approx([0.025, 0.75 * half + 0.025])


def test_td3_trusts_the_lower_critic_and_delays_the_actor():
    weights = {"actor": [0, 0], "critic": [1, 2, 0, 0, -1, 0], "critic_target": [3, 0, 0, 2, 0, 0]}
    td3 = build("td3", weights)
    td3.updates = 1
    # The target is 1 + 0.5 * min(6, 4), against values of 2 and -0.5.
    assert td3.update(BATCH)["loss"] == pytest.approx(1 + 3.5**2)
    assert (values(td3, "actor"), values(td3, "critic_target")) == ([0, 0], weights["critic_target"])
    td3.updates = 2
    td3.update(BATCH)
    assert values(td3, "actor") == pytest.approx([0.1, 0.1]), "it climbs the first critic"
    assert values(td3, "critic_target") != weights["critic_target"]


def test_target_noise_is_clipped_and_so_is_the_action():
    action, noise = torch.tensor([0, 0, 0.9]), torch.tensor([1.0, -9, 2])
    assert smoothed(action, noise, 0.2, 0.5).tolist() == pytest.approx([0.2, -0.5, 1])


@pytest.mark.parametrize(("target_entropy", "moves_to"), [(0, -0.1), (2, 0.1)])
def test_sac_by_hand(target_entropy, moves_to):
    weights = {"actor": [0, 0, 0, 0], "critic": [1, 2, 0, 0, 0, 9], "critic_target": [3, 0, 0, 2, 0, 0]}
    sac = build("sac", weights, target_entropy=target_entropy)
    sac.random = SimpleNamespace(standard_normal=lambda dtype, out: out.fill(0))
    metrics, surprise = sac.update(BATCH), math.log(2 * math.pi) / 2
    target = 1 + 0.5 * (min(6, 4) + surprise)
    assert metrics["loss"] == pytest.approx(((2 - target) ** 2 + (9 - target) ** 2) / 2)
    assert metrics["policy_loss"] == pytest.approx(-surprise - min(1.2, 8.8))
    assert (metrics["entropy"], metrics["ent_coef"]) == pytest.approx((surprise, 1))
    assert values(sac, "temperature") == pytest.approx([moves_to])


def test_the_highest_quantiles_are_dropped_whichever_critic_has_them():
    quantiles = torch.tensor([[[1.0, 9, 8], [7, 0, 2]], [[4, 2, 3], [6, 5, 1]]])
    assert truncated_quantiles(quantiles, 4).T.tolist() == [[1, 2, 3, 4], [0, 1, 2, 5]]


def test_the_quantile_huber_loss_by_hand():
    quantiles = torch.tensor([[[0.0, 1.0]]], requires_grad=True)
    loss = quantile_huber_loss(quantiles, torch.tensor([[0.5], [3.0]]))
    loss.backward()
    # The levels are 1/4 and 3/4. The errors are 0.5 and 3 for the first, and -0.5 and 2 for the other.
    assert loss.item() == (0.125 / 4 + 2.5 / 4 + 0.125 / 4 + 1.5 * 3 / 4) / 4
    assert quantiles.grad.ravel().tolist() == [-(0.5 + 1) / 16, (0.5 / 4 - 3 / 4) / 4]


def test_tqc_by_hand():
    # A critic is two rows of weights, for the observation and the action, and then two biases.
    critics = [0, 0, 0, 0, 1, 2] * 2
    targets = [0, 0, 0, 0, 4, 90, 0, 0, 0, 0, 6, 70]
    weights = {"actor": [0, 0, 0, 0], "critic": critics, "critic_target": targets}
    tqc = build("tqc", weights, n_quantiles=2, top_quantiles_to_drop_per_net=1)
    tqc.random = SimpleNamespace(standard_normal=lambda dtype, out: out.fill(0))
    metrics, surprise = tqc.update(BATCH), math.log(2 * math.pi) / 2
    # 4 and 6 are kept. Every target is more than 1 above every quantile, so the loss is linear.
    mean_target = 1 + 0.5 * (5 + surprise)
    assert metrics["loss"] == pytest.approx((0.25 * (mean_target - 1.5) + 0.75 * (mean_target - 2.5)) / 2)
    # Adam has raised each weight by 0.1, and the actor's action is 0.
    assert (metrics["mean_q"], metrics["policy_loss"]) == pytest.approx((1.5, -surprise - 1.7))


def test_some_quantiles_must_remain():
    with pytest.raises(InvalidInput, match=r"top_quantiles_to_drop_per_net \(2\) leaves none of n_quantiles"):
        ALGORITHMS["tqc"].params.parse({"n_quantiles": 2})


@pytest.mark.parametrize(
    ("params", "message"),
    [
        # 3 critics of 4 inputs, two layers of 4096, and 25 outputs.
        ({"critic_net_arch": [4096, 4096], "n_critics": 3}, "critic_net_arch: gives critics of 50,688,000 "),
        # 256 transitions, each with 4 floats for each of 4000 x 4000 pairs, and 2 x 20 x (4 + 200) more.
        ({"n_critics": 20, "n_quantiles": 200, "net_arch": []}, "batch_size: needs a buffer of 65,544 MB"),
    ],
)
def test_the_limits_count_the_critics(params, message):
    spec = RunSpec.parse({"env": "Pendulum-v1", "algorithm": "tqc", "params": params})
    [config] = resolve(spec, inspect_here)
    with pytest.raises(InvalidInput, match=message):
        Limits().check_size(config, inspect_here(EnvSpec.of(spec), None))


def test_the_squashed_density_is_that_of_a_transformed_normal_and_stays_finite():
    outputs, noise = torch.tensor([[0.3, -0.5, -1, 0.2]]), torch.tensor([[0.7, -1.1]])
    action, log_prob = squashed_gaussian(outputs, noise)
    normal = torch.distributions.Normal(outputs[:, :2], outputs[:, 2:].exp())
    expected = torch.distributions.TransformedDistribution(normal, torch.distributions.TanhTransform())
    assert log_prob.item() == pytest.approx(expected.log_prob(action).sum().item(), rel=1e-5)
    assert squashed_gaussian(torch.tensor([[500.0, 99]]), torch.ones(1, 1))[1].isfinite()


@pytest.mark.parametrize("name", ["ddpg", "td3", "sac"])
def test_targets_start_as_copies_and_replay_holds_unstretched_actions(name):
    algorithm = build(name, {}, learning_starts=20)
    for target in (each for each in algorithm.networks if each.endswith("_target")):
        assert values(algorithm, target) == values(algorithm, target.removesuffix("_target"))
    seen, no, taken = np.zeros((1, 1), np.float32), np.array([False]), []
    for step in range(40):
        taken.append(algorithm.act(seen, step))
        algorithm.learn(Outcome(seen, taken[-1], np.zeros(1), seen, no, no, ~no), step + 1)
    assert 2 <= np.min(taken) < 3 < 5 < np.max(taken) <= 6
    assert algorithm.replay.gather(np.arange(40)).action == pytest.approx((np.concatenate(taken) - 4) / 2)


def test_drifting_noise_drifts_and_starts_again_with_each_episode():
    ddpg = build("ddpg", {"actor": [0, 0]}, noise_type="ornstein-uhlenbeck", learning_starts=0, batch_size=9)
    seen, yes = np.zeros((1, 1), np.float32), np.array([True])
    actions = np.ravel([ddpg.act(seen, 0) for _ in range(2000)])
    assert np.corrcoef(actions[1:], actions[:-1])[0, 1] > 0.95
    assert abs(actions[-1] - 4) > 0.1
    ddpg.learn(Outcome(seen, seen, np.zeros(1), seen, yes, ~yes, yes), 1)
    assert ddpg.act(seen, 1).item() == pytest.approx(4, abs=0.06)


@pytest.mark.parametrize(
    ("params", "updates"),
    [
        ({"train_freq": 4, "gradient_steps": 3}, 900),
        ({"utd": 0.1}, 120),
        ({"utd": 0.3, "n_envs": 3, "train_freq": 1}, 360),
        ({"utd": 4, "n_envs": 2}, 4800),
    ],
)
def test_utd_sets_the_updates_for_each_step(params, updates):
    params = DqnParams.parse(params | {"learning_starts": 0})
    assert sum(updates_due(params, step) for step in range(params.n_envs, 1201, params.n_envs)) == updates


def test_the_policy_gradient_by_hand():
    log_prob = torch.tensor([-1.0, -2.0], requires_grad=True)
    loss = policy_gradient_loss(log_prob, torch.tensor([3.0, -1.0]))
    loss.backward()
    assert (loss.item(), log_prob.grad.tolist()) == (0.5, [-1.5, 0.5])


def test_sac_takes_sb3s_first_temperature_and_counts_target_updates_within_a_round():
    sac = build("sac", {}, ent_coef="auto_0.1", target_update_interval=2, gradient_steps=3)
    assert sac.ent_coef() == pytest.approx(0.1)
    moved_at = []
    sac.sample_batch, sac.update_target = lambda: BATCH, lambda name: moved_at.append(sac.updates)
    sac.train(1, 3)
    sac.train(2, 3)
    assert moved_at == [1, 3, 4, 6]
