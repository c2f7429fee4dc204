"""Limits that all formats share, so that a huge or damaged file cannot exhaust the server."""

import numpy as np
from numpy.typing import NDArray

MAX_KEYS = 20_000
TOO_MANY_KEYS = f"more than {MAX_KEYS:,} keys, and the rest were skipped"
MAX_STEP = 2**53
"""The highest step. Beyond it, neither a double nor a browser can tell steps apart."""
MAX_DEPTH = 32
"""The levels of nesting in one logged row."""
MAX_KEY_LENGTH = 1000
MAX_PROBLEMS = 20


def is_valid_step(step: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For each step, whether it is a whole number within `MAX_STEP`."""
    return np.asarray((np.abs(step) <= MAX_STEP) & (step == np.floor(step)))


def first_few(problems: list[str]) -> list[str]:
    """Keep the first problems, and replace the rest with their count."""
    more = len(problems) - MAX_PROBLEMS
    return [*problems[:MAX_PROBLEMS], f"has {more:,} more such problems"] if more > 0 else problems
