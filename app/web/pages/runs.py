"""The table of runs."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, NamedTuple, get_args

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.eta import seconds_left
from rlboard.app.analytics.filters.conditions import Condition, compile_condition, parse_condition
from rlboard.app.analytics.filters.fields import SECTIONS, Field, field
from rlboard.app.analytics.filters.listing import default_order
from rlboard.app.index.runs import Run
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.parameters import FilterQuery, Offset, ScoringQuery, Text
from rlboard.app.web.rendering import render
from rlboard.app.web.run_columns import ColumnsQuery
from rlboard.errors import InvalidInput
from rlboard.queries import Scoring
from rlboard.rundir.status import State

router = APIRouter()

_PAGE = 50
_USUAL_COLUMNS = ("state", "env", "algorithm", "seed", "step", "final", "test", "created_at")
_WITH_THE_NAME = ("name", "tags", "notes")


class _Chip(NamedTuple):
    text: str
    condition: Condition | None
    problem: str | None


def _chip(text: str, runs: Sequence[Run]) -> _Chip:
    """A condition that is wrong stays on the page, where it can be mended or removed."""
    condition = None
    try:
        condition = parse_condition(text)
        compile_condition(text, runs)
    except InvalidInput as error:
        return _Chip(text, condition, error.problems[0][1])
    return _Chip(text, condition, None)


def _columns(names: Sequence[str], in_use: Sequence[str]) -> list[Field]:
    """With none chosen, the usual ones and whatever the runs are filtered or sorted on."""
    if not names:
        more = [name for name in in_use if field(name).name not in (*_USUAL_COLUMNS, *_WITH_THE_NAME)]
        names = [*_USUAL_COLUMNS[:-1], *more, _USUAL_COLUMNS[-1]]
    return list({each.name: each for each in map(field, names) if each.name != "name"}.values())


def _in_full(column: Field) -> str:
    """With its section, the API also takes a parameter that no run has."""
    section, dot, _ = column.name.partition(".")
    is_bare = column.kind == "parameter" and not (dot and section in SECTIONS)
    return f"params.{column.name}" if is_bare else column.name


def _with_its_metric(scoring: Scoring, runs: Sequence[Run]) -> Scoring:
    """A selection is exported without the filters, and other runs must not then change the metric."""
    if not scoring.given() or scoring.rank_by or scoring.is_test:
        return scoring
    return dataclasses.replace(scoring, rank_by=next((run.metric for run in runs if run.metric), None))


@router.get("/runs")
def run_list(
    request: Request,
    context: ScannedContext,
    wanted: FilterQuery,
    scoring: ScoringQuery,
    columns: ColumnsQuery,
    sort: Text = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = _PAGE,
    offset: Offset = 0,
) -> HTMLResponse:
    index, order = context.workspace.index, sort or default_order(scoring)
    everything = index.runs()
    chips = [_chip(text, everything) for text in dict.fromkeys(wanted.where)]
    runs = [] if any(chip.problem for chip in chips) else context.runs.find(wanted, scoring, order)
    # The last page may have been emptied since it was linked to.
    offset = offset if offset < len(runs) else max(len(runs) - 1, 0) // limit * limit
    shown = runs[offset : offset + limit]
    sorted_on = field(order.removeprefix("-")).name
    names = [each.name for model in (wanted, scoring) for each in dataclasses.fields(model)]
    in_use = [chip.condition.name for chip in chips if chip.condition and not chip.problem]
    fields = _columns(columns, [*in_use, sorted_on])
    return render(
        request,
        "runs.html",
        runs=shown,
        total=len(runs),
        everything=len(everything),
        left={run.id: seconds_left(index, run) for run in shown},
        offset=offset,
        page_size=limit,
        sort=sort,
        sorting=(sorted_on, order.startswith("-")),
        columns=fields,
        csv_columns=["name", *map(_in_full, fields)],
        csv_scoring=_with_its_metric(scoring, runs).given(),
        filters=dict.fromkeys(names) | wanted.given() | scoring.given(),
        chips=chips,
        states=get_args(State),
    )
