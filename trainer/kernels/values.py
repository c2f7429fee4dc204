"""Losses of networks that value actions. Each writes the gradient with respect to the network's outputs."""

import numpy as np

from rlboard.trainer.kernels.compiling import Doubles, Indices, Matrix, kernel
from rlboard.trainer.kernels.experience import argmax, bellman_target

F = np.float32


@kernel
def choose(outputs: Matrix, rows: Matrix, draws: Doubles, action: int, epsilon: float) -> None:
    """Epsilon-greedy. A draw under epsilon is uniform below it, so it also says which action."""
    for row in range(len(rows)):
        if draws[row] < epsilon:
            rows[row, action] = min(int(draws[row] / epsilon * outputs.shape[1]), outputs.shape[1] - 1)
        else:
            rows[row, action] = argmax(outputs[row])


@kernel
def q_loss(
    replay: Matrix,
    picks: Indices,
    q: Matrix,
    d_q: Matrix,
    next_q: Matrix,
    chooser: Matrix,
    action: int,
    gamma: float,
) -> tuple[float, float]:
    """DQN's mean Smooth-L1 error, and the mean value of the actions that were taken."""
    loss, total, count = 0.0, 0.0, len(picks)
    for i in range(count):
        row = replay[picks[i]]
        taken = int(row[action])
        error = q[i, taken] - bellman_target(row, next_q[i, argmax(chooser[i])], gamma)
        slope = F(1) if error > 1 else F(-1) if error < -1 else error
        for each in range(q.shape[1]):
            d_q[i, each] = slope / F(count) if each == taken else F(0)
        loss, total = loss + slope * (error - 0.5 * slope), total + q[i, taken]
    return loss / count, total / count


@kernel
def critic_loss(
    replay: Matrix, picks: Indices, q: Matrix, d_q: Matrix, next_value: Matrix, gamma: float, weight: float
) -> tuple[float, float]:
    """`weight` times the mean squared error, and the mean value."""
    loss, total, count = 0.0, 0.0, len(picks)
    for i in range(count):
        error = q[i, 0] - bellman_target(replay[picks[i]], next_value[i, 0], gamma)
        d_q[i, 0] = 2 * weight * error / count
        loss, total = loss + error * error, total + q[i, 0]
    return weight * loss / count, total / count


@kernel
def climb_lower(first: Matrix, second: Matrix, d_first: Matrix, d_second: Matrix) -> float:
    """Minus the mean of the lower of two critics' values."""
    total, count = 0.0, len(first)
    for i in range(count):
        a, b = first[i, 0], second[i, 0]
        share = 0.5 if a == b else 1.0 if a < b else 0.0
        d_first[i, 0], d_second[i, 0] = -share / count, (share - 1) / count
        total += np.minimum(a, b)
    return -total / count
