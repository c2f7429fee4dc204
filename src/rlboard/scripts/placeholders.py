"""The placeholders in a script's command: `{lr}`, and `{cuda?--cuda:--no-cuda}` for a boolean."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from rlboard.scripts.values import Value, as_argument

NAME = r"[A-Za-z_][A-Za-z0-9_-]*"
_PATTERN = re.compile(
    rf"\{{(?P<escaped>\{{{NAME}\}})\}}|\{{(?P<name>{NAME})(?:\?(?P<on>[^{{}}:]*):(?P<off>[^{{}}:]*))?\}}"
)


class Placeholder(NamedTuple):
    """One placeholder in one argument."""

    name: str
    before: str
    """The argument's text before it."""
    is_switch: bool
    """Whether it chooses between two texts of the owner's, so that no value is written."""


def placeholders(argument: str) -> list[Placeholder]:
    """An argument's placeholders. `{{name}}` stands for `{name}` itself, and other braces are plain text."""
    return [
        Placeholder(found["name"], argument[: found.start()], found["on"] is not None)
        for found in _PATTERN.finditer(argument)
        if found["name"]
    ]


def fill(argument: str, values: Mapping[str, Value]) -> list[str]:
    """The arguments that one of the command's becomes. A value is never searched for placeholders.

    A list that is a whole argument gives one for each item, and is otherwise joined by commas.
    A switch that is a whole argument, and chooses no text, gives none.
    """

    def text_of(found: re.Match[str]) -> str:
        if found["escaped"]:
            return found["escaped"]
        value = values[found["name"]]
        if found["on"] is not None:
            return found["on"] if value else found["off"]
        return ",".join(map(as_argument, value)) if isinstance(value, list) else as_argument(value)

    whole = _PATTERN.fullmatch(argument)
    if whole and whole["on"] is not None:
        return [chosen] if (chosen := text_of(whole)) else []
    if whole and whole["name"] and isinstance(items := values[whole["name"]], list):
        return [as_argument(item) for item in items]
    return [_PATTERN.sub(text_of, argument)]
