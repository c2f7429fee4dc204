"""Making environments from untrusted names. Every `gymnasium.make` in the project goes through here."""

import importlib
import math
import re
import sys
import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlboard.errors import InvalidInput, summarise
from rlboard.spec.spaces import SpaceDescription, describe_space
from rlboard.spec.validation import quote, unknown

if TYPE_CHECKING:
    from gymnasium import Env

_LOADING_KEY = re.compile(
    r"(^|_)(file|filename|filepath|path|dir|directory|folder|url|uri|module|entry_point)s?$"
)
_LOADING_VALUE = re.compile(r"[/\\]|^~|^\.+$|^[\w.]+:[A-Za-z_][\w.-]*$|^[\w -]*(\.[\w-]+)*\.[A-Za-z]\w*$")
_MAX_KWARG_DEPTH = 6
_MAX_KWARG_TEXT = 1000
_REGISTER_IT = "register the environment in a module of your own and start rlboard with --import MODULE"


@dataclass(frozen=True)
class EnvFacts:
    observation_space: SpaceDescription
    action_space: SpaceDescription
    max_episode_steps: int | None


def import_modules(modules: Iterable[str]) -> None:
    """Imports the user's modules, each a dotted name or the path of a .py file, for what they register."""
    for module in modules:
        path = Path(module)
        folder, name = (path.resolve().parent, path.stem) if path.suffix == ".py" else (Path.cwd(), module)
        # Last, so that a stray random.py in that folder hides nothing.
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        try:
            loaded = importlib.import_module(name)
        except (Exception, SystemExit) as error:
            raise InvalidInput("--import", f"could not import {module!r}: {summarise(error)}") from error
        if path.suffix == ".py" and Path(loaded.__file__ or "").resolve() != path.resolve():
            raise InvalidInput("--import", f"{module!r} has the name of another module; rename the file")


def _check_plain(field: str, value: Any, depth: int = 0) -> None:
    if depth > _MAX_KWARG_DEPTH:
        raise InvalidInput(field, f"is nested more than {_MAX_KWARG_DEPTH} deep")
    match value:
        case None | bool():
            pass
        case int() | float():
            if abs(value) >= 2**63 if isinstance(value, int) else not math.isfinite(value):
                raise InvalidInput(field, "should be a finite number that fits in 64 bits")
        case str():
            if len(value) > _MAX_KWARG_TEXT or not value.isprintable():
                raise InvalidInput(field, f"should be at most {_MAX_KWARG_TEXT} printable characters")
            if _LOADING_VALUE.search(value):
                raise InvalidInput(field, f"{quote(value)} may name a file or code to load; {_REGISTER_IT}")
        case list():
            for position, item in enumerate(value):
                _check_plain(f"{field}.{position}", item, depth + 1)
        case dict():
            for key, item in value.items():
                if not isinstance(key, str) or not key.isprintable() or len(key) > 100:
                    raise InvalidInput(field, f"{quote(key)} is not a usable key")
                if _LOADING_KEY.search(key.lower()) and isinstance(item, str | list | dict):
                    raise InvalidInput(f"{field}.{key}", f"may name a file or code to load; {_REGISTER_IT}")
                _check_plain(f"{field}.{key}", item, depth + 1)
        case _:
            raise InvalidInput(field, f"should be a plain JSON value, got {quote(value)}")


def check_request(env: str, kwargs: Mapping[str, Any]) -> None:
    """Refuses what would let a spec or a weights file load code or files."""
    if ":" in env:
        raise InvalidInput(
            "env", f"{quote(env)} is a module:Env id, which would import that module; {_REGISTER_IT}"
        )
    _check_plain("env_kwargs", dict(kwargs))
    limit = kwargs.get("max_episode_steps")
    if limit is not None and (type(limit) is not int or limit < 1):
        raise InvalidInput(
            "env_kwargs.max_episode_steps", f"should be a whole number above 0, got {quote(limit)}"
        )
    if kwargs.get("render_mode") is not None:
        raise InvalidInput("env_kwargs.render_mode", "training has no screen to draw on; leave it out")


def make_env(env: str, kwargs: Mapping[str, Any]) -> "Env[Any, Any]":
    import gymnasium

    check_request(env, kwargs)
    if env not in gymnasium.registry:
        hint = "; environments of your own need --import MODULE"
        raise InvalidInput("env", unknown("environment", env, _newest_versions_of(env)) + hint)
    return gymnasium.make(env, **{"disable_env_checker": True, **kwargs})


def _newest_versions_of(wanted: str) -> list[str]:
    """The ids to suggest from: `CartPole` should lead to v1, not to v0."""
    import gymnasium

    by_version = sorted(gymnasium.registry.values(), key=lambda spec: spec.version or 0)
    newest = {(spec.namespace, spec.name): spec.id for spec in by_version}
    same_name = [id_ for id_ in newest.values() if id_.lower().startswith(f"{wanted.lower()}-v")]
    return same_name or list(newest.values())


def inspect_env(env: str, kwargs: Mapping[str, Any]) -> EnvFacts:
    """Makes the environment once, to learn its spaces and that it can be made at all."""
    try:
        with warnings.catch_warnings(action="ignore"), closing(make_env(env, kwargs)) as instance:
            return EnvFacts(
                describe_space(instance.observation_space),
                describe_space(instance.action_space),
                instance.spec.max_episode_steps if instance.spec else None,
            )
    except InvalidInput:
        raise
    except Exception as error:
        cause = summarise(error).partition(" was raised from the environment creator")[0]
        raise InvalidInput("env_kwargs" if kwargs else "env", f"{env} could not be made: {cause}") from error


def registered_envs() -> list[dict[str, Any]]:
    import gymnasium

    return [
        {"id": id_, "max_episode_steps": spec.max_episode_steps, "reward_threshold": spec.reward_threshold}
        for id_, spec in sorted(gymnasium.registry.items())
    ]
