"""Timeouts that an operator may set in the environment."""

import os
from contextlib import suppress

from rlboard.errors import InvalidInput

_MOST_SECONDS = 3600


def seconds_from(variable: str, default: float, least: float = 0.1) -> float:
    text = os.environ.get(variable, "").strip()
    if not text:
        return default
    with suppress(ValueError):
        if least <= float(text) <= _MOST_SECONDS:
            return float(text)
    raise InvalidInput(variable, f"should be seconds, from {least:g} to {_MOST_SECONDS:,}, got {text!r}")
