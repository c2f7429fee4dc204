"""Kernels for the distributions of `MultiDiscrete` and `MultiBinary` actions, as in `policies.py`.

The logits of part p of a `MultiDiscrete` action run from `edges[p]` to `edges[p + 1]`.
"""

import math

import numpy as np

from rlboard.trainer.constants import FORBIDDEN
from rlboard.trainer.kernels.compiling import Doubles, Indices, Matrix, Vector, kernel

F = np.float32


@kernel
def sample_multi_categorical(logits: Matrix, draws: Doubles, edges: Indices, actions: Matrix) -> None:
    """For each part, the largest logit after Gumbel noise, which is made from uniform `draws`."""
    width = logits.shape[1]
    for row in range(len(actions)):
        for part in range(len(edges) - 1):
            best, highest = edges[part], -math.inf
            for j in range(edges[part], edges[part + 1]):
                noisy = logits[row, j] - math.log(-math.log(1 - draws[row * width + j]))
                if noisy > highest:
                    best, highest = j, noisy
            actions[row, part] = best - edges[part]


@kernel
def evaluate_multi_categorical(
    logits: Matrix,
    d_outputs: Matrix,
    actions: Matrix,
    indices: Indices,
    log_prob: Vector,
    entropy: Vector,
    edges: Indices,
    count: int,
) -> None:
    """Also turns `logits` into log probabilities, and leaves the probabilities in `d_outputs`."""
    for i in range(count):
        log_prob[i] = entropy[i] = 0
        for part in range(len(edges) - 1):
            start, end = edges[part], edges[part + 1]
            highest, total = logits[i, start], F(0)
            for j in range(start, end):
                highest = max(highest, logits[i, j])
            for j in range(start, end):
                logits[i, j] -= highest
                d_outputs[i, j] = np.exp(logits[i, j])
                total += d_outputs[i, j]
            log_total = np.log(total)
            for j in range(start, end):
                logits[i, j] -= log_total
                d_outputs[i, j] /= total
                entropy[i] -= d_outputs[i, j] * logits[i, j]
            log_prob[i] += logits[i, start + int(actions[indices[i], part])]


@kernel
def multi_categorical_backward(
    log_probs: Matrix,
    d_outputs: Matrix,
    actions: Matrix,
    indices: Indices,
    d_log_prob: Vector,
    edges: Indices,
    ent_coef: float,
    count: int,
) -> None:
    bonus = F(ent_coef / count)
    for i in range(count):
        for part in range(len(edges) - 1):
            start, end, part_entropy = edges[part], edges[part + 1], F(0)
            for j in range(start, end):
                part_entropy -= d_outputs[i, j] * log_probs[i, j]
            for j in range(start, end):
                d_outputs[i, j] *= bonus * (log_probs[i, j] + part_entropy) - d_log_prob[i]
            d_outputs[i, start + int(actions[indices[i], part])] += d_log_prob[i]


@kernel
def sample_bernoulli(logits: Matrix, draws: Doubles, actions: Matrix) -> None:
    """`Bernoulli.sample`."""
    width = logits.shape[1]
    for row in range(len(actions)):
        for j in range(width):
            draw = draws[row * width + j]
            noise = max(math.log(draw / (1 - draw)), FORBIDDEN / 2)
            actions[row, j] = 1 if logits[row, j] > noise else 0


@kernel
def evaluate_bernoulli(
    logits: Matrix,
    d_outputs: Matrix,
    actions: Matrix,
    indices: Indices,
    log_prob: Vector,
    entropy: Vector,
    count: int,
) -> None:
    """Leaves each switch's probability of being on in `d_outputs`."""
    for i in range(count):
        log_prob[i] = entropy[i] = 0
        for j in range(logits.shape[1]):
            logit = logits[i, j]
            odds = np.exp(-abs(logit))
            rarer, surprise = odds / (1 + odds), np.log1p(odds)
            d_outputs[i, j] = 1 - rarer if logit > 0 else rarer
            entropy[i] += surprise + rarer * abs(logit)
            is_likelier = (logit > 0) == (actions[indices[i], j] > 0)
            log_prob[i] -= surprise if is_likelier else surprise + abs(logit)


@kernel
def bernoulli_backward(
    logits: Matrix,
    d_outputs: Matrix,
    actions: Matrix,
    indices: Indices,
    d_log_prob: Vector,
    ent_coef: float,
    count: int,
) -> None:
    bonus = F(ent_coef / count)
    for i in range(count):
        for j in range(logits.shape[1]):
            on = d_outputs[i, j]
            d_outputs[i, j] = d_log_prob[i] * (actions[indices[i], j] - on)
            if 0 < on < 1:
                d_outputs[i, j] += bonus * logits[i, j] * on * (1 - on)
