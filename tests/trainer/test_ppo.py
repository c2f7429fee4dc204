import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlboard.trainer.algorithms.ppo import clipped_policy_loss
from rlboard.trainer.buffers.rollout import generalised_advantages
from rlboard.trainer.buffers.transitions import allocate
from rlboard.trainer.distributions.categorical import Categorical
from rlboard.trainer.distributions.gaussian import DiagGaussian
from rlboard.trainer.envs.normalize import RewardScaler, RunningMoments


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        # The errors r + 0.5 V' - V are 1 + 1 - 1, 2 + 5 - 2 and 3 + 2 - 3. Each passes a quarter back.
        (None, [1 + 5.5 / 4, 5 + 2 / 4, 2]),
        ("truncated", [1 + 5 / 4, 5, 2]),
        ("terminated", [1, 0, 2]),
    ],
)
def test_advantages_by_hand(ending, expected):
    rollout = allocate((3,), (1,), ())
    rollout.reward[:] = [1, 2, 3]
    if ending:
        getattr(rollout, ending)[1] = True
    value, next_value = np.float32([1, 2, 3]), np.float32([2, 10, 4])
    assert generalised_advantages(rollout, value, next_value, 0.5, 0.5).tolist() == expected


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss", "slope"),
    [(1.5, 2, -2.4, 0), (0.5, 2, -1, -2), (1.5, -2, 3, 2), (0.5, -2, 1.6, 0), (1.1, 2, -2.2, -2)],
)
def test_the_clipped_objective_by_hand(ratio, advantage, loss, slope):
    ratio = torch.tensor([ratio], requires_grad=True)
    result = clipped_policy_loss(ratio, torch.tensor([advantage]), 0.2)
    result.backward()
    assert (result.item(), ratio.grad.item()) == pytest.approx((loss, slope))


def test_a_categorical_samples_with_the_probabilities_that_it_reports():
    logits = torch.tensor([[1.0, 3.0]]).log()
    log_prob, entropy = Categorical(spaces.Discrete(2)).log_prob_and_entropy(logits, torch.tensor([1]))
    assert (log_prob.exp().item(), entropy.item()) == pytest.approx((0.75, 0.562335), rel=1e-5)
    samples = Categorical(spaces.Discrete(2)).sample(
        logits.numpy().repeat(20_000, 0), np.random.default_rng(0)
    )
    assert samples.mean() == pytest.approx(0.75, abs=0.01)


def test_a_mask_leaves_a_forbidden_action_no_probability():
    categorical = Categorical(spaces.Discrete(3))
    logits = categorical.mask(torch.tensor([[1.0, 3.0, 96.0]]).log(), torch.tensor([[True, True, False]]))
    log_prob, entropy = categorical.log_prob_and_entropy(logits, torch.tensor([1]))
    assert (log_prob.exp().item(), entropy.item()) == pytest.approx((0.75, 0.562335), rel=1e-5)
    assert categorical.mode(logits[0].numpy()) == 1
    assert set(categorical.sample(logits.numpy().repeat(2000, 0), np.random.default_rng(0))) == {0, 1}


def test_a_gaussian_samples_with_the_density_that_it_reports():
    gaussian, means = DiagGaussian(spaces.Box(-1, 1, (2,)), math.log(2)), torch.tensor([[0.0, 1.0]])
    log_prob, entropy = gaussian.log_prob_and_entropy(means, torch.tensor([[2.0, 1.0]]))
    assert log_prob.item() == pytest.approx(-0.5 - math.log(8 * math.pi))
    assert entropy.item() == pytest.approx(1 + math.log(8 * math.pi))
    samples = gaussian.sample(means.numpy().repeat(20_000, 0), np.random.default_rng(0))
    assert [*samples.mean(0), *samples.std(0)] == pytest.approx([0, 1, 2, 2], abs=0.05)


def test_running_moments_match_one_pass_over_everything():
    data = np.random.default_rng(0).normal([5, -3], [2, 0.5], (1000, 2))
    moments = RunningMoments((2,))
    for batch in np.split(data, [1, 8, 500]):
        moments.update(batch)
    assert moments.mean == pytest.approx(data.mean(0), rel=1e-4)
    assert moments.variance == pytest.approx(data.var(0), rel=1e-4)
    assert moments.standardise(np.array([1e9, -1e9])).tolist() == [10, -10]


def test_rewards_are_divided_by_the_standard_deviation_of_the_discounted_return():
    scaler, ended = RewardScaler(2, gamma=0.5), np.array([False, True])
    assert scaler.scale(np.float32([2, 6]), ended) == pytest.approx([1, 3], rel=1e-3)
    # The returns so far are 2 and 6, then 2 / 2 + 1 and, after the reset, 6.
    assert scaler.scale(np.float32([1, 6]), ended) == pytest.approx([0.5, 3], rel=1e-3)
