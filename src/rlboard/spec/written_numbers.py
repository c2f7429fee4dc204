"""Numbers written as `100.000`, which is a hundred to some and a hundred thousand to others.

Only the field knows whether that matters. So they reach it as text, as from a form: a field for any number
reads 100, and one for a whole number refuses it.
"""

import re
from typing import Any

_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}\.000")
_UNTYPED = {"env_kwargs", "test_env_kwargs"}


class _Ambiguous(str):
    pass


def is_ambiguous(text: str) -> bool:
    return _AMBIGUOUS.fullmatch(text) is not None


def parse_float(text: str) -> float | str:
    """For a parser, whose result then goes through `settle`."""
    return _Ambiguous(text) if is_ambiguous(text) else float(text)


def settle(value: Any, name: str = "", is_typed: bool = True) -> Any:
    """An environment's arguments have no fields to read a text, so there it is the number."""
    is_typed = is_typed and _UNTYPED.isdisjoint(name.split("."))
    if isinstance(value, dict):
        return {settle(key): settle(item, str(key), is_typed) for key, item in value.items()}
    if isinstance(value, list):
        return [settle(item, is_typed=is_typed) for item in value]
    if isinstance(value, _Ambiguous):
        return str(value) if is_typed else float(value)
    return value
