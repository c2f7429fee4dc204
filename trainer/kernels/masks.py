"""Kernels that apply action masks. A mask is a row of bytes, and row i of a batch has mask `indices[i]`."""

import numpy as np

from rlboard.trainer.constants import FORBIDDEN
from rlboard.trainer.kernels.compiling import Bytes, Doubles, Indices, Matrix, kernel

F = np.float32


@kernel
def mask_choices(outputs: Matrix, masks: Bytes, indices: Indices, count: int) -> None:
    """`Categorical.mask`, for logits or Q-values. A forbidden logit then gets a gradient of 0."""
    for i in range(count):
        for choice in range(outputs.shape[1]):
            if not masks[indices[i], choice]:
                outputs[i, choice] = F(FORBIDDEN)


@kernel
def mask_switches(logits: Matrix, masks: Bytes, indices: Indices, count: int) -> None:
    """`Bernoulli.mask`."""
    for i in range(count):
        for switch in range(logits.shape[1]):
            if not masks[indices[i], 2 * switch + 1]:
                logits[i, switch] = F(FORBIDDEN)
            elif not masks[indices[i], 2 * switch]:
                logits[i, switch] = F(-FORBIDDEN)


@kernel
def masked_epsilon_greedy(
    q_values: Matrix, masks: Bytes, draws: Doubles, actions: Indices, epsilon: float
) -> None:
    """`values.epsilon_greedy`, among the actions that each row's mask allows."""
    for row in range(len(actions)):
        best, n_allowed = -1, 0
        for action in range(q_values.shape[1]):
            if masks[row, action]:
                n_allowed += 1
                if best < 0 or q_values[row, action] > q_values[row, best]:
                    best = action
        actions[row] = best
        if draws[row] < epsilon:
            to_skip = min(int(draws[row] / epsilon * n_allowed), n_allowed - 1)
            for action in range(q_values.shape[1]):
                if masks[row, action]:
                    if to_skip == 0:
                        actions[row] = action
                    to_skip -= 1
