"""What a model is about to train, and on which task, as `start_run` takes it."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import VectorizedActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from rlboard.spec.sb3 import (
    SB3_DEFAULTS,
    SB3_SCHEDULES,
    SB3_SETTINGS,
    changed_settings,
    noise_settings,
    normalize_settings,
)
from rlboard.spec.settings import as_setting, short_digest

# They are recorded even at their defaults, since the ids of stored groups rest on them.
_ALWAYS = (*SB3_SETTINGS, "policy_delay", "train_freq", "clip_range")
_PROGRESS_REMAINING = np.linspace(1, 0, 1001)


def _schedule(schedule: Callable[[float], float]) -> Any:
    """A straight line is known by its two ends, and any other curve by those and a digest of its values."""
    described = as_setting(schedule)
    try:
        start, end = float(schedule(1.0)), float(schedule(0.0))
        if as_setting(schedule) != described:
            # It counts its calls, so that more of them would change the training.
            return described
        values = [float(schedule(progress)) for progress in _PROGRESS_REMAINING.tolist()]
    except (ArithmeticError, LookupError, ValueError):
        return described
    line = end + (start - end) * _PROGRESS_REMAINING
    if np.allclose(values, line, rtol=0, atol=1e-6 * max(abs(start), abs(end))):
        return [start, end]
    return f"{start:g} to {end:g} #{short_digest([f'{value:.6g}' for value in values])}"


def _setting(key: str, value: Any) -> Any:
    if key in SB3_SCHEDULES and callable(value):
        return _schedule(getattr(value, "value_schedule", value))
    if key == "train_freq":
        return f"{value.frequency} {value.unit.value}"
    if key == "action_noise" and value is not None:
        noise = value.base_noise if isinstance(value, VectorizedActionNoise) else value
        return as_setting(noise_settings(type(noise).__qualname__, vars(noise)))
    return as_setting(value)


def algorithm_of(model: BaseAlgorithm) -> str:
    return type(model).__name__.lower()


def model_settings(model: BaseAlgorithm) -> dict[str, Any]:
    keys = [key for key in dict.fromkeys((*_ALWAYS, *SB3_DEFAULTS)) if hasattr(model, key)]
    found = {key: _setting(key, getattr(model, key)) for key in keys}
    # A subclass has the defaults of the algorithm that it extends.
    family = next(
        each.__name__.lower()
        for each in type(model).__mro__
        if each.__module__.startswith(("stable_baselines3.", "sb3_contrib."))
    )
    settings = changed_settings(found, family, model.observation_space.shape, model.action_space.shape)
    settings |= {key: value for key, value in found.items() if key in _ALWAYS}
    if normalizer := model.get_vec_normalize_env():
        settings |= normalize_settings(vars(normalizer))
    return settings


def _made_with(spec: EnvSpec) -> dict[str, Any]:
    """What `gymnasium.make` was given over the registration, which makes it another task."""
    registered = gymnasium.registry.get(spec.id, spec)
    made, usual = (
        as_setting(each.kwargs | {"max_episode_steps": each.max_episode_steps}) for each in (spec, registered)
    )
    return {name: value for name, value in made.items() if name != "render_mode" and value != usual.get(name)}


def _constructed_with(env: gymnasium.Env[Any, Any]) -> dict[str, Any]:
    """The numbers and texts among its constructor's arguments that it keeps under the same names."""
    kwargs = {}
    for name, parameter in inspect.signature(type(env)).parameters.items():
        value = vars(env).get(name)
        # An argument that defaults to None is often filled in at random.
        if name in ("seed", "render_mode") or parameter.default is None:
            continue
        if isinstance(value, int | float | str | np.number) and as_setting(value) != as_setting(
            parameter.default
        ):
            kwargs[name] = value
    return kwargs


def task_of(envs: VecEnv) -> tuple[str | None, dict[str, Any]]:
    """The environment's id and arguments. One that `gymnasium.make` did not make is named for its class."""
    if spec := envs.get_attr("spec")[0] if envs.has_attr("spec") else None:
        return spec.id, _made_with(spec)
    if not isinstance(envs.unwrapped, DummyVecEnv):
        return None, {}
    env, limit = envs.unwrapped.envs[0], {}
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limit = {"max_episode_steps": env._max_episode_steps}
        env = env.env
    return type(env).__name__, _constructed_with(env) | limit
