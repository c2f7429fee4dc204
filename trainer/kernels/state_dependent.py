"""Kernels for gSDE in PPO and A2C. They take a batch as those in `policies.py` do.

`log_std` has a row for each action, or one for all of them, and a column for each feature. `std` is the
standard deviation of each entry of the noise matrix, with a row for each action.
"""

import math

import numpy as np

from rlboard.trainer.constants import LOG_SQRT_2PI
from rlboard.trainer.kernels.compiling import Indices, Matrix, Vector, inlined, kernel
from rlboard.trainer.kernels.exponentials import exp

F = np.float32


@inlined
def _fill_std(log_std: Matrix, std: Matrix, use_expln: bool, epsilon: float) -> None:
    for j in range(len(std)):
        logs, row = log_std[j % len(log_std)], std[j]
        for k in range(len(row)):
            row[k] = exp(logs[k])
        if use_expln:
            for k in range(len(row)):
                if logs[k] > 0:
                    row[k] = math.log1p(logs[k] + epsilon) + 1


@kernel
def is_due(period: int, step: int) -> int:
    """1 if new matrices are drawn at this step of a rollout, and otherwise 0."""
    return 1 if step % period == 0 else 0


@kernel
def scale_draws(log_std: Matrix, std: Matrix, use_expln: bool, epsilon: float, matrices: Matrix) -> None:
    """Turns standard normal draws into noise matrices. Each row is one of (features, actions), flattened."""
    _fill_std(log_std, std, use_expln, epsilon)
    n_actions, n_features = std.shape
    for row in range(len(matrices)):
        for k in range(n_features):
            for j in range(n_actions):
                matrices[row, k * n_actions + j] *= std[j, k]


@kernel
def sample(means: Matrix, features: Matrix, matrices: Matrix, actions: Matrix) -> None:
    n_actions = actions.shape[1]
    for row in range(len(actions)):
        for j in range(n_actions):
            noise = F(0)
            for k in range(features.shape[1]):
                noise += features[row, k] * matrices[row, k * n_actions + j]
            actions[row, j] = means[row, j] + noise


@kernel
def evaluate(
    log_std: Matrix,
    std: Matrix,
    use_expln: bool,
    epsilon: float,
    features: Matrix,
    action_std: Matrix,
    d_outputs: Matrix,
    means: Matrix,
    actions: Matrix,
    indices: Indices,
    log_prob: Vector,
    entropy: Vector,
    count: int,
) -> None:
    """Fills `action_std`, and leaves the standardised actions in `d_outputs`."""
    _fill_std(log_std, std, use_expln, epsilon)
    for i in range(count):
        log_prob[i] = entropy[i] = 0
        for j in range(len(std)):
            variance = F(0)
            for k in range(std.shape[1]):
                part = features[i, k] * std[j, k]
                variance += part * part
            action_std[i, j] = deviation = np.sqrt(variance + F(epsilon))
            d_outputs[i, j] = z = (actions[indices[i], j] - means[i, j]) / deviation
            log_scale = np.log(deviation) + F(LOG_SQRT_2PI)
            log_prob[i] -= F(0.5) * z * z + log_scale
            entropy[i] += F(0.5) + log_scale


@kernel
def backward(
    log_std: Matrix,
    std: Matrix,
    use_expln: bool,
    epsilon: float,
    features: Matrix,
    action_std: Matrix,
    d_outputs: Matrix,
    d_log_prob: Vector,
    d_log_std: Matrix,
    ent_coef: float,
    count: int,
) -> None:
    """No gradient goes to the features through the noise."""
    for j in range(len(d_log_std)):
        for k in range(std.shape[1]):
            d_log_std[j, k] = 0
    bonus = F(ent_coef / count)
    for i in range(count):
        for j in range(len(std)):
            z, deviation, totals = d_outputs[i, j], action_std[i, j], d_log_std[j % len(d_log_std)]
            d_outputs[i, j] = d_log_prob[i] * z / deviation
            twice_d_variance = (d_log_prob[i] * (z * z - F(1)) - bonus) / (deviation * deviation)
            for k in range(len(totals)):
                totals[k] += twice_d_variance * features[i, k] * features[i, k]
    for j in range(len(d_log_std)):
        for k in range(std.shape[1]):
            grows_slowly = use_expln and log_std[j, k] > 0
            slope = F(1) / (F(1 + epsilon) + log_std[j, k]) if grows_slowly else std[j, k]
            d_log_std[j, k] *= std[j, k] * slope
