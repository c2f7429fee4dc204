"""The kernels' own `exp` and `log`, through the softmax that uses them."""

import numpy as np
import pytest

from rlboard.trainer.compiled.networks import zeros
from rlboard.trainer.constants import FORBIDDEN
from rlboard.trainer.kernels import policies


def evaluate(logits):
    logits, count = np.array(logits, np.float32), len(logits)
    probabilities, log_prob, entropy = zeros(*logits.shape), zeros(count), zeros(count)
    first = np.zeros(count, np.int64)
    policies.evaluate_categorical(logits, probabilities, first, first, log_prob, entropy, count)
    return probabilities, log_prob, entropy


@pytest.mark.parametrize(("n_actions", "spread"), [(1, 1), (2, 0.01), (3, 30), (500, 2)])
def test_the_softmax_is_within_rounding(n_actions, spread):
    logits = np.float32(spread * np.random.default_rng(0).standard_normal((301, n_actions)))
    expected = logits - np.logaddexp.reduce(logits.astype(float), axis=1, keepdims=True)
    probabilities, log_prob, entropy = evaluate(logits)
    np.testing.assert_allclose(log_prob, expected[:, 0], rtol=3e-7, atol=2e-7)
    np.testing.assert_allclose(probabilities, np.exp(expected), rtol=1e-5, atol=1e-37)
    np.testing.assert_allclose(entropy, -(np.exp(expected) * expected).sum(axis=1), rtol=3e-6, atol=3e-7)


def test_a_forbidden_action_has_no_chance_and_what_is_not_finite_shows():
    probabilities, log_prob, entropy = evaluate([[2, FORBIDDEN], [0, np.nan], [np.nan, 0], [0, np.inf]])
    assert (probabilities[0].tolist(), log_prob[0], entropy[0]) == ([1, 0], 0, 0)
    assert np.isnan([*log_prob[1:], *entropy[1:]]).all()
