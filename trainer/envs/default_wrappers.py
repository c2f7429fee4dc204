"""Stepping an environment from beneath the wrappers that `gymnasium.make` puts around it.

Each is a Python call or two at every step. Resets still go through them all.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit


@dataclass
class _NoTimeLimit:
    """Has the two counters of a `TimeLimit`, for an environment without one."""

    _elapsed_steps: int = 0
    _max_episode_steps: float = math.inf


class Beneath(NamedTuple):
    """What to step in place of an environment that has been reset."""

    env: Any
    time_limit: Any
    """Whoever steps `env` must do this wrapper's work: count `_elapsed_steps`, and truncate at the limit."""
    is_final: bool
    """False if `env` is a checker with checks still to make, so that a later look may find a way past it."""


def _is_exactly(env: Any, wrapper: type) -> bool:
    """Whether it is Gymnasium's own wrapper, with the `step` that Gymnasium wrote."""
    if type(env) is not wrapper or "step" in vars(env):
        return False
    return getattr(vars(wrapper)["step"], "__globals__", {}).get("__name__") == wrapper.__module__


def beneath_default_wrappers(env: Any) -> Beneath:
    """Go past the outermost wrappers, as far as they pass a step on unchanged or only count it."""
    time_limit = None
    while True:
        if time_limit is None and _is_exactly(env, TimeLimit):
            time_limit = env
        elif _is_exactly(env, PassiveEnvChecker):
            # Earlier releases of Gymnasium check only the first step.
            if not (env.checked_step and getattr(env, "checked_data_reuse", True)):
                return Beneath(env, time_limit or _NoTimeLimit(), is_final=False)
        elif not (_is_exactly(env, OrderEnforcing) and env.has_reset):
            return Beneath(env, time_limit or _NoTimeLimit(), is_final=True)
        env = env.env
