"""Deciding whether a twin may stand in for an environment. It may only if nothing could tell them apart."""

import inspect
import math
import sys
from numbers import Real
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from rlboard.env_factory.properties import players_of, spaces_of, wrappers_of
from rlboard.env_factory.unregistered import is_unregistered
from rlboard.errors import summarise
from rlboard.spec.env_spec import EnvSpec
from rlboard.trainer.envs.default_wrappers import DEFAULT_WRAPPERS
from rlboard.trainer.envs.twins.catalogue import TWINS, Twin, TwinKind

_TRUSTED_PACKAGES = ("gymnasium", "pettingzoo", "rlboard")
_PLAYS_NO_PART = ("render", "close")
_agreeing: set[Twin] = set()
"""The twins that have passed their trial in this process."""


class Match(NamedTuple):
    """An environment's twin, or else why it has none. An environment of another kind needs no reason."""

    twin: Twin | None = None
    why_not: str | None = None


def match_twin(env: Any, made_from: EnvSpec | None = None) -> Match:
    """Find the environment's twin, and try it beside the original, which must then be reset with a seed."""
    inner = env.unwrapped if isinstance(env, gymnasium.Wrapper) else env
    names = [f"{kind.__module__}.{kind.__qualname__}" for kind in type(inner).__mro__]
    if names[0] not in TWINS:
        parent = next((name.rpartition(".")[2] for name in names if name in TWINS), None)
        return Match(why_not=parent and f"{type(inner).__name__} is a subclass of {parent}")
    kind = TWINS[names[0]]
    if (
        why_not := _why_not_plain(env, inner, kind)
        or _why_copies_may_differ(inner, made_from)
        or _changed_code(env, inner)
        or _changed_constant(inner, kind)
    ):
        return Match(why_not=why_not)
    try:
        twin = _describe(names[0], kind, env, inner)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        return Match(why_not=f"the twin cannot take its arguments ({summarise(error)})")
    if twin not in _agreeing:
        try:
            # Here, since the import fails on a host that forbids compiled code.
            from rlboard.trainer.envs.twins.trial import agrees

            if not agrees(twin, env):
                return Match(
                    why_not=f"a trial's steps differed from those of {type(inner).__name__} as installed"
                )
        except Exception as error:
            return Match(why_not=f"the twin could not be tried ({summarise(error)})")
        _agreeing.add(twin)
    return Match(twin)


def _why_not_plain(env: Any, inner: Any, kind: TwinKind) -> str | None:
    wrappers = [type(wrapper) for wrapper in wrappers_of(env)]
    if any(wrapper not in DEFAULT_WRAPPERS for wrapper in wrappers) or wrappers.count(TimeLimit) > 1:
        return "the environment has wrappers"
    observations, actions = spaces_of(env)
    if observations.shape != (kind.inputs,) or observations.dtype != np.float32 or actions != kind.actions:
        return "its spaces have been changed"
    if inner.render_mode is not None:
        return "the environment has a render_mode"
    if env.metadata.get("clip_rewards") or (players_of(env) and env.metadata.get("episode_score") != "max"):
        return "its metadata has been changed"
    return None


def _why_copies_may_differ(inner: Any, made_from: EnvSpec | None) -> str | None:
    """A twin takes its settings from one copy, but a function may give each its own, such as a random `g`."""
    if made_from and made_from.wrappers:
        return "the environment has wrappers"
    maker = getattr(getattr(inner, "spec", None), "entry_point", None)
    if made_from and is_unregistered(made_from.id):
        maker = made_from.id
    is_class = maker is type(inner) or str(maker).rpartition(":")[2] == type(inner).__name__
    return None if maker is None or is_class else "it is made by a function, so its copies may differ"


def _changed_code(env: Any, inner: Any) -> str | None:
    """Says which method or helper has been replaced, on an object, on its classes or in their modules."""
    for layer in (*wrappers_of(env), inner):
        for name, value in vars(layer).items():
            if callable(value) and callable(getattr(type(layer), name, None)):
                return f"{type(layer).__name__}.{name} has been replaced"
        for owner in type(layer).__mro__:
            if owner.__module__.partition(".")[0] not in _TRUSTED_PACKAGES:
                continue
            module = sys.modules[owner.__module__]
            for name, value in vars(owner).items():
                is_code = inspect.isfunction(value) or name in ("step", "reset")
                is_generated = name.startswith("__") and name != "__init__"
                if is_code and not (is_generated or name in _PLAYS_NO_PART or _is_from(value, module)):
                    return f"{owner.__name__}.{name} has been replaced"
    for name, value in vars(sys.modules[type(inner).__module__]).items():
        if name in ("angle_normalize", "bound", "rk4", "wrap") and not _is_from(
            value, inspect.getmodule(inner)
        ):
            return f"{name} in {type(inner).__module__} has been replaced"
    return None


def _is_from(function: Any, module: Any) -> bool:
    """Whether it was defined in that module. `functools.wraps` copies names, but not globals."""
    return inspect.isfunction(function) and function.__globals__ is vars(module)


def _changed_constant(inner: Any, kind: TwinKind) -> str | None:
    module = sys.modules[type(inner).__module__]
    for name, expected in kind.constants.items():
        value = getattr(inner, name, getattr(module, name, None))
        if not isinstance(value, Real | str | list) or value != expected:
            return f"its {name} is not {expected!r}"
    return None


def _describe(name: str, kind: TwinKind, env: Any, inner: Any) -> Twin:
    settings = tuple(kind.settings(inner))
    if not all(type(value) in (bool, int, float) and math.isfinite(value) for value in settings):
        raise ValueError("they should be finite numbers")
    players = tuple(players_of(env))
    if len(players) not in (0, 2):
        raise ValueError("it should have two players")
    limits = [wrapper._max_episode_steps for wrapper in wrappers_of(env) if type(wrapper) is TimeLimit]
    box: Any = kind.actions
    is_discrete = isinstance(box, gymnasium.spaces.Discrete)
    return Twin(
        kind,
        name,
        settings=tuple(map(float, settings)),
        state_size=kind.state_size(inner),
        time_limit=inner.max_cycles if players else math.ceil(limits[0]) if limits else None,
        players=players,
        inputs=kind.inputs,
        choices=int(box.n) if is_discrete else 0,
        action_size=1 if is_discrete else box.shape[0],
        bound=0.0 if is_discrete else float(box.high[0]),
    )
