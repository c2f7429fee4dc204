"""Numbers written as `100.000`, which means a hundred to some people and a hundred thousand to others.

Only the spec's field knows whether the difference matters, so such a number reaches the field as text.
A field for any number reads 100, and a field for a whole number refuses it.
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
    """A parser's hook for floats, which marks ambiguous ones. Pass the result to `resolve_ambiguous`."""
    return _Ambiguous(text) if is_ambiguous(text) else float(text)


def resolve_ambiguous(value: Any, name: str = "", is_typed: bool = True) -> Any:
    """Turn each marked number into text, or into a float inside `env_kwargs`, which has no typed fields."""
    is_typed = is_typed and _UNTYPED.isdisjoint(name.split("."))
    if isinstance(value, dict):
        return {
            resolve_ambiguous(key): resolve_ambiguous(item, str(key), is_typed) for key, item in value.items()
        }
    if isinstance(value, list):
        return [resolve_ambiguous(item, is_typed=is_typed) for item in value]
    if isinstance(value, _Ambiguous):
        return str(value) if is_typed else float(value)
    return value
