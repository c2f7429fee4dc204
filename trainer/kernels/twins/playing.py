"""Evaluation episodes, played side by side in the copies of a twin."""

import math
from typing import Any

import numpy as np

from rlboard.trainer.constants import NORMALIZE_CLIP
from rlboard.trainer.kernels.addresses import array_at, call_at
from rlboard.trainer.kernels.compiling import Doubles, Flags, Indices, Matrix
from rlboard.trainer.kernels.twins import handle as at
from rlboard.trainer.kernels.twins.copies import step_copy
from rlboard.trainer.kernels.twins.exact import exact_kernel


@exact_kernel
def _read_observations(
    handle: Indices, mean: Doubles, deviation: Doubles, playing: Flags, inputs: Matrix
) -> None:
    """Copy the observations into `inputs`, standardised unless `mean` is empty."""
    observations = array_at(handle[at.OBSERVATIONS], inputs.shape, np.float32)
    for row in range(len(inputs)):
        for place in range(inputs.shape[1] if playing[row] else 0):
            value: Any = np.float64(observations[row, place])
            if len(mean):
                value = (value - mean[place]) / deviation[place]
                if abs(value) > NORMALIZE_CLIP:
                    value = NORMALIZE_CLIP if value > 0 else -NORMALIZE_CLIP
            inputs[row, place] = value


@exact_kernel
def _choose(handle: Indices, outputs: Matrix, squashed: bool, mean_limit: float, row: int) -> None:
    """Write a row's deterministic action."""
    if handle[at.CHOICES]:
        best = 0
        for choice in range(1, handle[at.CHOICES]):
            if outputs[row, choice] > outputs[row, best]:
                best = choice
        array_at(handle[at.ACTIONS], row + 1, np.int64)[row] = best
        return
    size, bound = handle[at.ACTION_SIZE] // handle[at.PLAYERS], array_at(handle[at.BOUND], 1, np.float64)[0]
    action = array_at(handle[at.ACTIONS] + 4 * row * size, size, np.float32)
    for part in range(size):
        mean = outputs[row, part]
        if abs(mean) > mean_limit:
            mean = np.float32(mean_limit if mean > 0 else -mean_limit)
        action[part] = math.tanh(mean) * bound if squashed else mean


@exact_kernel
def play(
    handle: Indices,
    network: Indices,
    mean: Doubles,
    deviation: Doubles,
    playing: Flags,
    inputs: Matrix,
    outputs: Matrix,
    forward: int,
    squashed: bool,
    mean_limit: float,
    steps: int,
) -> int:
    """Take that many steps in each copy that is `playing`. Returns how many copies then still are.

    `forward` is the address of the network's step, and `network` its handle. At 0, the oracle plays.
    """
    copies, players = handle[at.COPIES], handle[at.PLAYERS]
    states = array_at(handle[at.STATES], (copies, handle[at.STATE_SIZE]), np.float64)
    remaining = int(copies)
    while steps and remaining:
        if forward:
            _read_observations(handle, mean, deviation, playing, inputs)
            call_at(forward, network, inputs, playing, outputs)
        steps, remaining = steps - 1, 0
        for copy in range(copies):
            first = copy * players
            if not playing[first]:
                continue
            if forward:
                for row in range(first, first + players):
                    _choose(handle, outputs, squashed, mean_limit, row)
            else:
                array_at(handle[at.ACTIONS], copies, np.int64)[copy] = int(states[copy, 0])
            if step_copy(handle, copy):
                playing[first] = playing[first + players - 1] = False
            else:
                remaining += 1
    return remaining
