"""The twins of the tasks in `rlboard.envs.cognitive`.

The settings are the trial's length, the step at which the decision begins, where the first and the second
stimulus begin and end, the noise, and then any coherences. The state is the oracle's next action, the right
answer, the step, and then the two stimulus channels at each step.
"""

import numpy as np

from rlboard.trainer.kernels.compiling import Doubles, Indices, Vector
from rlboard.trainer.kernels.twins.exact import exact_kernel
from rlboard.trainer.kernels.twins.random import integer, normal

_LENGTH, _DECISION, _FIRST, _SECOND, _NOISE, _COHERENCES = 0, 1, 2, 4, 6, 7
_ORACLE, _ANSWER, _NOW, _CHANNELS = range(4)


@exact_kernel
def _observe(settings: Doubles, state: Doubles, observation: Vector) -> None:
    is_deciding, place = state[_NOW] >= settings[_DECISION], _CHANNELS + 2 * int(state[_NOW])
    state[_ORACLE] = state[_ANSWER] if is_deciding else 0.0
    observation[0], observation[1], observation[2] = (
        0.0 if is_deciding else 1.0,
        state[place],
        state[place + 1],
    )


@exact_kernel
def _show_noisy(
    settings: Doubles, state: Doubles, random: Indices, period: int, mean: float, channel: int, extra: float
) -> None:
    """Fill both channels of a period with noise around `mean`, and add `extra` to one of them."""
    for now in range(int(settings[period]), int(settings[period + 1])):
        place = _CHANNELS + 2 * now
        state[place] = np.float32(mean + settings[_NOISE] * normal(random))
        state[place + 1] = np.float32(mean + settings[_NOISE] * normal(random))
        state[place + channel] = np.float32(state[place + channel]) + np.float32(extra)


@exact_kernel
def reset_go_nogo(settings: Doubles, state: Doubles, random: Indices, observation: Vector) -> int:
    go = integer(random, 2)
    for now in range(int(settings[_FIRST]), int(settings[_FIRST + 1])):
        state[_CHANNELS + 2 * now], state[_CHANNELS + 2 * now + 1] = 1 - go, go
    state[_ANSWER], state[_NOW] = go, 0
    _observe(settings, state, observation)
    return 0


@exact_kernel
def reset_match(settings: Doubles, state: Doubles, random: Indices, observation: Vector) -> int:
    sample = integer(random, 2)
    test = integer(random, 2)
    _show_noisy(settings, state, random, _FIRST, 0.0, sample, 1.0)
    _show_noisy(settings, state, random, _SECOND, 0.0, test, 1.0)
    state[_ANSWER], state[_NOW] = 1 if sample == test else 2, 0
    _observe(settings, state, observation)
    return 0


@exact_kernel
def reset_perceptual(settings: Doubles, state: Doubles, random: Indices, observation: Vector) -> int:
    stronger = integer(random, 2)
    difference = settings[_COHERENCES + integer(random, len(settings) - _COHERENCES)] / 100
    _show_noisy(settings, state, random, _FIRST, 0.5 - difference / 2, stronger, difference)
    state[_ANSWER], state[_NOW] = stronger + 1, 0
    _observe(settings, state, observation)
    return 0


@exact_kernel
def step(settings: Doubles, state: Doubles, action: Doubles, observation: Vector, rewards: Doubles) -> int:
    is_deciding = state[_NOW] >= settings[_DECISION]
    state[_NOW] += 1
    _observe(settings, state, observation)
    if is_deciding and (action[0] != 0 or state[_NOW] == settings[_LENGTH]):
        rewards[0] = 1.0 if action[0] == state[_ANSWER] else -1.0
        return 1
    rewards[0] = 0.0 if action[0] == 0 else -0.1
    return 0
