"""The twin of `PendulumEnv`. Its settings are 2 and `g`.

NumPy squares a scalar with the C library's `pow`, whose last bit is not always that of a product. The
compiler would turn a constant power into one, so the 2 is a setting.
"""

import math

import numpy as np

from rlboard.trainer.kernels.compiling import Doubles, Indices, Vector
from rlboard.trainer.kernels.twins.exact import exact_inlined, exact_kernel
from rlboard.trainer.kernels.twins.random import uniform

_MOST_SPEED, _SECONDS = 8.0, 0.05


@exact_inlined
def _observe(state: Doubles, observation: Vector) -> None:
    observation[0], observation[1], observation[2] = math.cos(state[0]), math.sin(state[0]), state[1]


@exact_kernel
def reset(settings: Doubles, state: Doubles, random: Indices, observation: Vector) -> int:
    state[0] = uniform(random, -math.pi, math.pi)
    state[1] = uniform(random, -1.0, 1.0)
    _observe(state, observation)
    return 0


@exact_kernel
def step(settings: Doubles, state: Doubles, action: Doubles, observation: Vector, rewards: Doubles) -> int:
    two, gravity, angle, speed, torque = settings[0], settings[1], state[0], state[1], np.float32(action[0])
    from_top = np.fmod(angle + math.pi, 2 * math.pi)
    from_top = (from_top + 2 * math.pi if from_top < 0 else from_top) - math.pi
    effort = np.float32(0.001) * torque ** np.float32(two)
    rewards[0] = -(from_top**two + 0.1 * speed**two + effort)
    speed += (3 * gravity / 2.0 * math.sin(angle) + np.float32(3) * torque) * _SECONDS
    speed = -_MOST_SPEED if speed < -_MOST_SPEED else _MOST_SPEED if speed > _MOST_SPEED else speed
    state[0], state[1] = angle + speed * _SECONDS, speed
    _observe(state, observation)
    return 0
