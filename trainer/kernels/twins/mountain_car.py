"""The twins of `MountainCarEnv` and `Continuous_MountainCarEnv`. Their setting is `goal_velocity`."""

import math

import numpy as np

from rlboard.trainer.kernels.compiling import Doubles, Indices, Vector
from rlboard.trainer.kernels.twins.exact import exact_inlined, exact_kernel
from rlboard.trainer.kernels.twins.random import uniform

_LEFT, _RIGHT, _MOST_SPEED, _GRAVITY = -1.2, 0.6, 0.07, 0.0025


@exact_inlined
def _clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@exact_inlined
def _rounded(value: float, is_single: bool) -> float:
    return np.float64(np.float32(value)) if is_single else value


@exact_kernel
def reset(settings: Doubles, state: Doubles, random: Indices, observation: Vector) -> int:
    state[0], state[1], state[2] = uniform(random, -0.6, -0.4), 0.0, 0.0
    observation[0], observation[1] = state[0], state[1]
    return 0


@exact_kernel
def step(settings: Doubles, state: Doubles, action: Doubles, observation: Vector, rewards: Doubles) -> int:
    push = (action[0] - 1) * 0.001 + math.cos(3 * state[0]) * -_GRAVITY
    speed = _clip(state[1] + push, -_MOST_SPEED, _MOST_SPEED)
    position = _clip(state[0] + speed, _LEFT, _RIGHT)
    if position == _LEFT and speed < 0:
        speed = 0.0
    state[0], state[1] = position, speed
    observation[0], observation[1], rewards[0] = position, speed, -1.0
    return 1 if position >= 0.5 and speed >= settings[0] else 0


@exact_kernel
def step_continuous(
    settings: Doubles, state: Doubles, action: Doubles, observation: Vector, rewards: Doubles
) -> int:
    """The original's state is float64 after a reset, and float32 after a step. `state[2]` says which."""
    single = state[2] != 0
    slope = _GRAVITY * math.cos(_rounded(3 * state[0], single))
    push = np.float32(action[0]) * np.float32(0.0015) - np.float32(slope)
    most_speed, left = _rounded(_MOST_SPEED, single), _rounded(_LEFT, single)
    speed = _clip(_rounded(state[1] + push, single), -most_speed, most_speed)
    position = _clip(_rounded(state[0] + speed, single), left, _rounded(_RIGHT, single))
    if position == left and speed < 0:
        speed = 0.0
    has_arrived = position >= _rounded(0.45, single) and speed >= _rounded(settings[0], single)
    observation[0], observation[1] = position, speed
    state[0], state[1], state[2] = observation[0], observation[1], 1.0
    rewards[0] = (100.0 if has_arrived else 0.0) - action[0] * action[0] * 0.1
    return 1 if has_arrived else 0
