"""What a spec or a weights file may ask of an environment."""

import math
import re
from collections.abc import Mapping
from typing import Any

from rlboard.errors import InvalidInput
from rlboard.spec.validation import quote

_LOADING_KEY = re.compile(
    r"(^|_)(file|filename|filepath|path|dir|directory|folder|url|uri|module|entry_point)s?$"
)
_LOADING_VALUE = re.compile(r"[/\\]|^~|^\.+$|^[\w.]+:[A-Za-z_][\w.-]*$|^[\w -]*(\.[\w-]+)*\.[A-Za-z]\w*$")
_MAX_KWARG_DEPTH = 6
_MAX_KWARG_TEXT = 1000
_MAX_KWARG_KEY = 100
_REGISTER_IT = "register the environment in a module of your own and start rlboard with --import MODULE"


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
                if not isinstance(key, str) or not key.isprintable() or len(key) > _MAX_KWARG_KEY:
                    usable = f"text of at most {_MAX_KWARG_KEY} printable characters"
                    raise InvalidInput(field, f"{quote(key)} is not a usable key, which is {usable}")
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
