"""The page that compares two configurations, or some chosen runs."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.compare import compare
from rlboard.app.analytics.filters.selection import select_runs
from rlboard.app.analytics.leaderboard import task_results
from rlboard.app.analytics.ranking.rescoring import check_metric, rescored
from rlboard.app.index.grouping.labels import make_distinct
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.pages.charts import (
    COLOURS,
    band_note,
    filter_values,
    keys_to_draw,
    metric_choices,
    scale_for,
)
from rlboard.app.web.parameters import ChartOptionsQuery, FilterQuery, ScoringQuery, Text, parse_ids
from rlboard.app.web.rendering import render, setting
from rlboard.errors import RlboardError
from rlboard.queries import RunQuery, Scoring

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


def _with_seed(label: str, run: Run) -> str:
    return label if run.seed is None else f"{label}, seed {run.seed}"


def _chosen_runs(snapshot: Snapshot, query: RunQuery, scoring: Scoring, text: str) -> ChosenRuns | None:
    runs = [snapshot.run(each) for each in parse_ids(text, "runs", _MOST_RUNS)]
    if runs and query.given():
        selected = {run.id for run in select_runs(snapshot, query, scoring.is_test)}
        runs = [run for run in runs if run.id in selected]
    if not (runs := rescored(snapshot, runs, scoring)):
        return None
    settings = {}
    for run in runs:
        member = snapshot.member(run)
        settings[run.id] = {"env": run.env, "env_code": member.env_code} | member.settings
    names = dict.fromkeys(name for each in settings.values() for name in each)
    columns = {name: {id_: each.get(name) for id_, each in settings.items()} for name in names}
    differing = [name for name, values in columns.items() if len(set(map(setting, values.values()))) > 1]
    # Each run has a colour if there are enough to go round, and otherwise each configuration.
    owners = {run.id: run.id if len(runs) <= COLOURS else run.group for run in runs}
    places = {owner: place % COLOURS for place, owner in enumerate(dict.fromkeys(owners.values()))}
    return ChosenRuns(
        runs,
        {id_: places[owner] for id_, owner in owners.items()},
        make_distinct({run.id: _with_seed(snapshot.label(run), run) for run in runs}),
        {name: columns[name] for name in differing[:_MOST_COLUMNS]},
    )


def _choices(
    snapshot: Snapshot, query: RunQuery, scoring: Scoring, among: ChosenRuns | None
) -> list[list[str]]:
    """For each task, the groups that have a score, the best first."""
    allowed = {run.group for run in among.runs} if among else None
    choices = []
    for result in task_results(snapshot, query, scoring):
        boards = [result.board, result.fresh] if result.fresh else [result.board]
        groups = [each.key for board in boards for each in board.rows if each.sample or each.lacks_metric]
        choices.append([group for group in groups if allowed is None or group in allowed])
    return choices


def _pair(choices: list[list[str]], a: str | None, b: str | None) -> list[str]:
    """Those that are given, and in place of any other the best of the same task."""
    fitting = [groups for groups in choices if a in groups or b in groups]
    fitting += [groups for groups in choices if len(groups) > 1]
    others = (group for group in next(iter(fitting or choices), []) if group not in (a, b))
    return [each for group in (a, b) if (each := group or next(others, None))]


@router.get("/compare")
def compare_page(
    request: Request,
    context: ScannedContext,
    query: FilterQuery,
    scoring: ScoringQuery,
    chart_options: ChartOptionsQuery,
    a: Text = None,
    b: Text = None,
    runs: Text = None,
    metric: Text = None,
) -> HTMLResponse:
    """With no groups given, the top two of an environment, or of those that the chosen runs belong to."""
    snapshot, env = context.workspace.index.snapshot(), query.env
    check_metric(snapshot, scoring)
    among = _chosen_runs(snapshot, query, scoring, runs or "")
    envs = sorted(name for name, layout in snapshot.envs.items() if name and len(layout.task_of) > 1)
    given = {group: snapshot.group(group, name).first.run for name, group in (("a", a), ("b", b)) if group}
    if env is None and not query.no_env:
        likely = [
            *given.values(),
            *(
                among.runs
                if among
                else select_runs(snapshot, query, scoring.is_test)
                if query.given()
                else ()
            ),
        ]
        env = likely[0].env if likely else next(iter(envs), None)
    else:
        # When the environment has just been changed, the form still holds the groups of the one before.
        given = {group: run for group, run in given.items() if run.env == env}
    in_env = dataclasses.replace(query, env=env, no_env=env is None)
    by_task = _choices(snapshot, in_env, scoring, among)
    chosen = _pair(by_task, *(group if group in given else None for group in (a, b)))
    result, problem = None, None
    try:
        if len(chosen) == 2 and chosen[0] == chosen[1]:
            problem = "A and B are the same configuration. Choose two different ones."
        elif len(chosen) == 2:
            result = compare(snapshot, query, chosen[0], chosen[1], scoring)
    except RlboardError as error:
        side, _, cause = str(error).partition(": ")
        problem = f"{side.upper()}: {cause}" if side in ("a", "b") else str(error)
    listed = [*(group for groups in by_task for group in groups[:_CHOICES]), *chosen]
    seeds = {id_: each.run for group in chosen for id_, each in snapshot.groups[group].members.items()}
    drawn = among.runs if among else list(seeds.values())
    selected = select_runs(snapshot, in_env, scoring.is_test) if query.given() else seeds.values()
    sides = (result.a, result.b) if result else ()
    seed_scores = [score for side in sides for score in side.scores.values()]
    return render(
        request,
        "compare.html",
        envs=envs,
        env=env,
        among=among,
        choices={group: snapshot.label(snapshot.groups[group].first.run) for group in listed},
        chosen=chosen,
        result=result,
        problem=problem,
        runs=seeds,
        with_weights=[
            group
            for group in chosen
            if any(each.run.best for each in snapshot.groups[group].members.values())
        ],
        scale=scale_for([(side.score, side.low, side.high) for side in sides], seed_scores),
        note=band_note(snapshot, (run for run in selected if run.group in chosen)),
        keys=keys_to_draw(drawn, metric or scoring.rank_by),
        metric=metric,
        metrics=metric_choices(drawn, metric),
        chart_options=chart_options,
        **filter_values(drawn, query, scoring),
    )
