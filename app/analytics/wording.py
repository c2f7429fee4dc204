"""Numbers and lists as they are written in verdicts, warnings and pages."""

from collections.abc import Collection

from rlboard.wording import ABSENT as ABSENT
from rlboard.wording import count as count
from rlboard.wording import number as number

_MOST_NAMED = 5
_SMALL_NUMBERS = {3: "three", 4: "four", 5: "five", 6: "six", 7: "seven", 8: "eight", 9: "nine", 10: "ten"}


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
