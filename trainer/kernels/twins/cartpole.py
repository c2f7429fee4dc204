"""The twin of `CartPoleEnv`, and of `CartPoleNoVel`. Its setting is `sutton_barto_reward`."""

import math

from rlboard.trainer.kernels.compiling import Doubles, Indices, Vector
from rlboard.trainer.kernels.twins.exact import exact_inlined, exact_kernel
from rlboard.trainer.kernels.twins.random import uniform

_GRAVITY, _POLE_MASS, _HALF_LENGTH, _FORCE, _SECONDS = 9.8, 0.1, 0.5, 10.0, 0.02
_TOTAL_MASS, _MASS_LENGTH = _POLE_MASS + 1.0, _POLE_MASS * _HALF_LENGTH
_MOST_X, _MOST_ANGLE = 2.4, 12 * 2 * math.pi / 360


@exact_inlined
def _observe(state: Doubles, observation: Vector) -> None:
    if len(observation) == 2:
        observation[0], observation[1] = state[0], state[2]
    else:
        for place in range(4):
            observation[place] = state[place]


@exact_kernel
def reset(settings: Doubles, state: Doubles, random: Indices, observation: Vector) -> int:
    for place in range(4):
        state[place] = uniform(random, -0.05, 0.05)
    _observe(state, observation)
    return 0


@exact_kernel
def step(settings: Doubles, state: Doubles, action: Doubles, observation: Vector, rewards: Doubles) -> int:
    speed, angle, spin = state[1], state[2], state[3]
    force, cosine, sine = _FORCE if action[0] == 1 else -_FORCE, math.cos(angle), math.sin(angle)
    push = (force + _MASS_LENGTH * (spin * spin) * sine) / _TOTAL_MASS
    inertia = _HALF_LENGTH * (4.0 / 3.0 - _POLE_MASS * (cosine * cosine) / _TOTAL_MASS)
    spin_change = (_GRAVITY * sine - cosine * push) / inertia
    speed_change = push - _MASS_LENGTH * spin_change * cosine / _TOTAL_MASS
    state[0] += _SECONDS * speed
    state[1] += _SECONDS * speed_change
    state[2] += _SECONDS * spin
    state[3] += _SECONDS * spin_change
    _observe(state, observation)
    has_fallen = abs(state[0]) > _MOST_X or abs(state[2]) > _MOST_ANGLE
    rewards[0] = (-1.0 if has_fallen else 0.0) if settings[0] else 1.0
    return 1 if has_fallen else 0
