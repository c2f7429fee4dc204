"""From a network's outputs for one observation to its deterministic action."""

import math

from rlboard.trainer.kernels.compiling import Doubles, Vector, kernel

NEAR_TIE = 2e-5
"""As a share of the size of the terms in an output's sum. It is about a hundred times their rounding."""


@kernel
def clear_winner(scores: Vector, features: Vector, last_layer: Vector) -> int:
    """The index of the highest score, or -1 if rounding might have decided it, or if a score is NaN.

    `last_layer` made the scores from `features`. It has a row for each of those, and then the biases.
    """
    best, highest, second, size = 0, -math.inf, -math.inf, 0.0
    width = len(last_layer) // (len(features) + 1)
    for action in range(len(scores)):
        if scores[action] > highest:
            best, highest, second = action, scores[action], highest
        elif scores[action] > second:
            second = scores[action]
        elif math.isnan(scores[action]):
            return -1
    # The winner's terms stand for those of its rival too, whose sum is about the same at a near tie.
    for unit in range(len(features)):
        size += abs(features[unit] * last_layer[unit * width + best])
    size += abs(last_layer[len(features) * width + best])
    return best if highest - second > NEAR_TIE * size + 1e-9 else -1


@kernel
def box_action(
    outputs: Vector,
    squashed: bool,
    centres: Doubles,
    scales: Doubles,
    low: Doubles,
    high: Doubles,
    action: Doubles,
) -> None:
    """Scales the outputs, after a tanh if they are `squashed`, and clips them. NaN stays NaN."""
    for i in range(len(action)):
        value = centres[i] + scales[i] * (math.tanh(outputs[i]) if squashed else outputs[i])
        action[i] = low[i] if value < low[i] else high[i] if value > high[i] else value
