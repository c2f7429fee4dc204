"""Steps on flat weights."""

import math

import numpy as np

from rlboard.trainer.kernels.compiling import Vector, kernel

F = np.float32


@kernel
def descend(
    weights: Vector,
    gradient: Vector,
    mean: Vector,
    square: Vector,
    mean_decay: float,
    square_decay: float,
    eps: float,
    max_norm: float,
    rate: float,
    correction: float,
) -> float:
    """Clips the gradient and takes a step of Adam, or of RMSprop, which is Adam with no mean or corrections.

    Returns the gradient's norm, and changes nothing if that is not finite.
    """
    total = F(0)
    for i in range(len(gradient)):
        total += gradient[i] * gradient[i]
    norm = math.sqrt(total)
    if not math.isfinite(norm):
        return norm
    clip, step, floor = F(min(1.0, max_norm / (norm + 1e-6))), F(rate * correction), F(eps * correction)
    to_mean, to_square = F(1 - mean_decay), F(1 - square_decay)
    for i in range(len(gradient)):
        slope = clip * gradient[i]
        first = mean[i] + to_mean * (slope - mean[i])
        second = square[i] + to_square * (slope * slope - square[i])
        mean[i], square[i] = first, second
        weights[i] -= step * first / (np.sqrt(second) + floor)
    return norm


@kernel
def trail(target: Vector, trained: Vector, tau: float) -> None:
    share = F(tau)
    for i in range(len(target)):
        target[i] += share * (trained[i] - target[i])
