"""Warnings of whatever may make a frame empty or incomplete."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import chain

from rlboard.app.analytics.filters.hints import unknown_filter_hint
from rlboard.app.index.index import Index
from rlboard.app.index.runs import Run
from rlboard.queries import RunQuery
from rlboard.wording import count

_MOST_LISTED = 5


def _listed(heading: str, lines: Sequence[str], where_the_rest_is: str) -> str:
    more = len(lines) - _MOST_LISTED
    rest = [f"and {more:,} more; {where_the_rest_is}"] if more > 0 else []
    return "\n  ".join([f"{heading}:", *lines[:_MOST_LISTED], *rest])


def _problems(index: Index, query: RunQuery, runs: Sequence[Run]) -> Iterator[str]:
    if not index.project_names:
        yield f"No runs were found in {', '.join(index.finder.roots) or 'the data folder'}."
    elif hint := unknown_filter_hint(index, query):
        yield ": ".join(hint)
    elif not runs:
        filters = ", ".join(f"{name}={value!r}" for name, value in query.given().items())
        yield f"No run matches {filters}."
    found = chain.from_iterable(index.finder.skipped.values())
    if skipped := [f"{file.path}: {file.reason}" for file in found if not file.is_routine]:
        yield _listed(f"Skipped {count(len(skipped), 'path')}", skipped, "`rlboard folders` lists them all")
    if troubled := [f"{run.id}: {'; '.join(run.warnings)}" for run in runs if run.warnings]:
        heading = f"There are warnings for {count(len(troubled), 'run')}"
        yield _listed(heading, troubled, "read_runs has them all, in the column `warnings`")


def warn_of_problems(index: Index, query: RunQuery, runs: Sequence[Run], earlier: Sequence[str]) -> None:
    """Warn once of each kind of problem, at the line that called `read_runs` or `read_metrics`."""
    for problem in (*earlier, *_problems(index, query, runs)):
        warnings.warn(problem, stacklevel=3)
