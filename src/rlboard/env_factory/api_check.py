"""Checking that an environment speaks today's Gymnasium or PettingZoo API, before a run is queued."""

from copy import deepcopy
from numbers import Number
from typing import Any

from rlboard.errors import InvalidInput
from rlboard.spec.spaces import SpaceDescription

_OLD_API = (
    "follows the old Gym API: reset(seed=None, options=None) should return (observation, info), and step "
    "(observation, reward, terminated, truncated, info)"
)
_SIGNS_OF_OLD_API = ("unexpected keyword argument 'seed'", "unexpected keyword argument 'options'")
_SHORT_STEP = "not enough values to unpack (expected 5, got 4)"


def as_reward(value: Any) -> float:
    """A number, or an array or tensor that holds just one."""
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (RuntimeError, TypeError, ValueError) as error:
        shape = getattr(value, "shape", None)
        given = f"is a {type(value).__name__}" if shape is None else f"has shape {tuple(shape)}"
        raise InvalidInput("env", f"its reward should be one number, but {given}") from error


def check_keys(env: str, space: SpaceDescription) -> None:
    """The keys of a `Dict` space are stored as JSON with the weights."""
    for key in space.get("keys", ()):
        if not isinstance(key, str | int | float | None):
            cause = f"has the key {key!r} in a Dict space; keys should be text or numbers"
            raise InvalidInput("env", f"{env} {cause}")
    for part in space.get("parts", ()):
        check_keys(env, part)


def _mild_action(space: Any) -> Any:
    import numpy as np
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return int(space.start)
    if isinstance(space, spaces.Box):
        return np.asarray(np.clip(np.zeros(space.shape), space.low, space.high), space.dtype)
    return deepcopy(space).sample()


def check_api(name: str, env: Any, actions: Any, is_parallel: bool) -> None:
    """Resets it and takes one step. Any other failure is left to the run, which records its traceback."""
    old_api = InvalidInput("env", f"{name} {_OLD_API}")
    try:
        first = env.reset(seed=0)
        if not isinstance(first, tuple | list) or len(first) != 2 or isinstance(first[1], Number):
            raise old_api
        action = {player: _mild_action(actions) for player in env.agents} if is_parallel else None
        result = env.step(action if is_parallel else _mild_action(actions))
    except Exception as error:
        if error is old_api:
            raise
        if any(sign in str(error) for sign in (*_SIGNS_OF_OLD_API, _SHORT_STEP)):
            raise old_api from error
        return
    if len(result) != 5:
        raise old_api
    for reward in result[1].values() if is_parallel else [result[1]]:
        as_reward(reward)
