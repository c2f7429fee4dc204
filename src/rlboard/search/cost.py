"""What a sweep may cost in runs and steps, before it is queued."""

from dataclasses import dataclass

from rlboard.spec.sweep import SweepSpec
from rlboard.wording import count


@dataclass(frozen=True)
class Span:
    """An amount at its least and at its most, if no run fails or stops early."""

    least: int
    most: int


@dataclass(frozen=True)
class SweepCost:
    """The runs and steps of a sweep, with those of the study that ends it."""

    runs: Span
    steps: Span
    text: str


def fixed_cost(runs: int, steps: int) -> SweepCost:
    """The cost of a sweep whose runs are all known at submission. `steps` is their sum."""
    text = f"It takes {count(runs, 'run')}" + (f", and {steps:,} steps in all." if steps else ".")
    return SweepCost(Span(runs, runs), Span(steps, steps), text)


def tuning_cost(spec: SweepSpec, steps: int) -> SweepCost:
    """The cost of a `tpe` sweep whose defaults have been filled in. `steps` are those of one run."""
    trials, seeds = spec.trials or 0, len(spec.base.seeds or [0])
    least = most = trials * seeds
    text = f"It trains {count(trials, 'trial')}"
    if seeds > 1:
        text += f" on {seeds} seeds each"
    if spec.study:
        top, plan = min(spec.study.top, trials), spec.study.seeds
        least, most = least + (top + 1) * (plan.min or plan.batch), most + (top + 1) * plan.max
        best = "the best" if top == 1 else f"the best {top}"
        text += f", and then {best} against the preset on fresh seeds"
    runs = count(most, "run") if least == most else f"{least:,} to {most:,} runs"
    total = f"{most * steps:,}" if least == most else f"at most {most * steps:,}"
    text += f": {runs} of {steps:,} steps, or {total} steps in all." if steps else f": {runs}."
    if spec.prune:
        text += " Pruning may save some."
    return SweepCost(Span(least, most), Span(least * steps, most * steps), text)
