"""Stepping an environment from beneath the wrappers that `gymnasium.make` puts around it.

Each is a Python call or two at every step. Resets still go through them all.
"""

import math
from dataclasses import dataclass
from typing import Any

from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

DEFAULT_WRAPPERS = (TimeLimit, OrderEnforcing, PassiveEnvChecker)


@dataclass(slots=True)
class _NoTimeLimit:
    """Has the two counters of a `TimeLimit`, for an environment without one."""

    _elapsed_steps: int = 0
    _max_episode_steps: float = math.inf


def _has_its_own_step(wrapper: Any) -> bool:
    """Whether its `step` is still the one that Gymnasium wrote."""
    written_in = getattr(type(wrapper).step, "__globals__", {}).get("__name__")
    return "step" not in vars(wrapper) and written_in == type(wrapper).__module__


class Beneath:
    """What to step in place of an environment.

    Whoever steps `env` must do the work of `time_limit`: count its `_elapsed_steps`, and truncate at its
    `_max_episode_steps`.
    """

    __slots__ = ("env", "time_limit")

    def __init__(self, env: Any) -> None:
        self.env = env
        self.time_limit: Any = _NoTimeLimit()

    def descend(self) -> None:
        """After a reset, go past the wrappers that from now on pass a step on unchanged, or only count it."""
        while type(self.env) in DEFAULT_WRAPPERS and self._can_pass(self.env):
            if type(self.env) is TimeLimit:
                self.time_limit = self.env
            self.env = self.env.env

    def _can_pass(self, env: Any) -> bool:
        if not _has_its_own_step(env):
            return False
        if type(env) is PassiveEnvChecker:
            # Earlier releases of Gymnasium check only the first step.
            return env.checked_step and getattr(env, "checked_data_reuse", True)
        return bool(env.has_reset) if type(env) is OrderEnforcing else type(self.time_limit) is _NoTimeLimit
