"""The table of runs."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, NamedTuple, get_args

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.conditions import Condition, compile_condition, parse_condition
from rlboard.app.analytics.fields import Field, field
from rlboard.app.analytics.listing import default_order
from rlboard.app.analytics.pace import seconds_left
from rlboard.app.analytics.runs import Run
from rlboard.app.web.context import Scanned
from rlboard.app.web.parameters import FilterQuery, Offset, ScoringQuery, Text
from rlboard.app.web.rendering import render
from rlboard.errors import InvalidInput
from rlboard.rundir.status import State

router = APIRouter()

_PAGE = 50
_MOST_COLUMNS = 100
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


def _columns(chosen: Sequence[str], in_use: Sequence[str]) -> list[Field]:
    """With none chosen, the usual ones and whatever the runs are filtered or sorted on.

    One value is names between commas. Where a name has a comma, the parameter is repeated instead.
    """
    if chosen:
        names = [name.strip() for name in chosen[0].split(",")] if len(chosen) == 1 else list(chosen)
    else:
        more = [name for name in in_use if field(name).name not in (*_USUAL_COLUMNS, *_WITH_THE_NAME)]
        names = [*_USUAL_COLUMNS[:-1], *more, _USUAL_COLUMNS[-1]]
    fields = {each.name: each for each in map(field, filter(None, names)) if each.name != "name"}
    return list(fields.values())[:_MOST_COLUMNS]


@router.get("/runs")
def run_list(
    request: Request,
    context: Scanned,
    wanted: FilterQuery,
    scoring: ScoringQuery,
    sort: Text = None,
    columns: Annotated[list[str] | None, Query(max_length=_MOST_COLUMNS)] = None,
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
        columns=_columns(list(filter(None, columns or ())), [*in_use, sorted_on]),
        filters=dict.fromkeys(names) | wanted.given() | scoring.given(),
        chips=chips,
        states=get_args(State),
    )
