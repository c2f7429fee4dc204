"""The distributions and the loss of A2C and PPO.

A batch is `count` picks from `start` on. Judging it fills the rows of `judged`, and leaves in `d_outputs`
what its backward pass needs. The loss then replaces each log probability by its own gradient.
"""

import math

import numpy as np

from rlboard.trainer.kernels.compiling import Doubles, Indices, Matrix, Vector, kernel
from rlboard.trainer.kernels.experience import argmax
from rlboard.trainer.networks.distributions import LOG_SQRT_2PI

LOG_PROB, ENTROPY = range(2)
"""The rows of `judged`."""
OLD_LOG_PROB, OLD_VALUE, ADVANTAGE = range(3)
"""The rows of `samples`."""

F = np.float32


@kernel
def sample_categorical(logits: Matrix, rows: Matrix, draws: Doubles, action: int) -> None:
    """The largest logit after Gumbel noise, which is made from uniform `draws`."""
    size = logits.shape[1]
    for row in range(len(rows)):
        best, highest = 0, -math.inf
        for each in range(size):
            noisy = logits[row, each] - math.log(-math.log(1 - draws[row * size + each]))
            if noisy > highest:
                best, highest = each, noisy
        rows[row, action] = best


@kernel
def sample_gaussian(means: Matrix, rows: Matrix, noise: Matrix, log_std: Vector, action: int) -> None:
    for row in range(len(rows)):
        for j in range(len(log_std)):
            rows[row, action + j] = means[row, j] + np.exp(log_std[j]) * noise[row, j]


@kernel
def judge_categorical(
    logits: Matrix,
    d_outputs: Matrix,
    judged: Matrix,
    rollout: Matrix,
    picks: Indices,
    action: int,
    start: int,
    count: int,
) -> None:
    """Turns the logits into log probabilities."""
    size = logits.shape[1]
    for i in range(count):
        highest, total, entropy = logits[i, argmax(logits[i])], F(0), F(0)
        for each in range(size):
            logits[i, each] -= highest
            d_outputs[i, each] = np.exp(logits[i, each]) if logits[i, each] else F(1)
            total += d_outputs[i, each]
        log_total = np.log(total)
        for each in range(size):
            logits[i, each] -= log_total
            d_outputs[i, each] /= total
            entropy -= d_outputs[i, each] * logits[i, each]
        judged[LOG_PROB, i], judged[ENTROPY, i] = logits[i, int(rollout[picks[start + i], action])], entropy


@kernel
def categorical_backward(
    log_probs: Matrix,
    d_outputs: Matrix,
    judged: Matrix,
    rollout: Matrix,
    picks: Indices,
    action: int,
    ent_coef: float,
    start: int,
    count: int,
) -> None:
    bonus = F(ent_coef / count)
    for i in range(count):
        d_log_prob = judged[LOG_PROB, i]
        for each in range(log_probs.shape[1]):
            d_outputs[i, each] *= bonus * (log_probs[i, each] + judged[ENTROPY, i]) - d_log_prob
        d_outputs[i, int(rollout[picks[start + i], action])] += d_log_prob


@kernel
def judge_gaussian(
    means: Matrix,
    d_outputs: Matrix,
    judged: Matrix,
    rollout: Matrix,
    picks: Indices,
    log_std: Vector,
    action: int,
    start: int,
    count: int,
) -> None:
    for i in range(count):
        judged[LOG_PROB, i] = judged[ENTROPY, i] = 0
    for j in range(len(log_std)):
        std, log_scale = np.exp(log_std[j]), log_std[j] + F(LOG_SQRT_2PI)
        for i in range(count):
            d_outputs[i, j] = z = (rollout[picks[start + i], action + j] - means[i, j]) / std
            judged[LOG_PROB, i] -= F(0.5) * z * z + log_scale
            judged[ENTROPY, i] += F(0.5) + log_scale


@kernel
def gaussian_backward(
    d_outputs: Matrix,
    judged: Matrix,
    log_std: Vector,
    d_log_std: Vector,
    ent_coef: float,
    start: int,
    count: int,
) -> None:
    for j in range(len(log_std)):
        std, total = np.exp(log_std[j]), 0.0
        for i in range(count):
            z, d_log_prob = d_outputs[i, j], judged[LOG_PROB, i]
            d_outputs[i, j] = d_log_prob * z / std
            total += d_log_prob * (z * z - 1)
        d_log_std[j] = total - ent_coef


@kernel
def actor_critic_loss(
    judged: Matrix,
    value: Matrix,
    d_value: Matrix,
    samples: Matrix,
    picks: Indices,
    totals: Doubles,
    normalise: bool,
    vf_coef: float,
    ent_coef: float,
    clipped: bool,
    clip_range: float,
    start: int,
    count: int,
) -> float:
    """PPO's loss if `clipped`, and A2C's if not. Adds each of PPO's metrics to `totals`, in their order."""
    mean, scale = 0.0, 1.0
    if normalise and count > 1:
        squares = 0.0
        for i in range(count):
            mean += samples[ADVANTAGE, picks[start + i]] / count
        for i in range(count):
            squares += (samples[ADVANTAGE, picks[start + i]] - mean) ** 2
        scale = 1 / (math.sqrt(squares / (count - 1)) + 1e-8)

    policy_loss = value_loss = entropy = approx_kl = outside = 0.0
    for i in range(count):
        place = picks[start + i]
        slope = advantage = (samples[ADVANTAGE, place] - mean) * scale
        if clipped:
            log_ratio = judged[LOG_PROB, i] - samples[OLD_LOG_PROB, place]
            ratio = np.exp(log_ratio)
            plain, held = ratio * advantage, min(max(ratio, 1 - clip_range), 1 + clip_range) * advantage
            policy_loss -= held if held < plain else plain
            slope = 0.0 if held < plain else plain
            approx_kl += ratio - 1 - log_ratio
            outside += abs(ratio - 1) > clip_range
        else:
            policy_loss -= judged[LOG_PROB, i] * advantage
        error = value[i, 0] - (samples[ADVANTAGE, place] + samples[OLD_VALUE, place])
        value_loss, entropy = value_loss + error * error, entropy + judged[ENTROPY, i]
        judged[LOG_PROB, i], d_value[i, 0] = -slope / count, 2 * vf_coef * error / count

    loss = policy_loss + vf_coef * value_loss - ent_coef * entropy
    for place, total in enumerate((loss, policy_loss, value_loss, entropy, approx_kl, outside)):
        totals[place] += total / count
    return loss / count
