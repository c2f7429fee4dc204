"""Finding every mistake in a spec at once, although its validation stops at the first stage that fails."""

import copy
from collections.abc import Callable
from typing import Any

from rlboard.errors import InvalidInput

Problem = tuple[str, str]

_MOST_ROUNDS = 12
_SECTIONS = ("base", "params", "evaluation", "resources", "stop", "space", "study")
_DEPENDS_ON = {
    "schedule": ("steps", "params"),
    "interval": ("steps", "params"),
    "params": ("params",),
    "init_from": ("params",),
    "stop": ("evaluation",),
}
"""The sections that each section's check reads. Once a wrong value is removed from one of those, the check
would judge a default that the user never asked for, so its problems are not reported.
"""


def _section(field: str) -> str:
    return field.removeprefix("base.").partition(".")[0]


def _leave_out(spec: dict[str, Any], field: str) -> bool:
    """Remove the value that a problem is in, and return whether the checks can go on without it."""
    name, _, rest = field.partition(".")
    if name in _SECTIONS and rest and isinstance(spec.get(name), dict):
        return _leave_out(spec[name], rest)
    if name == "env" and name not in spec:
        # Parameters are checked before the environment is made.
        spec[name] = ""
        return True
    key = next((key for key in spec if f"{field}.".startswith(f"{key}.")), None)
    if key is None or key in ("env", "algorithm", "model"):
        return False
    del spec[key]
    return True


def all_problems(spec: dict[str, Any], check: Callable[[dict[str, Any]], object]) -> list[Problem]:
    """Call `check` again and again, without the values that it has refused, and collect its problems."""
    spec, found = copy.deepcopy(spec), list[Problem]()
    for _ in range(_MOST_ROUNDS):
        try:
            check(spec)
        except InvalidInput as error:
            fields = {field for field, _ in found}
            sections = set(map(_section, fields))
            found += [
                (field, cause)
                for field, cause in error.problems
                if field not in fields and sections.isdisjoint(_DEPENDS_ON.get(_section(field), ()))
            ]
            left_out = [_leave_out(spec, field) for field, _ in error.problems]
            if any(left_out):
                continue
        break
    return found
