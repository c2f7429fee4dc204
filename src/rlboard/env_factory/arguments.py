"""Checking a spec's arguments against the signature of the class or function that they are for."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from rlboard.errors import InvalidInput
from rlboard.spec.validation import unknown

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def parameters_of(maker: Callable[..., Any]) -> list[inspect.Parameter] | None:
    """The parameters of a class or function, or None if Python cannot tell."""
    try:
        # `gymnasium.Env` is generic, which may hide the signature of a class.
        if inspect.isclass(maker):
            has_init = maker.__init__ is not object.__init__
            return list(inspect.signature(maker.__init__).parameters.values())[1:] if has_init else []
        return list(inspect.signature(maker).parameters.values())
    except (TypeError, ValueError):
        return None


def check_arguments(
    field: str, name: str, maker: Callable[..., Any], kwargs: Mapping[str, Any], given_by_position: int = 0
) -> None:
    """Refuse an argument that `maker` does not take, and the lack of one that it needs."""
    if (parameters := parameters_of(maker)) is None:
        return
    named = {each.name: each for each in parameters[given_by_position:] if each.kind in _BY_NAME}
    problems = []
    if not any(each.kind is each.VAR_KEYWORD for each in parameters):
        problems += [
            (f"{field}.{key}", f"{name} got an {unknown('argument', key, named)}")
            for key in kwargs
            if key not in named
        ]
    needed = [key for key, each in named.items() if each.default is each.empty and key not in kwargs]
    problems += [(f"{field}.{key}", f"is required by {name}") for key in needed]
    if problems:
        raise InvalidInput(*problems[0], problems[1:])
