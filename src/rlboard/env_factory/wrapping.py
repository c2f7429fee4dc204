"""Putting a spec's wrappers around its environment.

They belong to the configuration, and not to the task. So a meter under them keeps the environment's own
rewards for the returns, and none but `TimeLimit`, which gets a board of its own, may change an episode's end.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from rlboard.env_factory.arguments import check_arguments
from rlboard.env_factory.properties import as_reward
from rlboard.envs import zoo_wrappers
from rlboard.errors import InvalidInput, summarise
from rlboard.spec.env_trust import TrustPolicy
from rlboard.spec.validation import unknown
from rlboard.spec.wrappers import HARMLESS_WRAPPERS, OWN_WRAPPERS
from rlboard.usercode.named import load_named

_TUPLES = ("shape", "screen_size", "repeat_action_duration", "bins")
_BOUNDS = ("min_obs", "max_obs", "min_action", "max_action")
_WRAP_IT_YOURSELF = "apply it in a function of your own, and name that as env"


class _Transparent(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A layer of rlboard's, through which a user's wrapper still finds `self.env.price`."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_ours = name.startswith("_") or name == "env" or hasattr(type(self), name)
        if is_ours:
            super().__setattr__(name, value)
        else:
            setattr(self.env, name, value)


class RewardMeter(_Transparent):
    """A wrapper that adds up the rewards that pass through it."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self._total = 0.0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._total += as_reward(result[1])
        return result

    def take(self) -> float:
        """The sum since the last call, which may span several steps under a wrapper that skips frames."""
        total, self._total = self._total, 0.0
        return total


class _EndWatcher(_Transparent):
    """A wrapper that remembers whether the last step ended the episode."""

    has_ended = False

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.has_ended = bool(result[2] or result[3])
        return result


class GuardedWrapper(_Transparent):
    """Goes around one of the user's wrappers, and raises if that changes when an episode ends."""

    def __init__(self, env: gymnasium.Env[Any, Any], inside: _EndWatcher, field: str, name: str) -> None:
        super().__init__(env)
        self._inside, self._field, self._name = inside, field, name

    @property
    def layers(self) -> list[Any]:
        """What the user's class or function has put around the environment."""
        layers, layer = [], self.env
        while layer is not self._inside and isinstance(layer, gymnasium.Wrapper):
            layers.append(layer)
            layer = layer.env
        return layers

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        if len(result) == 5 and bool(result[2] or result[3]) != self._inside.has_ended:
            cause = f"{self._name} changes when an episode ends, which makes it another task"
            raise InvalidInput(self._field, f"{cause}; {_WRAP_IT_YOURSELF}")
        return result


def _from_json(name: str, value: Any) -> Any:
    """An argument as Gymnasium's wrappers want it, since JSON has no tuples and no arrays."""
    if name in _BOUNDS and isinstance(value, list):
        return np.array(value, np.float32)
    return tuple(value) if name in _TUPLES and isinstance(value, list) else value


def _find(field: str, name: str, trust: TrustPolicy) -> Callable[..., Any]:
    if ":" in name:
        found = load_named(field, name, None if trust.is_owner else trust.modules)
    elif name in OWN_WRAPPERS:
        found = getattr(zoo_wrappers, name)
    elif name in gymnasium.wrappers.__all__ and name != "vector":
        found = getattr(gymnasium.wrappers, name)
    else:
        raise InvalidInput(
            field, f"{unknown('wrapper', name, HARMLESS_WRAPPERS)}; name yours as module:Class"
        )
    if inspect.isclass(found) and not issubclass(found, gymnasium.Wrapper):
        raise InvalidInput(field, f"{name} should be a gymnasium.Wrapper")
    return found


def _wrap_once(env: Any, field: str, name: str, kwargs: Mapping[str, Any], trust: TrustPolicy) -> Any:
    wrapper = _find(f"{field}.name", name, trust)
    check_arguments(f"{field}.kwargs", name, wrapper, kwargs, given_by_position=1)
    if ":" not in name:
        kwargs = {key: _from_json(key, value) for key, value in kwargs.items()}
    watcher = _EndWatcher(env) if ":" in name or name == "AtariPreprocessing" else None
    try:
        wrapped = wrapper(env if watcher is None else watcher, **kwargs)
    except Exception as error:
        raise InvalidInput(field, f"{name} could not be applied: {summarise(error)}") from error
    if not isinstance(wrapped, gymnasium.Env):
        raise InvalidInput(field, f"{name} should return the wrapped environment")
    return wrapped if watcher is None else GuardedWrapper(wrapped, watcher, field, name)


def wrap(env: Any, wrappers: Sequence[Mapping[str, Any]], trust: TrustPolicy) -> Any:
    """Apply the wrappers in order, so that the first is the innermost. `trust` must have allowed them."""
    if not wrappers:
        return env
    if not isinstance(env, gymnasium.Env):
        raise InvalidInput(
            "wrappers", f"go around Gymnasium's environments; for PettingZoo's, {_WRAP_IT_YOURSELF}"
        )
    env = RewardMeter(env)
    for position, wrapper in enumerate(wrappers):
        env = _wrap_once(env, f"wrappers.{position}", wrapper["name"], wrapper["kwargs"], trust)
    return env
