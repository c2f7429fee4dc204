"""Kernels for the distributions and the loss of PPO and A2C.

A batch is the first `count` of `indices`, which point into the flattened rollout. `evaluate_*` fills
`log_prob` and `entropy`, and leaves in `d_outputs` what its backward pass needs. The loss then fills
`d_log_prob`, and `*_backward` turns that into `d_outputs`.
"""

import math

import numpy as np

from rlboard.trainer.constants import LOG_SQRT_2PI
from rlboard.trainer.kernels.addresses import array_at
from rlboard.trainer.kernels.compiling import Doubles, Indices, Matrix, Vector, kernel
from rlboard.trainer.kernels.exponentials import exp, log_of_sum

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
    # Each loop goes down the batch, since a row is too short to fill a register. Until the end, `log_prob`
    # holds each row's highest logit and then its normaliser, and `entropy` its sum of exponentials.
    n_actions = logits.shape[1]
    for i in range(count):
        log_prob[i], entropy[i] = logits[i, 0], 0
    for action in range(1, n_actions):
        for i in range(count):
            log_prob[i] = logits[i, action] if logits[i, action] > log_prob[i] else log_prob[i]
    for action in range(n_actions):
        for i in range(count):
            logits[i, action] -= log_prob[i]
    flat_logits = array_at(np.int64(logits.ctypes.data), count * n_actions, F)
    flat_probabilities = array_at(np.int64(d_outputs.ctypes.data), count * n_actions, F)
    for i in range(len(flat_logits)):
        flat_probabilities[i] = exp(flat_logits[i])
    for action in range(n_actions):
        for i in range(count):
            entropy[i] += d_outputs[i, action]
    for i in range(count):
        log_prob[i], entropy[i] = log_of_sum(entropy[i]), 0
    for action in range(n_actions):
        for i in range(count):
            logits[i, action] -= log_prob[i]
    for i in range(len(flat_logits)):
        flat_probabilities[i] = exp(flat_logits[i])
    for action in range(n_actions):
        for i in range(count):
            entropy[i] -= d_outputs[i, action] * logits[i, action]
    for i in range(count):
        log_prob[i] = logits[i, actions[indices[i]]]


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
    for action in range(log_probs.shape[1]):
        for i in range(count):
            d_outputs[i, action] *= bonus * (log_probs[i, action] + entropy[i]) - d_log_prob[i]
    for i in range(count):
        d_outputs[i, actions[indices[i]]] += d_log_prob[i]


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
    """`PpoLoss` if it `clips`, and A2C's loss if not. Returns PPO's six metrics, in their order.

    With `clips` it overwrites `log_prob`.
    """
    # The rollout's numbers are gathered first, into the results, so that the other loops fill registers.
    advantage, errors = d_log_prob, array_at(np.int64(d_value.ctypes.data), count, F)
    for i in range(count):
        index = np.uint64(indices[i])
        advantage[i] = advantages[index]
        errors[i] = value[i, 0] - (advantages[index] + old_value[index])
    if normalize_advantage and count > 1:
        total = squares = 0.0
        for i in range(count):
            total += advantage[i]
        mean = total / count
        for i in range(count):
            squares += (advantage[i] - mean) ** 2
        scale = 1 / (math.sqrt(squares / (count - 1)) + 1e-8)
        for i in range(count):
            advantage[i] = (advantage[i] - mean) * scale

    policy_loss = value_loss = total_entropy = approx_kl = n_clipped = 0.0
    for i in range(count):
        value_loss += np.float64(errors[i]) * errors[i]
        total_entropy += entropy[i]
    for i in range(count):
        errors[i] *= F(2 * vf_coef / count)
    if clips:
        for i in range(count):
            log_prob[i] -= old_log_prob[np.uint64(indices[i])]
        low, high, share = F(1 - clip_range), F(1 + clip_range), F(-1 / count)
        for i in range(count):
            log_ratio = log_prob[i]
            ratio = exp(log_ratio)
            plain = ratio * advantage[i]
            clipped = (low if ratio < low else high if ratio > high else ratio) * advantage[i]
            policy_loss -= clipped if clipped < plain else plain
            approx_kl += np.float64(ratio) - 1 - log_ratio
            n_clipped += 1.0 if abs(np.float64(ratio) - 1) > clip_range else 0.0
            d_log_prob[i] = F(0) if clipped < plain else plain * share
    else:
        for i in range(count):
            policy_loss -= log_prob[i] * advantage[i]
            d_log_prob[i] = advantage[i] * F(-1 / count)

    policy_loss, value_loss, mean_entropy = policy_loss / count, value_loss / count, total_entropy / count
    loss = policy_loss + vf_coef * value_loss - ent_coef * mean_entropy
    return loss, policy_loss, value_loss, mean_entropy, approx_kl / count, n_clipped / count
