"""The twin of `rlboard.envs.tennis`.

The state is x, y, vx and vy of each racket and of the ball, and then who hit last, or -1.
"""

import math

import numpy as np

from rlboard.trainer.kernels.compiling import Doubles, Indices, Vector
from rlboard.trainer.kernels.twins.exact import exact_kernel
from rlboard.trainer.kernels.twins.random import integer, uniform

_COURT, _NET_HEIGHT, _GRAVITY = 8.0, 2.0, 9.8
_REST_HEIGHT, _RUN_SPEED, _JUMP_SPEED, _REACH = 0.5, 7.0, 4.5, 0.9
_SUBSTEPS, _SECONDS = 4, 0.1 / 4
_FRAME, _FRAMES = 8, 3
_SCALE = (_COURT, 4.0, _RUN_SPEED, _RUN_SPEED)
_X, _Y, _VX, _VY = range(4)
_BALL, _HITTER, _NOBODY = 8, 12, -1


@exact_kernel
def _add_frame(state: Doubles, observation: Vector) -> None:
    """Drop each player's oldest frame, and add the present one."""
    for player in range(2):
        start = player * _FRAME * _FRAMES
        newest = start + _FRAME * (_FRAMES - 1)
        for place in range(start, newest):
            observation[place] = observation[place + _FRAME]
        for part in range(4):
            ball = -state[_BALL + part] if player == 1 and part % 2 == 0 else state[_BALL + part]
            observation[newest + part] = np.float32(state[4 * player + part]) / np.float32(_SCALE[part])
            observation[newest + 4 + part] = np.float32(ball) / np.float32(_SCALE[part])


@exact_kernel
def reset(settings: Doubles, state: Doubles, random: Indices, observation: Vector) -> int:
    for racket in range(0, _BALL, 4):
        state[racket + _X], state[racket + _Y] = uniform(random, -7.0, -1.0), _REST_HEIGHT
        state[racket + _VX], state[racket + _VY] = 0.0, 0.0
    mirror = 1 - 2 * integer(random, 2)
    state[_BALL + _X], state[_BALL + _Y] = mirror * uniform(random, -6.0, -2.0), 5.0
    state[_BALL + _VX], state[_BALL + _VY] = uniform(random, -0.5, 0.5), 0.0
    state[_HITTER] = _NOBODY
    for _ in range(_FRAMES):
        _add_frame(state, observation)
    return 0


@exact_kernel
def _advance(state: Doubles, rewards: Doubles) -> int:
    """Move the rackets and the ball. Returns the player at fault, or -1."""
    came_from = 1 if state[_BALL + _X] > 0 else 0
    for body in range(0, _HITTER, 4):
        state[body + _X] += state[body + _VX] * _SECONDS
        state[body + _Y] += (state[body + _VY] - _GRAVITY * _SECONDS / 2) * _SECONDS
        state[body + _VY] -= _GRAVITY * _SECONDS
    for racket in range(0, _BALL, 4):
        if state[racket + _Y] <= _REST_HEIGHT:
            state[racket + _Y], state[racket + _VY] = _REST_HEIGHT, 0.0
        if not -_COURT <= state[racket + _X] <= -0.5:
            state[racket + _X], state[racket + _VX] = -0.5 if state[racket + _X] > -0.5 else -_COURT, 0.0
    x, y, hitter = state[_BALL + _X], state[_BALL + _Y], int(state[_HITTER])
    side = 1 if x > 0 else 0
    if side != came_from:
        if y < _NET_HEIGHT:
            return came_from
        rewards[came_from] += 0.1
    if y <= 0:
        return hitter if abs(x) > _COURT and hitter != _NOBODY else side
    racket, mirror = 4 * side, 1 - 2 * side
    ahead = mirror * x - state[racket + _X]
    if side != hitter and math.hypot(ahead, y - state[racket + _Y]) < _REACH:
        state[_BALL + _VX] = mirror * (4.5 + 0.3 * state[racket + _VX] + 1.5 * ahead)
        state[_BALL + _VY] = 6.5 + 0.6 * state[racket + _VY]
        state[_HITTER] = side
    return _NOBODY


@exact_kernel
def step(settings: Doubles, state: Doubles, action: Doubles, observation: Vector, rewards: Doubles) -> int:
    for player in range(2):
        move, jump = action[2 * player], action[2 * player + 1]
        # The action has been clipped, but the original also takes NaN for -1.
        state[4 * player + _VX] = _RUN_SPEED * (move if move > -1 else -1.0)
        if jump > 0.5 and state[4 * player + _Y] == _REST_HEIGHT:
            state[4 * player + _VY] = _JUMP_SPEED
        rewards[player] = 0
    at_fault = _NOBODY
    for _ in range(_SUBSTEPS):
        at_fault = _advance(state, rewards)
        if at_fault != _NOBODY:
            rewards[at_fault] -= 0.01
            break
    _add_frame(state, observation)
    return 0 if at_fault == _NOBODY else 1
