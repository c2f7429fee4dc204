"""Numbers, amounts and lists as they are written in sentences."""

import math
from collections.abc import Collection

ABSENT = "\N{EN DASH}"

_MOST_NAMED = 5
_SMALL_NUMBERS = {3: "three", 4: "four", 5: "five", 6: "six", 7: "seven", 8: "eight", 9: "nine", 10: "ten"}


def number(value: float | None) -> str:
    """Write a number with about four significant digits."""
    if value is None or not math.isfinite(value):
        return ABSENT
    size = abs(value)
    if size >= 1e9 or 0 < size < 1e-3:
        return f"{value:.3g}"
    if size >= 1000:
        return f"{value:,.0f}"
    if size >= 10:
        return f"{value:.1f}"
    return f"{value:.3f}" if 0 < size < 1 else f"{value:.2f}"


def count(amount: int, noun: str) -> str:
    """Write an amount with its noun, such as "1 run" or "3 runs"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def times(ratio: float) -> str:
    """Write a ratio, such as "twice", "ten times" or "2.5 times"."""
    whole = round(ratio)
    if ratio < 10 and abs(ratio - whole) > 0.05 * whole:
        return f"{ratio:.1f} times"
    return "twice" if whole == 2 else f"{_SMALL_NUMBERS.get(whole, f'{whole:,}')} times"


def some_of(names: Collection[str]) -> str:
    """List the first few names in alphabetical order, and say how many more there are."""
    more = len(names) - _MOST_NAMED
    return ", ".join(sorted(names)[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
