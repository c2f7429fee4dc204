"""From a network's outputs for one observation to its deterministic action."""

import math

from rlboard.trainer.kernels.compiling import Vector, kernel

NEAR_TIE = 2e-5
"""As a share of the size of the terms in an output's sum. It is about a hundred times their rounding."""


@kernel
def clear_winner(scores: Vector, features: Vector, last_layer: Vector) -> int:
    """The index of the highest score, or -1 if rounding might have decided it, or if a score is NaN.

    `last_layer` made the scores from `features`. It has a row for each of those, and then the biases.
    """
    best, rival, highest, second = 0, 0, -math.inf, -math.inf
    for action in range(len(scores)):
        if scores[action] > highest:
            best, rival, highest, second = action, best, scores[action], highest
        elif scores[action] > second:
            rival, second = action, scores[action]
        elif math.isnan(scores[action]):
            return -1
    size, width = 0.0, len(last_layer) // (len(features) + 1)
    for unit in range(len(features) + 1):
        feature = abs(features[unit]) if unit < len(features) else 1.0
        size += feature * (abs(last_layer[unit * width + best]) + abs(last_layer[unit * width + rival]))
    return best if highest - second > NEAR_TIE * size + 1e-9 else -1
