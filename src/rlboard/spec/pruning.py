"""When a trial of a sweep may be pruned. The sweep and the trial's worker both go by this."""

from collections.abc import Sequence
from fractions import Fraction

PRUNING_SHARES = (Fraction(1, 3), Fraction(1, 2), Fraction(2, 3))
"""A trial is judged at its first evaluation from each of these shares of its steps on."""


def shares_reached(step: int, steps: int) -> int:
    """How many of `PRUNING_SHARES` a run has reached."""
    return sum(step >= share * steps for share in PRUNING_SHARES)


def best_so_far(evaluations: Sequence[tuple[int, float]], steps: int, sign: int) -> list[float | None]:
    """A run's best evaluation at each point where it could be judged. `evaluations` are `(step, value)`."""
    found: list[float | None] = []
    best = None
    for step, value in evaluations:
        best = value if best is None or sign * value > sign * best else best
        found += [best] * (shares_reached(step, steps) - len(found))
    # A run that a `stop` rule ended keeps what it had reached.
    return found + [best] * (len(PRUNING_SHARES) - len(found))
