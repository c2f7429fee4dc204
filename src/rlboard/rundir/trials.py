"""The trials of a `tpe` sweep, as its file records them."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec


class TrialResult(msgspec.Struct, frozen=True):
    """How a trial ended. It is copied from the trial's runs once, so later changes to them leave it as is."""

    state: Literal["finished", "pruned", "failed", "cancelled"]
    """`failed` includes a run that diverged, and `cancelled` one that was deleted."""
    score: float | None = None
    """The mean final score of its seeds. A pruned trial has its best evaluation."""
    best_so_far: list[float | None] = []
    """In a sweep that prunes, its best evaluation up to each of `PRUNING_SHARES` of its steps."""


class Trial(msgspec.Struct, frozen=True):
    """One point of the search space, which is trained on each seed of the sweep's base."""

    params: dict[str, Any]
    pruning_bars: list[float | None] = []
    """The evaluation that it must have reached by each of `PRUNING_SHARES` of its steps."""
    result: TrialResult | None = None


@dataclass(frozen=True)
class Refusal:
    """A point that was drawn but not trained, since a run would refuse that combination of values."""

    params: dict[str, Any]
    cause: str
