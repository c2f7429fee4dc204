"""Optimiser steps and Polyak averaging, on weights that lie in one flat vector."""

import math

import numpy as np

from rlboard.trainer.kernels.compiling import Vector, inlined, kernel

F = np.float32


@inlined
def _norm(gradient: Vector) -> float:
    total = F(0)
    for i in range(len(gradient)):
        total += gradient[i] * gradient[i]
    return np.float64(math.sqrt(total))


@kernel
def adam_step(
    weights: Vector,
    gradient: Vector,
    exp_avg: Vector,
    exp_avg_sq: Vector,
    steps: Vector,
    beta1: float,
    beta2: float,
    eps: float,
    max_norm: float,
    learning_rate: float,
    loss: float,
) -> float:
    """Clips the gradient, takes a step, and counts it in `steps[0]`. Returns the gradient's norm.

    It changes nothing if that or the loss is not finite.
    """
    norm = _norm(gradient)
    if not (math.isfinite(norm) and math.isfinite(loss)):
        return norm
    steps[0] += F(1)
    step_size = learning_rate / (1 - beta1 ** np.float64(steps[0]))
    correction = math.sqrt(1 - beta2 ** np.float64(steps[0]))
    clip = F(min(1.0, max_norm / (norm + 1e-6)))
    step, floor = F(step_size * correction), F(eps * correction)
    first_rate, second_rate = F(1 - beta1), F(1 - beta2)
    for i in range(len(gradient)):
        clipped = clip * gradient[i]
        first = exp_avg[i] + first_rate * (clipped - exp_avg[i])
        second = exp_avg_sq[i] + second_rate * (clipped * clipped - exp_avg_sq[i])
        exp_avg[i], exp_avg_sq[i] = first, second
        weights[i] -= step * first / (np.sqrt(second) + floor)
    return norm


@kernel
def rms_prop_step(
    weights: Vector,
    gradient: Vector,
    square_avg: Vector,
    steps: Vector,
    alpha: float,
    eps: float,
    max_norm: float,
    learning_rate: float,
    loss: float,
) -> float:
    """As `adam_step`, for RMSprop."""
    norm = _norm(gradient)
    if not (math.isfinite(norm) and math.isfinite(loss)):
        return norm
    steps[0] += F(1)
    clip = F(min(1.0, max_norm / (norm + 1e-6)))
    for i in range(len(gradient)):
        clipped = clip * gradient[i]
        square_avg[i] += F(1 - alpha) * (clipped * clipped - square_avg[i])
        weights[i] -= F(learning_rate) * clipped / (np.sqrt(square_avg[i]) + F(eps))
    return norm


@kernel
def polyak_update(source: Vector, target: Vector, tau: float) -> None:
    rate = F(tau)
    for i in range(len(target)):
        target[i] += rate * (source[i] - target[i])
