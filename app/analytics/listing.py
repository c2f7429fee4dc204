"""Filtering and sorting runs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from rlboard.app.analytics.runs import Run
from rlboard.app.analytics.scores import SCORES
from rlboard.errors import InvalidInput
from rlboard.spec.validation import unknown

_SORTED_FIELDS = ("created_at", "id", "name", "env", "algorithm", "model", "seed", "state", "step", "steps")


@dataclass(frozen=True)
class RunFilter:
    env: str | None = None
    algorithm: str | None = None
    model: str | None = None
    state: str | None = None
    group: str | None = None
    tag: str | None = None
    q: str | None = None
    """Words that must all occur in the run's id, name, environment, algorithm, tags or notes."""
    sweep: str | None = None

    def apply(self, runs: Iterable[Run]) -> list[Run]:
        found = list(runs)
        for field in ("env", "algorithm", "model", "state", "group", "sweep"):
            if wanted := getattr(self, field):
                found = [run for run in found if getattr(run, field) == wanted]
        if self.tag:
            found = [run for run in found if self.tag in run.tags]
        if words := (self.q or "").casefold().split():
            found = [run for run in found if all(map(_searched_text(run).__contains__, words))]
        return found


def _searched_text(run: Run) -> str:
    return " ".join([run.id, run.name, run.env or "", run.algorithm or "", *run.tags, run.notes]).casefold()


def _getter(field: str) -> Callable[[Run], Any]:
    score = "final" if field == "score" else field.removeprefix("scores.")
    if score in SCORES:
        return lambda run: run.scores[score]
    if field.startswith("params."):
        return lambda run: run.params.get(field.removeprefix("params."))
    if field in _SORTED_FIELDS:
        return lambda run: getattr(run, field)
    valid = [*_SORTED_FIELDS, *(f"scores.{name}" for name in SCORES), "params.NAME"]
    raise InvalidInput("sort", unknown("field", field, valid))


def sort_runs(runs: Iterable[Run], sort: str) -> list[Run]:
    """By a field, or by `-field` for descending. Numbers sort as numbers, and missing values come last."""
    descending, get = sort.startswith("-"), _getter(sort.removeprefix("-"))
    numbers, texts, missing = [], [], []
    for run in sorted(runs, key=lambda run: run.id):
        value = get(run)
        if value is None:
            missing.append(run)
        elif isinstance(value, int | float):
            numbers.append(run)
        else:
            texts.append(run)
    numbers.sort(key=get, reverse=descending)
    texts.sort(key=lambda run: str(get(run)).casefold(), reverse=descending)
    return numbers + texts + missing
