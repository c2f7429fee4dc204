"""What a study fixes before its first run: when it looks, which way is better, and its margin."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

from rlboard.errors import InvalidInput
from rlboard.numeric import to_number
from rlboard.study.pocock import pocock_level

Goal = Literal["max", "min"]

MOST_SEEDS = 10_000


def _seeds_problem(value: Any, least: int, why: str) -> str | None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        return f"must be a whole number, got {value!r}"
    if int(value) < least:
        return f"must be at least {least}, {why}, got {value}"
    return f"must be at most {MOST_SEEDS:,}, got {value}" if int(value) > MOST_SEEDS else None


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < (to_number(value) or 0) < math.inf


def seeds_at_looks(batch: int, min_seeds: int, max_seeds: int) -> list[int]:
    """The seeds that each live variant has at each look. The last batch may be short."""
    return [*range(min_seeds, max_seeds, batch), max_seeds]


@dataclass(frozen=True)
class Design:
    """The settings of the rule. Make one with `checked`."""

    batch: int
    min_seeds: int
    max_seeds: int
    margin: float | None
    goal: Goal

    @classmethod
    def checked(
        cls,
        batch: int = 5,
        max_seeds: int = 30,
        margin: float | None = None,
        goal: Goal = "max",
        min_seeds: int | None = None,
    ) -> "Design":
        """Raises `InvalidInput`, with every mistake at once."""
        problems = {"batch": _seeds_problem(batch, 2, "since one seed shows no variation")}
        least, why = (2, "for one look") if problems["batch"] else (batch, "which is one batch")
        if min_seeds is not None:
            problems["min_seeds"] = _seeds_problem(min_seeds, least, why)
            if not problems["min_seeds"]:
                least, why = min_seeds, "which is min_seeds"
        problems["max_seeds"] = _seeds_problem(max_seeds, least, why)
        if margin is not None and not _is_positive(margin):
            problems["margin"] = f"must be a number above 0, in the score's units, or None, got {margin!r}"
        if not isinstance(goal, str) or goal not in ("max", "min"):
            problems["goal"] = f"must be 'max' or 'min', got {goal!r}"
        if found := [(field, cause) for field, cause in problems.items() if cause]:
            raise InvalidInput(*found[0], found[1:])
        return cls(int(batch), int(least), int(max_seeds), None if margin is None else float(margin), goal)

    @property
    def sign(self) -> int:
        """1 if a higher score is better, and -1 if a lower one is."""
        return 1 if self.goal == "max" else -1

    @property
    def schedule(self) -> list[int]:
        return seeds_at_looks(self.batch, self.min_seeds, self.max_seeds)

    @property
    def look_level(self) -> float:
        """Pocock's two-sided level for this many looks."""
        return pocock_level(len(self.schedule))

    def level(self, variants: int) -> float:
        """The two-sided level of every test and interval, in a study that starts with this many variants."""
        return self.look_level / (variants - 1)
