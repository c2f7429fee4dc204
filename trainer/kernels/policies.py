"""Kernels for the distributions and the loss of PPO and A2C.

A batch is the first `count` of `indices`, which point into the flattened rollout. `evaluate_*` fills
`log_prob` and `entropy`, and leaves in `d_outputs` what its backward pass needs. The loss then fills
`d_log_prob`, and `*_backward` turns that into `d_outputs`.
"""

import math

import numpy as np

from rlboard.trainer.constants import LOG_SQRT_2PI
from rlboard.trainer.kernels.compiling import Doubles, Indices, Matrix, Vector, kernel
from rlboard.trainer.kernels.values import argmax

F = np.float32


@kernel
def sample_categorical(logits: Matrix, draws: Doubles, actions: Indices) -> None:
    """The largest logit after Gumbel noise, which is made from uniform `draws`."""
    n_actions = logits.shape[1]
    for row in range(len(actions)):
        best, highest = 0, -math.inf
        for action in range(n_actions):
            noisy = logits[row, action] - math.log(-math.log(1 - draws[row * n_actions + action]))
            if noisy > highest:
                best, highest = action, noisy
        actions[row] = best


@kernel
def sample_gaussian(means: Matrix, noise: Matrix, log_std: Vector, actions: Matrix) -> None:
    for row in range(len(actions)):
        for j in range(len(log_std)):
            actions[row, j] = means[row, j] + np.exp(log_std[j]) * noise[row, j]


@kernel
def evaluate_categorical(
    logits: Matrix,
    d_outputs: Matrix,
    actions: Indices,
    indices: Indices,
    log_prob: Vector,
    entropy: Vector,
    count: int,
) -> None:
    """Also turns `logits` into log probabilities, and leaves the probabilities in `d_outputs`."""
    n_actions = logits.shape[1]
    for i in range(count):
        highest, total, row_entropy = logits[i, argmax(logits[i])], F(0), F(0)
        for action in range(n_actions):
            logits[i, action] -= highest
            d_outputs[i, action] = np.exp(logits[i, action]) if logits[i, action] else F(1)
            total += d_outputs[i, action]
        log_total = np.log(total)
        for action in range(n_actions):
            logits[i, action] -= log_total
            d_outputs[i, action] /= total
            row_entropy -= d_outputs[i, action] * logits[i, action]
        log_prob[i], entropy[i] = logits[i, actions[indices[i]]], row_entropy


@kernel
def categorical_backward(
    log_probs: Matrix,
    d_outputs: Matrix,
    actions: Indices,
    indices: Indices,
    d_log_prob: Vector,
    entropy: Vector,
    ent_coef: float,
    count: int,
) -> None:
    bonus = F(ent_coef / count)
    for i in range(count):
        d_taken = d_log_prob[i]
        for action in range(log_probs.shape[1]):
            d_outputs[i, action] *= bonus * (log_probs[i, action] + entropy[i]) - d_taken
        d_outputs[i, actions[indices[i]]] += d_taken


@kernel
def evaluate_gaussian(
    means: Matrix,
    d_outputs: Matrix,
    actions: Matrix,
    indices: Indices,
    log_prob: Vector,
    entropy: Vector,
    log_std: Vector,
    count: int,
) -> None:
    """Leaves the standardised actions in `d_outputs`."""
    for i in range(count):
        log_prob[i] = entropy[i] = 0
    for j in range(len(log_std)):
        std, log_scale = np.exp(log_std[j]), log_std[j] + F(LOG_SQRT_2PI)
        for i in range(count):
            d_outputs[i, j] = z = (actions[indices[i], j] - means[i, j]) / std
            log_prob[i] -= F(0.5) * z * z + log_scale
            entropy[i] += F(0.5) + log_scale


@kernel
def gaussian_backward(
    d_outputs: Matrix, d_log_prob: Vector, log_std: Vector, d_log_std: Vector, ent_coef: float, count: int
) -> None:
    for j in range(len(log_std)):
        std, total = np.exp(log_std[j]), 0.0
        for i in range(count):
            z, d_taken = d_outputs[i, j], d_log_prob[i]
            d_outputs[i, j] = d_taken * z / std
            total += d_taken * (z * z - 1)
        d_log_std[j] = total - ent_coef


@kernel
def actor_critic_loss(
    log_prob: Vector,
    entropy: Vector,
    value: Matrix,
    d_log_prob: Vector,
    d_value: Matrix,
    old_log_prob: Vector,
    old_value: Vector,
    advantages: Vector,
    indices: Indices,
    normalize_advantage: bool,
    vf_coef: float,
    ent_coef: float,
    clips: bool,
    clip_range: float,
    count: int,
) -> tuple[float, float, float, float, float, float]:
    """`PpoLoss` if it `clips`, and A2C's loss if not. Returns PPO's six metrics, in their order."""
    mean, scale = 0.0, 1.0
    if normalize_advantage and count > 1:
        squares = 0.0
        for i in range(count):
            mean += advantages[indices[i]] / count
        for i in range(count):
            squares += (advantages[indices[i]] - mean) ** 2
        scale = 1 / (math.sqrt(squares / (count - 1)) + 1e-8)

    policy_loss = value_loss = total_entropy = approx_kl = n_clipped = 0.0
    for i in range(count):
        index = indices[i]
        slope = advantage = (advantages[index] - mean) * scale
        if clips:
            log_ratio = log_prob[i] - old_log_prob[index]
            ratio = np.exp(log_ratio)
            plain = ratio * advantage
            clipped = min(max(ratio, 1 - clip_range), 1 + clip_range) * advantage
            policy_loss -= clipped if clipped < plain else plain
            slope = 0.0 if clipped < plain else plain
            approx_kl += ratio - 1 - log_ratio
            n_clipped += abs(ratio - 1) > clip_range
        else:
            policy_loss -= log_prob[i] * advantage
        error = value[i, 0] - (advantages[index] + old_value[index])
        value_loss += error * error
        total_entropy += entropy[i]
        d_log_prob[i], d_value[i, 0] = -slope / count, 2 * vf_coef * error / count

    policy_loss, value_loss, mean_entropy = policy_loss / count, value_loss / count, total_entropy / count
    loss = policy_loss + vf_coef * value_loss - ent_coef * mean_entropy
    return loss, policy_loss, value_loss, mean_entropy, approx_kl / count, n_clipped / count
