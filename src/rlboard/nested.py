"""Flattening nested dictionaries."""

from collections.abc import Iterator, Mapping
from typing import Any


def flatten(
    values: Mapping[Any, Any], separator: str = ".", prefix: str = "", levels: int = -1
) -> Iterator[tuple[str, Any]]:
    """Yield each innermost value with its full name: `{"a": {"b": 1}}` gives `("a.b", 1)`.

    `levels` is how many levels of nesting are opened. The default opens all of them.
    """
    for key, value in values.items():
        # hasattr rules out most values much faster than isinstance does with an abstract class.
        if levels and hasattr(value, "items") and isinstance(value, Mapping):
            yield from flatten(value, separator, f"{prefix}{key}{separator}", levels - 1)
        else:
            yield f"{prefix}{key}", value
