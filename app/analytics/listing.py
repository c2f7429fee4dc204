"""Filtering and sorting runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from typing import Any

from rlboard.app.analytics.conditions import compile_condition
from rlboard.app.analytics.fields import as_number, known_field
from rlboard.app.analytics.runs import Run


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
    where: tuple[str, ...] = ()
    """Conditions that must all hold, such as `learning_rate>=0.001`."""

    def apply(self, runs: Iterable[Run]) -> list[Run]:
        found = list(runs)
        tests = [compile_condition(each, found) for each in self.where]
        for field in ("env", "algorithm", "model", "state", "group", "sweep"):
            if wanted := getattr(self, field):
                found = [run for run in found if getattr(run, field) == wanted]
        if self.tag:
            found = [run for run in found if self.tag in run.tags]
        for test in tests:
            found = list(filter(test, found))
        if words := (self.q or "").casefold().split():
            found = [run for run in found if all(map(_searched_text(run).__contains__, words))]
        return found


def _searched_text(run: Run) -> str:
    return " ".join([run.id, run.name, run.env or "", run.algorithm or "", *run.tags, run.notes]).casefold()


def _is_numbers(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, int | float) for each in value)


def sort_runs(runs: Iterable[Run], sort: str, among: Sequence[Run] | None = None) -> list[Run]:
    """By a field, or by `-field` for descending. Numbers sort as numbers, and missing values come last.

    A parameter has to be one that an algorithm, or a run `among` these, has.
    """
    descending, runs = sort.startswith("-"), sorted(runs, key=attrgetter("id"))
    field = known_field(sort.removeprefix("-"), among or runs, "sort")
    numbers: list[tuple[Any, Run]] = []
    lists, texts, missing = [], [], []
    for run in runs:
        value = field.get(run)
        if value is None or value == "" or (field.name == "tags" and not value):
            missing.append(run)
        elif isinstance(value, int | float):
            numbers.append((value, run))
        elif field.kind == "parameter" and (number := as_number(value)) is not None:
            numbers.append((number, run))
        elif _is_numbers(value):
            lists.append((value, run))
        else:
            texts.append((str(value).casefold(), run))
    kinds = (sorted(each, key=itemgetter(0), reverse=descending) for each in (numbers, lists, texts))
    return [run for kind in kinds for _, run in kind] + missing
