"""The twin of `AcrobotEnv`. Its setting is 2, for the reason that `pendulum.py` gives.

The links' masses, lengths and moments are all 1, and their centres are at 0.5.
"""

import math

import numpy as np

from rlboard.trainer.kernels.compiling import Doubles, Indices, Vector
from rlboard.trainer.kernels.twins.exact import exact_inlined, exact_kernel
from rlboard.trainer.kernels.twins.random import uniform

_SECONDS, _GRAVITY = 0.2, 9.8
# NumPy has polynomials of its own for float32, which is the type of the original's first state.
_COSINE = tuple(
    map(float.fromhex, ("0x1.98e616p-16", "-0x1.6c06dcp-10", "0x1.55553cp-5", "-0x1p-1", "0x1p0"))
)
_SINE = tuple(
    map(float.fromhex, ("0x1.7d3bbcp-19", "-0x1.a06bbap-13", "0x1.11119ap-7", "-0x1.555556p-3", "0"))
)


@exact_inlined
def _polynomial(coefficients: tuple[float, ...], angle: float) -> float:
    square, total = np.float64(np.float32(angle * angle)), np.float64(0)
    for coefficient in coefficients:
        total = np.float64(np.float32(total * square + coefficient))
    return total


@exact_kernel
def reset(settings: Doubles, state: Doubles, random: Indices, observation: Vector) -> int:
    for place in range(4):
        state[place] = np.float32(uniform(random, -0.1, 0.1))
    for link in range(2):
        angle = state[link]
        observation[2 * link] = _polynomial(_COSINE, angle)
        observation[2 * link + 1] = _polynomial(_SINE, angle) * angle + angle
        observation[4 + link] = state[2 + link]
    return 0


@exact_kernel
def _accelerations(
    two: float, torque: float, first: float, second: float, spin_1: float, spin_2: float
) -> tuple[float, float]:
    """The equations of Sutton and Barto's book, with their names."""
    cosine, sine = math.cos(second), math.sin(second)
    d1 = 0.25 + (1.25 + cosine) + 1.0 + 1.0
    d2 = 0.25 + 0.5 * cosine + 1.0
    phi2 = 0.5 * _GRAVITY * math.cos(first + second - math.pi / 2)
    phi1 = (
        -0.5 * spin_2**two * sine
        - spin_2 * spin_1 * sine
        + 1.5 * _GRAVITY * math.cos(first - math.pi / 2)
        + phi2
    )
    outer = (torque + d2 / d1 * phi1 - 0.5 * spin_1**two * sine - phi2) / (1.25 - d2**two / d1)
    return -(d2 * outer + phi1) / d1, outer


@exact_kernel
def step(settings: Doubles, state: Doubles, action: Doubles, observation: Vector, rewards: Doubles) -> int:
    """One step of Runge and Kutta's method. After the state come a stage's slopes, and their totals."""
    for place in range(4, 12):
        state[place] = 0
    for stage in range(4):
        ahead = 0.0 if stage == 0 else _SECONDS if stage == 3 else _SECONDS / 2
        first, second = state[0] + ahead * state[4], state[1] + ahead * state[5]
        state[4], state[5] = state[2] + ahead * state[6], state[3] + ahead * state[7]
        state[6], state[7] = _accelerations(settings[0], action[0] - 1, first, second, state[4], state[5])
        for place in range(4):
            state[8 + place] += (1.0 if stage == 0 or stage == 3 else 2.0) * state[4 + place]
    for link in range(2):
        angle = state[link] + _SECONDS / 6 * state[8 + link]
        while angle > math.pi:
            angle -= 2 * math.pi
        while angle < -math.pi:
            angle += 2 * math.pi
        spin, most = state[2 + link] + _SECONDS / 6 * state[10 + link], (9 if link else 4) * math.pi
        state[link], state[2 + link] = angle, -most if spin < -most else most if spin > most else spin
        observation[2 * link], observation[2 * link + 1] = math.cos(angle), math.sin(angle)
        observation[4 + link] = state[2 + link]
    is_up = -math.cos(state[0]) - math.cos(state[1] + state[0]) > 1.0
    rewards[0] = 0.0 if is_up else -1.0
    return 1 if is_up else 0
