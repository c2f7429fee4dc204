"""The trust policy: which ids and arguments an environment may be made with.

Specs arrive over HTTP and weights files are passed around, so neither may make rlboard load code or files.
"""

import math
import re
from typing import Any

from rlboard.errors import InvalidInput
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.validation import quote

# highway-env imports the module that its `other_vehicles_type` names.
_LOADING_KEY = re.compile(
    r"(^|_)(file|filename|filepath|path|dir|directory|folder|url|uri|module|entry_point|vehicles_type)s?$"
)
_LOADING_VALUE = re.compile(r"[/\\]|^~|^\.+$|^[\w.]+:[A-Za-z_][\w.-]*$|^[\w -]*(\.[\w-]+)*\.[A-Za-z]\w*$")
_MAX_KWARG_DEPTH = 6
_MAX_KWARG_TEXT = 1000
_MAX_KWARG_KEY = 100
_REGISTER_IT = "register the environment in a module of your own and start rlboard with --import MODULE"


def _check_plain(field: str, value: Any, depth: int = 0) -> None:
    """Refuse anything but small JSON values, and any text that looks like a path, a URL or a module."""
    if depth > _MAX_KWARG_DEPTH:
        raise InvalidInput(field, f"is nested more than {_MAX_KWARG_DEPTH} deep")
    match value:
        case None | bool():
            pass
        case int() | float():
            fits = abs(value) < 2**63 if isinstance(value, int) else math.isfinite(value)
            if not fits:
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


class TrustPolicy:
    """Decides whether an environment may be made. Whoever makes one passes the policy for its source."""

    def check(self, env: EnvSpec) -> None:
        """Raise `InvalidInput` if the id or the arguments are not allowed."""
        if ":" in env.id:
            cause = f"{quote(env.id)} is a module:Env id, which would import that module"
            raise InvalidInput("env", f"{cause}; {_REGISTER_IT}")
        _check_plain("env_kwargs", env.kwargs)
        limit = env.kwargs.get("max_episode_steps")
        if limit is not None and (type(limit) is not int or limit < 1):
            cause = f"should be a whole number above 0, got {quote(limit)}"
            raise InvalidInput("env_kwargs.max_episode_steps", cause)
        if env.kwargs.get("render_mode") is not None:
            raise InvalidInput("env_kwargs.render_mode", "training has no screen to draw on; leave it out")


UNTRUSTED = TrustPolicy()
"""Allows only registered ids and plain arguments. A weights file must never be given more than this."""
