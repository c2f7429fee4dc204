"""The page that compares two configurations, or some chosen runs."""

from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.compare import compare
from rlboard.app.analytics.index import Index
from rlboard.app.analytics.leaderboard import leaderboard, rows_of
from rlboard.app.analytics.runs import Run, configuration
from rlboard.app.analytics.standings import Scoring
from rlboard.app.web.context import Scanned
from rlboard.app.web.pages.drawing import COLOURS, keys_to_draw, metric_choices, scale_for
from rlboard.app.web.parameters import LookQuery, ScoringQuery, Text, parse_ids
from rlboard.app.web.rendering import render, setting
from rlboard.errors import RlboardError

router = APIRouter()

_CHOICES = 200
_MOST_RUNS = 50
_MOST_COLUMNS = 30


@dataclass(frozen=True)
class ChosenRuns:
    runs: list[Run]
    colours: dict[str, int]
    names: dict[str, str]
    differences: dict[str, dict[str, Any]]
    """For each setting in which the runs differ, its value by run."""


def _chosen_runs(index: Index, text: str) -> ChosenRuns | None:
    if not (runs := [index.run(each) for each in parse_ids(text, "runs", _MOST_RUNS)]):
        return None
    settings = {run.id: {"env": run.env} | configuration(run) for run in runs}
    names = dict.fromkeys(name for each in settings.values() for name in each)
    columns = {name: {id_: each.get(name) for id_, each in settings.items()} for name in names}
    differing = [name for name, values in columns.items() if len(set(map(setting, values.values()))) > 1]
    # Each run has a colour if there are enough to go round, and otherwise each configuration.
    owners = {run.id: run.id if len(runs) <= COLOURS else run.group for run in runs}
    places = {owner: place % COLOURS for place, owner in enumerate(dict.fromkeys(owners.values()))}
    return ChosenRuns(
        runs,
        {id_: places[owner] for id_, owner in owners.items()},
        {run.id: run.name if run.seed is None else f"{run.name}, seed {run.seed}" for run in runs},
        {name: columns[name] for name in differing[:_MOST_COLUMNS]},
    )


def _choices(index: Index, scoring: Scoring, env: str | None, among: ChosenRuns | None) -> dict[str, str]:
    """The labels of the groups that have a score, the best first."""
    if among:
        rows = rows_of(index, scoring, "config", env, (run.group for run in among.runs))
    else:
        boards = (
            leaderboard(index, scoring, limit=_CHOICES, env=env or "", fresh=fresh) for fresh in (False, True)
        )
        rows = [row for board in boards for row in board.rows]
    return {row.group: row.label for row in rows if row.rank}


@router.get("/compare")
def compare_page(
    request: Request,
    context: Scanned,
    scoring: ScoringQuery,
    look: LookQuery,
    a: Text = None,
    b: Text = None,
    env: Text = None,
    runs: Text = None,
    metric: Text = None,
) -> HTMLResponse:
    """With no groups given, the top two of an environment, or of those that the chosen runs belong to."""
    index = context.workspace.index
    with index.lock:
        among = _chosen_runs(index, runs or "")
        envs = sorted(name for name, groups in index.groups.by_env.items() if name and len(groups) > 1)
        given = [index.groups.get(group, name) for name, group in (("a", a), ("b", b)) if group]
        if env is None:
            env = given[0].env if given else among.runs[0].env if among else next(iter(envs), None)
        else:
            # When the environment has just been changed, the form still holds the groups of the one before.
            given = [group for group in given if group.env == env]
        choices = _choices(index, scoring, env, among)
        choices |= {group.id: index.groups.label(group) for group in given}
        others = (group for group in choices if group not in (a, b))
        chosen = [each for group in (a, b) if (each := group if group in choices else next(others, None))]
        seeds = {run.id: run for group in chosen for run, _ in index.groups.by_id[group].members.values()}
        result, problem = None, None
        try:
            result = compare(index, chosen[0], chosen[1], scoring) if len(chosen) == 2 else None
        except RlboardError as error:
            problem = str(error)
    drawn = among.runs if among else list(seeds.values())
    sides = (result.a, result.b) if result else ()
    return render(
        request,
        "compare.html",
        envs=envs,
        env=env,
        among=among,
        choices=choices,
        chosen=chosen,
        result=result,
        problem=problem,
        runs=seeds,
        scale=scale_for([(side.score, side.low, side.high) for side in sides]),
        keys=keys_to_draw(drawn, metric),
        metric=metric,
        metrics=metric_choices(drawn, metric),
        scoring=scoring,
        look=look,
    )
