"""Numbers and amounts as they are written in sentences."""

import math

ABSENT = "\N{EN DASH}"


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
