"""Reading an environment's players, spaces, limits and rewards alike from Gymnasium and PettingZoo."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import gymnasium

from rlboard.errors import InvalidInput


def players_of(env: Any) -> list[Any]:
    """The possible agents of a PettingZoo environment. A Gymnasium environment has none."""
    return [] if isinstance(env, gymnasium.Env) else list(env.possible_agents)


def spaces_of(env: Any) -> tuple[gymnasium.Space[Any], gymnasium.Space[Any]]:
    """The spaces of observations and actions. Players must share them, since they share one policy."""
    players = players_of(env)
    if not players:
        return env.observation_space, env.action_space
    first, *others = players
    for kind, space_of in (("observation", env.observation_space), ("action", env.action_space)):
        for other in others:
            if space_of(other) != space_of(first):
                pair = f"{first} has {space_of(first)}, and {other} has {space_of(other)}"
                raise InvalidInput("env", f"self-play needs one {kind} space for all players, but {pair}")
    return env.observation_space(first), env.action_space(first)


def wrappers_of(env: Any) -> list[Any]:
    """Gymnasium's wrappers around an environment, from the outside in."""
    wrappers = []
    while isinstance(env, gymnasium.Wrapper):
        wrappers.append(env)
        env = env.env
    return wrappers


def _max_cycles(env: Any) -> int | None:
    """A PettingZoo environment's time limit. The SISL ones keep it in the game that they hold as `env`."""
    for holder in (env.unwrapped, getattr(env.unwrapped, "env", None)):
        limit = getattr(holder, "max_cycles", None)
        if isinstance(limit, Integral) and int(limit) > 0:
            return int(limit)
    return None


def _emulator_limit(kwargs: Mapping[str, Any]) -> int | None:
    """The time limit of one of ale-py's own environments, which count frames and tell Gymnasium of none."""
    frames, skip = kwargs.get("max_num_frames_per_episode"), kwargs.get("frameskip", 1)
    if not frames:
        return None
    least_skip: int = skip if isinstance(skip, int) else min(skip)
    return math.ceil(int(frames) / least_skip)


def time_limit(env: Any) -> int | None:
    """The most steps that an episode can have, if the environment says so."""
    if players_of(env):
        return _max_cycles(env)
    if not env.spec:
        return None
    return env.spec.max_episode_steps or _emulator_limit(env.spec.kwargs)


def reward_threshold(env: Any) -> float | None:
    """The mean score of 100 consecutive episodes at which the task counts as solved."""
    if players_of(env):
        threshold = getattr(env, "metadata", {}).get("reward_threshold")
    else:
        threshold = env.spec and env.spec.reward_threshold
    return None if threshold is None else float(threshold)


def as_reward(value: Any) -> float:
    """Convert a reward to a float. It may be a number, or an array or tensor that holds just one."""
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (RuntimeError, TypeError, ValueError) as error:
        shape = getattr(value, "shape", None)
        given = f"is a {type(value).__name__}" if shape is None else f"has shape {tuple(shape)}"
        raise InvalidInput("env", f"its reward should be one number, but {given}") from error
