"""The list of sweeps, and a sweep's page."""

from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.index import Index
from rlboard.app.analytics.leaderboard import Row, leaderboard
from rlboard.app.analytics.runs import Run
from rlboard.app.analytics.standings import Scoring
from rlboard.app.services.sweep_views import Sweep
from rlboard.app.web.context import Scanned
from rlboard.app.web.pages import sweep_figures as figures
from rlboard.app.web.pages.drawing import COLOURS, keys_to_draw, metric_choices
from rlboard.app.web.parameters import LookQuery, Offset, ScoringQuery, Text
from rlboard.app.web.rendering import render, setting
from rlboard.rundir.sweeps import SweepRecord, read_sweep
from rlboard.search.history import spells
from rlboard.spec.sweep import POPULATION_METHODS

router = APIRouter()

_PAGE = 50
_ROWS = 50
_MOST_POINTS = 2000


def _label(params: dict[str, Any]) -> str:
    return " ".join(f"{name}={setting(value)}" for name, value in params.items())


def _population(sweep: Sweep, record: SweepRecord, runs: dict[str, Run]) -> dict[str, Any]:
    seen = list(spells(record.initial, record.rounds))[-_MOST_POINTS:]
    points = [
        (each.member, f"member {each.member}", each.params, each.change)
        for each in seen
        if each.change is not None
    ]
    return {
        "source": {"runs": ",".join(runs)},
        "layers": ["run"],
        "colours": {each.run: each.member for each in sweep.members},
        "names": {each.run: f"member {each.member}" for each in sweep.members},
        "lineage": figures.lineage(sweep),
        "schedules": figures.schedules(sweep, record.initial),
        "scatters": figures.against_score(sweep, points, "change in return") if points else {},
    }


def _trials(index: Index, sweep: Sweep, runs: dict[str, Run], scoring: Scoring) -> dict[str, Any]:
    """The best configurations are drawn, with colours by their order in the sweep."""
    names = {runs[each.run].group: _label(each.params) for each in sweep.members}
    board = leaderboard(index, scoring, "config", _ROWS, sweep.env, sweep=sweep.id)
    rows = [replace(row, label=names.get(row.group, row.label), name="") for row in board.rows]
    drawn = list(dict.fromkeys([*(row.group for row in rows), *names]))[:COLOURS]
    colours = {group: place for place, group in enumerate(group for group in names if group in drawn)}
    points = [
        (colours.get(group := runs[each.run].group, -1), names[group], each.params, each.score)
        for each in sweep.members
        if each.score is not None and each.state != "failed"
    ]
    return {
        "source": {"groups": ",".join(colours)},
        "layers": ["config"],
        "colours": colours,
        "names": {group: names[group] for group in colours},
        "board": replace(board, rows=rows),
        "configurations": len(names),
        "scatters": figures.against_score(sweep, points, "final return") if points else {},
    }


def _confirmed(index: Index, sweep: Sweep, runs: dict[str, Run], scoring: Scoring) -> list[Row]:
    names = {runs[each.run].group: _label(each.params) for each in sweep.members}
    with index.lock:
        rows = leaderboard(index, scoring, env=sweep.env, fresh=True).rows
        firsts = [(row, index.run(row.runs[0])) for row in rows]
    return [
        replace(row, label=run.name if sweep.method in POPULATION_METHODS else names[run.confirms], name="")
        for row, run in firsts
        if run.confirms in names
    ]


@router.get("/sweeps")
def sweep_list(request: Request, context: Scanned, offset: Offset = 0) -> HTMLResponse:
    sweeps = context.sweeps.all()
    return render(
        request,
        "sweeps.html",
        sweeps=sweeps[offset:][:_PAGE],
        total=len(sweeps),
        offset=offset,
        page_size=_PAGE,
    )


@router.get("/sweeps/{sweep_id}")
def sweep_page(
    request: Request,
    sweep_id: str,
    context: Scanned,
    scoring: ScoringQuery,
    look: LookQuery,
    metric: Text = None,
) -> HTMLResponse:
    sweep, index = context.sweeps.get(sweep_id), context.workspace.index
    runs, is_population = (
        {each.run: index.run(each.run) for each in sweep.members},
        sweep.method in POPULATION_METHODS,
    )
    if is_population:
        parts = _population(sweep, read_sweep(context.workspace.data, sweep_id), runs)
    else:
        parts = _trials(index, sweep, runs, scoring)
    groups = {run.group for run in runs.values()}
    return render(
        request,
        "sweep.html",
        sweep=sweep,
        is_population=is_population,
        keys=keys_to_draw(runs.values(), metric),
        metric=metric,
        metrics=metric_choices(runs.values(), metric),
        scoring=scoring,
        look=look,
        confirmed=_confirmed(index, sweep, runs, scoring),
        confirming=sum(run.confirms in groups and run.state in ("queued", "running") for run in index.runs()),
        **parts,
    )
