"""Timeouts that an operator may set in the environment."""

import os

from rlboard.errors import InvalidInput
from rlboard.numeric import to_number

_MOST_SECONDS = 3600


def seconds_from(variable: str, default: float, least: float = 0.1) -> float:
    text = os.environ.get(variable, "").strip()
    if not text:
        return default
    seconds = to_number(text)
    if seconds is not None and least <= seconds <= _MOST_SECONDS:
        return seconds
    raise InvalidInput(variable, f"should be seconds, from {least:g} to {_MOST_SECONDS:,}, got {text!r}")
