"""The Runs page, which is the table of runs."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, NamedTuple, get_args

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.eta import seconds_left
from rlboard.app.analytics.filters.conditions import Condition, compile_condition, parse_condition
from rlboard.app.analytics.filters.fields import SECTIONS, Field, field
from rlboard.app.analytics.filters.listing import as_these_chose, default_order
from rlboard.app.analytics.filters.selection import select_runs
from rlboard.app.index.runs import Run
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.parameters import FilterQuery, Offset, ScoringQuery, Text
from rlboard.app.web.rendering import render
from rlboard.app.web.run_columns import ColumnsQuery
from rlboard.errors import InvalidInput
from rlboard.queries import Scoring
from rlboard.rundir.status import State

router = APIRouter()

_PAGE_SIZE = 50
_DEFAULT_COLUMNS = ("state", "env", "algorithm", "seed", "step", "final", "test", "created_at")
_IN_NAME_CELL = ("name", "tags", "notes")


class FilterChip(NamedTuple):
    """One `where` condition, as it is shown above the table."""

    text: str
    condition: Condition | None
    problem: str | None


def _filter_chip(text: str, runs: Sequence[Run]) -> FilterChip:
    """Check a condition. An invalid one stays on the page, where the user can fix or remove it."""
    condition = None
    try:
        condition = parse_condition(text)
        compile_condition(text, runs)
    except InvalidInput as error:
        return FilterChip(text, condition, error.problems[0][1])
    return FilterChip(text, condition, None)


def _columns(names: Sequence[str], in_use: Sequence[str]) -> list[Field]:
    """Return the columns to show. By default they include whatever the runs are filtered or sorted on."""
    if not names:
        more = [name for name in in_use if field(name).name not in (*_DEFAULT_COLUMNS, *_IN_NAME_CELL)]
        names = [*_DEFAULT_COLUMNS[:-1], *more, _DEFAULT_COLUMNS[-1]]
    return list({column.name: column for column in map(field, names) if column.name != "name"}.values())


def _qualified_name(column: Field) -> str:
    """Add `params.` to a parameter's name. The API then accepts it even if no run has that parameter."""
    section, dot, _ = column.name.partition(".")
    is_bare = column.kind == "parameter" and not (dot and section in SECTIONS)
    return f"params.{column.name}" if is_bare else column.name


def _pin_metric(scoring: Scoring, runs: Sequence[Run]) -> Scoring:
    """Fix the metric to rank by. Selected runs are exported without the filters, which must not change it."""
    if not scoring.given() or scoring.rank_by or scoring.is_test:
        return scoring
    return dataclasses.replace(scoring, rank_by=next((run.metric for run in runs if run.metric), None))


@router.get("/runs")
def run_list(
    request: Request,
    context: ScannedContext,
    query: FilterQuery,
    scoring: ScoringQuery,
    columns: ColumnsQuery,
    sort: Text = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = _PAGE_SIZE,
    offset: Offset = 0,
) -> HTMLResponse:
    index = context.workspace.index
    snapshot = index.snapshot(query.project)
    all_runs = list(snapshot.runs.values())
    chips = [_filter_chip(text, all_runs) for text in dict.fromkeys(query.where)]
    is_valid = not any(chip.problem for chip in chips)
    selected = select_runs(snapshot, query, scoring.played_on) if is_valid and scoring.given() else []
    order = sort or default_order(as_these_chose(snapshot, selected, scoring))
    runs = context.runs.find(query, scoring, order) if is_valid else []
    # The last page may have been emptied since it was linked to.
    offset = offset if offset < len(runs) else max(len(runs) - 1, 0) // limit * limit
    shown = runs[offset : offset + limit]
    sorted_on = field(order.removeprefix("-")).name
    names = [option.name for model in (query, scoring) for option in dataclasses.fields(model)]
    in_use = [chip.condition.name for chip in chips if chip.condition and not chip.problem]
    fields = _columns(columns, [*in_use, sorted_on])
    return render(
        request,
        "runs.html",
        runs=shown,
        total=len(runs),
        run_states=[run.state for run in runs],
        total_unfiltered=len(all_runs),
        seconds_left={run.id: seconds_left(index, run) for run in shown},
        offset=offset,
        page_size=limit,
        sort=sort,
        sorting=(sorted_on, order.startswith("-")),
        columns=fields,
        csv_columns=["name", *map(_qualified_name, fields)],
        csv_scoring=_pin_metric(scoring, runs).given(),
        filters=dict.fromkeys(names) | query.given() | scoring.given(),
        chips=chips,
        states=get_args(State),
    )
