"""Reading a number from text, or from any other value."""

import math
from typing import Any


def to_number(value: Any) -> float | None:
    """The value as a float, or None if it is not a number. `"1e-3"` is one, and `True` is not."""
    if isinstance(value, bool):
        return None
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        return None
