"""Making an environment from its `EnvSpec`. Every environment in rlboard is made by `build_env`."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import pettingzoo

from rlboard.env_factory.registry import find_entry
from rlboard.envs.families import with_time_limit
from rlboard.errors import InvalidInput
from rlboard.installing import extra_command
from rlboard.spec.env_names import is_raw_atari
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import UNTRUSTED, TrustPolicy

_EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}
"""The extra that each of Gymnasium's own packages of environments needs."""


def make_env(env: str, kwargs: Mapping[str, Any] | None = None, *, render_mode: str | None = None) -> Any:
    """Make a Gymnasium environment, or a PettingZoo parallel one, exactly as a run would.

    The id and arguments often come from a weights file, so they may not name code or files to load.
    """
    return build_env(EnvSpec(env, dict(kwargs or {})), UNTRUSTED, render_mode)


def build_env(spec: EnvSpec, trust: TrustPolicy, render_mode: str | None = None) -> Any:
    """Make the environment that `spec` describes, if `trust` allows it."""
    trust.check(spec)
    kwargs = spec.kwargs | {"render_mode": render_mode} if render_mode else spec.kwargs
    entry = find_entry(spec.id)
    if not isinstance(entry, gymnasium.envs.registration.EnvSpec):
        if "max_episode_steps" in kwargs:
            raise InvalidInput("env_kwargs.max_episode_steps", "PettingZoo calls its time limit max_cycles")
        return pettingzoo.make("parallel", spec.id, **kwargs)
    try:
        # The families' entries are not in Gymnasium's registry, or are there without their preprocessing.
        by_id = entry is gymnasium.registry.get(spec.id) or is_raw_atari(spec)
        wanted = spec.id if by_id else with_time_limit(entry, kwargs)
        return gymnasium.make(wanted, **{"disable_env_checker": True, **kwargs})
    except gymnasium.error.DependencyNotInstalled as error:
        for package, extra in _EXTRAS.items():
            if str(entry.entry_point).startswith(package):
                raise InvalidInput("env", f"{spec.id} needs {extra}; run {extra_command(extra)}") from error
        raise
