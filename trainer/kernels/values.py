"""Kernels for values: advantages, and the losses of Q-networks and critics.

A loss writes its gradient with respect to the network's outputs into the array whose name starts with `d_`.
"""

import math

import numpy as np

from rlboard.trainer.kernels.compiling import Doubles, Flags, Indices, Matrix, Vector, inlined, kernel

F = np.float32


@inlined
def argmax(values: Vector) -> int:
    """As NumPy's, where the first NaN wins. To load a kernel that calls NumPy's, numba imports SciPy."""
    best = 0
    for i in range(len(values)):
        if math.isnan(values[i]):
            return i
        if values[i] > values[best]:
            best = i
    return best


@inlined
def _bellman_target(reward: np.float32, terminated: bool, next_value: np.float32, gamma: float) -> np.float32:
    return F(reward if terminated else reward + F(gamma) * next_value)


@kernel
def generalised_advantages(
    reward: Vector,
    terminated: Flags,
    truncated: Flags,
    value: Vector,
    next_value: Vector,
    advantage: Vector,
    rows: int,
    gamma: float,
    gae_lambda: float,
    count: int,
) -> None:
    """For the first `count` entries of a flattened rollout, in which each step is `rows` entries."""
    for i in range(count - 1, -1, -1):
        advantage[i] = _bellman_target(reward[i], terminated[i], next_value[i], gamma) - value[i]
        if i + rows < count and not (terminated[i] or truncated[i]):
            advantage[i] += F(gamma * gae_lambda) * advantage[i + rows]


@kernel
def share_next_values(
    observation: Matrix,
    next_observation: Matrix,
    terminated: Flags,
    value: Vector,
    next_value: Vector,
    unknown: Indices,
    rows: int,
    count: int,
) -> int:
    """Where a step leads to what the following step shows, its next value is that step's value.

    Lists in `unknown` the other steps that need a next value, and returns how many they are.
    """
    n_unknown = 0
    for i in range(count):
        is_same = i + rows < count
        for column in range(observation.shape[1] if is_same else 0):
            is_same &= next_observation[i, column] == observation[i + rows, column]
        next_value[i] = value[i + rows] if is_same else F(0)
        if not (is_same or terminated[i]):
            unknown[n_unknown] = i
            n_unknown += 1
    return n_unknown


@inlined
def _move_target(weights: Vector, target: Vector, tau: float) -> None:
    for i in range(len(weights)):
        target[i] = weights[i] if tau == 1 else target[i] + F(tau) * (weights[i] - target[i])


@kernel
def sync_target(weights: Vector, target: Vector, tau: float) -> None:
    """`QLearner.sync_target`. With a `tau` of 1 it is an exact copy."""
    _move_target(weights, target, tau)


@kernel
def count_update(weights: Vector, target: Vector, tau: float, target_sync_updates: int, updates: int) -> int:
    """The end of `QLearner.update`, which syncs the target if due; with 0, never. Returns the new count."""
    if target_sync_updates and (updates + 1) % target_sync_updates == 0:
        _move_target(weights, target, tau)
    return updates + 1


@kernel
def epsilon_greedy(q_values: Matrix, draws: Doubles, actions: Indices, epsilon: float) -> None:
    """A uniform draw that is under epsilon is uniform below it, so it also chooses the random action."""
    n_actions = q_values.shape[1]
    for row in range(len(actions)):
        if draws[row] < epsilon:
            actions[row] = min(int(draws[row] / epsilon * n_actions), n_actions - 1)
        else:
            actions[row] = argmax(q_values[row])


@kernel
def dqn_loss(
    actions: Indices,
    reward: Vector,
    terminated: Flags,
    q: Matrix,
    d_q: Matrix,
    target_q: Matrix,
    selecting_q: Matrix,
    discount: Vector,
) -> tuple[float, float]:
    """`QLearner.loss`. Returns the mean Huber loss, and the mean value of the actions that were taken."""
    loss, total, count = 0.0, 0.0, len(actions)
    for i in range(count):
        taken = actions[i]
        next_value = target_q[i, argmax(selecting_q[i])]
        error = q[i, taken] - _bellman_target(reward[i], terminated[i], next_value, discount[i])
        clipped = F(1) if error > 1 else F(-1) if error < -1 else error
        for action in range(q.shape[1]):
            d_q[i, action] = clipped / F(count) if action == taken else F(0)
        loss += clipped * (error - 0.5 * clipped)
        total += q[i, taken]
    return loss / count, total / count


@kernel
def critic_loss(
    reward: Vector,
    terminated: Flags,
    q: Matrix,
    d_q: Matrix,
    next_value: Matrix,
    discount: Vector,
    scale: float,
) -> tuple[float, float]:
    """Returns `scale` times the mean squared Bellman error, and the mean value."""
    loss, total, count = 0.0, 0.0, len(reward)
    for i in range(count):
        error = q[i, 0] - _bellman_target(reward[i], terminated[i], next_value[i, 0], discount[i])
        d_q[i, 0] = 2 * scale * error / count
        loss += error * error
        total += q[i, 0]
    return scale * loss / count, total / count


@kernel
def min_q_loss(first: Matrix, second: Matrix, d_first: Matrix, d_second: Matrix) -> float:
    """Returns minus the mean of the lower of two critics' values. A tie shares the gradient."""
    total, count = 0.0, len(first)
    for i in range(count):
        a, b = first[i, 0], second[i, 0]
        first_share = 0.5 if a == b else 1.0 if a < b else 0.0
        d_first[i, 0], d_second[i, 0] = -first_share / count, (first_share - 1) / count
        total += np.minimum(a, b)
    return -total / count
