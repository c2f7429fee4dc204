"""Kernels for the tanh-squashed actions of DDPG, TD3 and SAC.

An action is written to the last columns of `pairs`, whose rows are what a critic reads.
"""

import math
from typing import Any

import numpy as np

from rlboard.trainer.constants import LOG_SQRT_2PI, LOG_STD_RANGE
from rlboard.trainer.kernels.compiling import Matrix, inlined, kernel
from rlboard.trainer.kernels.dense import tanh

F = np.float32


@inlined
def _clamp(x: Any, low: float, high: float) -> float:
    return float(low if x < low else high if x > high else x)


@kernel
def squash(outputs: Matrix, noise: Matrix, pairs: Matrix, std: float, clip: float) -> None:
    """tanh(outputs) plus clipped noise, kept within -1 to 1."""
    first = pairs.shape[1] - noise.shape[1]
    for i in range(len(noise)):
        for j in range(noise.shape[1]):
            pairs[i, first + j] = _clamp(tanh(outputs[i, j]) + _clamp(std * noise[i, j], -clip, clip), -1, 1)


@kernel
def squash_backward(pairs: Matrix, d_pairs: Matrix, d_outputs: Matrix) -> None:
    """The backward pass of `squash`, for actions that had no noise."""
    first = pairs.shape[1] - d_outputs.shape[1]
    for i in range(len(d_outputs)):
        for j in range(d_outputs.shape[1]):
            d_outputs[i, j] = d_pairs[i, first + j] * (F(1) - pairs[i, first + j] * pairs[i, first + j])


@kernel
def sample_squashed(outputs: Matrix, noise: Matrix, pairs: Matrix, log_prob: Matrix) -> float:
    """`squashed_gaussian` of `distributions/gaussian.py`. Returns the mean log density."""
    size, total = noise.shape[1], 0.0
    for i in range(len(noise)):
        density = 0.0
        for j in range(size):
            log_std = F(_clamp(outputs[i, size + j], LOG_STD_RANGE[0], LOG_STD_RANGE[1]))
            raw = outputs[i, j] + np.exp(log_std) * noise[i, j]
            pairs[i, pairs.shape[1] - size + j] = tanh(raw)
            log_slope = 2 * (math.log(2) - abs(raw) - np.log(F(1) + np.exp(F(-2) * abs(raw))))
            density -= 0.5 * noise[i, j] * noise[i, j] + log_std + LOG_SQRT_2PI + log_slope
        log_prob[i, 0] = density
        total += density
    return total / len(noise)


@kernel
def sample_squashed_backward(
    outputs: Matrix, noise: Matrix, pairs: Matrix, d_pairs: Matrix, d_outputs: Matrix, d_log_prob: float
) -> None:
    """The backward pass of `sample_squashed`, from the gradients of its actions and its log density."""
    size = noise.shape[1]
    first = pairs.shape[1] - size
    for i in range(len(noise)):
        for j in range(size):
            action, log_std = pairs[i, first + j], outputs[i, size + j]
            d_raw = d_pairs[i, first + j] * (F(1) - action * action) + 2 * action * d_log_prob
            is_unclamped = LOG_STD_RANGE[0] <= log_std <= LOG_STD_RANGE[1]
            d_outputs[i, j] = d_raw
            d_outputs[i, size + j] = d_raw * np.exp(log_std) * noise[i, j] - d_log_prob if is_unclamped else 0
