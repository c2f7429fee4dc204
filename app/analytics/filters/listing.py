"""Lists of runs: those that a query selects, with the scores that are asked for, in order."""

import dataclasses
from collections.abc import Iterable, Sequence
from operator import attrgetter, itemgetter
from typing import Any

from rlboard.app.analytics.filters.fields import as_number, known_field
from rlboard.app.analytics.filters.selection import select_runs
from rlboard.app.analytics.ranking.board import usual_metric
from rlboard.app.analytics.ranking.criteria import as_the_runs_chose
from rlboard.app.analytics.ranking.rescoring import rescored
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import RunQuery, Scoring

NEWEST_FIRST = "-created_at"


def default_order(scoring: Scoring) -> str:
    """The newest first; or the best first, once any scoring is asked for."""
    if not scoring.given():
        return NEWEST_FIRST
    return ("-" if scoring.direction == "max" else "") + scoring.score_name


def as_these_chose(snapshot: Snapshot, runs: Iterable[Run], scoring: Scoring) -> Scoring:
    """Any scoring that is asked for, with the runs' own metric and goal where it names none."""
    if not scoring.given():
        return scoring
    return as_the_runs_chose(scoring, [snapshot.groups[id_] for id_ in {run.group for run in runs}])


def find_runs(snapshot: Snapshot, query: RunQuery, scoring: Scoring, sort: str | None = None) -> list[Run]:
    """Select, score and sort runs.

    With any scoring, all are scored on one metric, and by default those that failed come last.
    """
    runs = select_runs(snapshot, query, scoring.played_on)
    if scoring.given():
        groups = [snapshot.groups[id_] for id_ in {run.group for run in runs}]
        scoring = as_the_runs_chose(scoring, groups)
        if not (scoring.rank_by or scoring.is_test):
            scoring = dataclasses.replace(scoring, rank_by=usual_metric(groups))
        runs = rescored(snapshot, runs, scoring)
    runs = sort_runs(runs, sort or default_order(scoring), list(snapshot.runs.values()))
    if scoring.given() and not sort:
        runs.sort(key=lambda run: snapshot.member(run).has_failed)
    return runs


def _is_numbers(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, int | float) for item in value)


def sort_runs(runs: Iterable[Run], sort: str, among: Sequence[Run] | None = None) -> list[Run]:
    """Sort by a field, or by `-field` for descending. Numbers sort as numbers, and missing values come last.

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
    kinds = (sorted(pairs, key=itemgetter(0), reverse=descending) for pairs in (numbers, lists, texts))
    return [run for kind in kinds for _, run in kind] + missing
