"""The Compare page, for two configurations or for runs selected in the table."""

import dataclasses
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.compare import compare
from rlboard.app.analytics.filters.selection import select_runs
from rlboard.app.analytics.leaderboard import task_results
from rlboard.app.analytics.ranking.criteria import as_the_study_scored
from rlboard.app.analytics.ranking.rescoring import check_metric, rescored
from rlboard.app.index.grouping.labels import make_distinct
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.code.code_diff import code_diff
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.pages.baselines import marks_beside
from rlboard.app.web.pages.charts import (
    COLOURS,
    band_note,
    filter_values,
    keys_to_draw,
    metric_choices,
    scale_for,
)
from rlboard.app.web.parameters import AxesQuery, FilterQuery, ScoringQuery, Text, parse_ids
from rlboard.app.web.rendering import render, setting
from rlboard.errors import RlboardError
from rlboard.queries import RunQuery, Scoring

router = APIRouter()

_MOST_CHOICES = 200
_MOST_RUNS = 50
_MOST_COLUMNS = 30


def _with_seed(label: str, run: Run) -> str:
    return label if run.seed is None else f"{label}, seed {run.seed}"


def _differences(snapshot: Snapshot, runs: list[Run]) -> dict[str, dict[str, Any]]:
    """Return each setting in which the runs differ, with its value by run id."""
    settings = {}
    for run in runs:
        member = snapshot.member(run)
        settings[run.id] = {"env": run.env, "env_code": member.env_code} | member.settings
    names = dict.fromkeys(name for values in settings.values() for name in values)
    columns = {name: {id_: values.get(name) for id_, values in settings.items()} for name in names}
    differing = [name for name, values in columns.items() if len(set(map(setting, values.values()))) > 1]
    return {name: columns[name] for name in differing[:_MOST_COLUMNS]}


class ChosenRuns:
    """The runs that were selected in the table of runs, with their colours, names and differing settings."""

    def __init__(self, snapshot: Snapshot, runs: list[Run]) -> None:
        self.runs = runs
        # Each run has its own colour if there are enough, and otherwise each configuration does.
        owners = {run.id: run.id if len(runs) <= COLOURS else run.group for run in runs}
        palette = {owner: number % COLOURS for number, owner in enumerate(dict.fromkeys(owners.values()))}
        self.colours = {id_: palette[owner] for id_, owner in owners.items()}
        self.names = make_distinct({run.id: _with_seed(snapshot.label(run), run) for run in runs})
        self.differences = _differences(snapshot, runs)


def _chosen_runs(snapshot: Snapshot, query: RunQuery, scoring: Scoring, ids: str) -> ChosenRuns | None:
    runs = [snapshot.run(run_id) for run_id in parse_ids(ids, "runs", _MOST_RUNS)]
    if runs and query.given():
        selected = {run.id for run in select_runs(snapshot, query, scoring.played_on)}
        runs = [run for run in runs if run.id in selected]
    runs = rescored(snapshot, runs, scoring)
    return ChosenRuns(snapshot, runs) if runs else None


def _ranked_groups(
    snapshot: Snapshot, query: RunQuery, scoring: Scoring, chosen_runs: ChosenRuns | None
) -> list[list[str]]:
    """Return the groups that can be compared on each task, the best first."""
    allowed = {run.group for run in chosen_runs.runs} if chosen_runs else None
    by_task = []
    for result in task_results(snapshot, query, scoring):
        boards = [result.board, result.fresh] if result.fresh else [result.board]
        groups = [row.key for board in boards for row in board.rows if row.sample or row.lacks_metric]
        groups += [row.group.id for row in result.baselines.rows if row.score is not None]
        by_task.append([group for group in groups if allowed is None or group in allowed])
    return by_task


def _pair(by_task: list[list[str]], a: str | None, b: str | None) -> list[str]:
    """Return the two groups to compare.

    If `a` or `b` is missing, the best other group of the task fills in.
    """
    fitting = [groups for groups in by_task if a in groups or b in groups]
    fitting += [groups for groups in by_task if len(groups) > 1]
    others = (group for group in next(iter(fitting or by_task), []) if group not in (a, b))
    pair = [group or next(others, None) for group in (a, b)]
    return [group for group in pair if group]


def _with_other_version(snapshot: Snapshot, by_task: list[list[str]], group: str) -> list[str]:
    """Pair a task's only group with the best on another version of its code, so that the diff is shown."""
    ours = snapshot.groups[group].first
    for best in (groups[0] for groups in by_task if groups):
        theirs = snapshot.groups[best].first
        if theirs.env_code != ours.env_code and theirs.run.env_kwargs == ours.run.env_kwargs:
            return [group, best]
    return [group]


def _two_with_other_code(runs: list[Run]) -> list[str]:
    """Return the ids of the first run and of the next whose code differs, or nothing if there is none."""
    other = next((run for run in runs if run.code.files != runs[0].code.files), None)
    return [runs[0].id, other.id] if other else []


def _has_weights(snapshot: Snapshot, group: str) -> bool:
    return any(member.run.best for member in snapshot.groups[group].members.values())


def _yardsticks(snapshot: Snapshot, env: str | None) -> list[str] | None:
    """If the environment's runs are on several tasks, the names of the evaluations that could join them."""
    layout = snapshot.envs.get(env) if env else None
    return sorted(layout.yardsticks) if layout and len(layout.tasks(True)) + len(layout.tasks()) > 2 else None


@router.get("/compare")
def compare_page(
    request: Request,
    context: ScannedContext,
    query: FilterQuery,
    scoring: ScoringQuery,
    axes: AxesQuery,
    a: Text = None,
    b: Text = None,
    runs: Text = None,
    metric: Text = None,
) -> HTMLResponse:
    """Compare groups `a` and `b`. By default they are the top two of an environment, or among `runs`."""
    snapshot, env = context.workspace.index.snapshot(query.project), query.env
    check_metric(snapshot, scoring)
    scoring = as_the_study_scored(snapshot, query, scoring)
    chosen_runs = _chosen_runs(snapshot, query, scoring, runs or "")
    envs = sorted(name for name, layout in snapshot.envs.items() if name and len(layout.task_of) > 1)
    given = {group: snapshot.group(group, name).first.run for name, group in (("a", a), ("b", b)) if group}
    if env is None and not query.no_env:
        likely = list(given.values())
        if chosen_runs:
            likely += chosen_runs.runs
        elif query.filters():
            likely += select_runs(snapshot, query, scoring.played_on)
        env = likely[0].env if likely else next(iter(envs), None)
    else:
        # When the environment has just been changed, the form still holds the groups of the one before.
        given = {group: run for group, run in given.items() if run.env == env}
    in_env = dataclasses.replace(query, env=env, no_env=env is None)
    by_task = _ranked_groups(snapshot, in_env, scoring, chosen_runs)
    pair = _pair(by_task, *(group if group in given else None for group in (a, b)))
    if len(pair) == 1:
        pair = _with_other_version(snapshot, by_task, pair[0])
    result, problem = None, None
    try:
        if len(pair) == 2 and pair[0] == pair[1]:
            problem = "A and B are the same configuration. Choose two different ones."
        elif len(pair) == 2:
            result = compare(snapshot, query, pair[0], pair[1], scoring)
    except RlboardError as error:
        side, _, cause = str(error).partition(": ")
        problem = f"{side.upper()}: {cause}" if side in ("a", "b") else str(error)
        problem = problem.removesuffix(": see /code/diff")
    listed = [*(group for groups in by_task for group in groups[:_MOST_CHOICES]), *pair]
    seeds = {id_: member.run for group in pair for id_, member in snapshot.groups[group].members.items()}
    drawn = chosen_runs.runs if chosen_runs else list(seeds.values())
    selected = select_runs(snapshot, in_env, scoring.played_on) if query.given() else seeds.values()
    sides_of_code = pair if len(pair) == 2 else _two_with_other_code(drawn if chosen_runs else [])
    sides = (result.a, result.b) if result else ()
    seed_scores = [score for side in sides for score in side.scores.values()]
    keys = keys_to_draw((run for run in drawn if not run.baseline), metric or scoring.rank_by)
    return render(
        request,
        "compare.html",
        envs=envs,
        env=env,
        chosen_runs=chosen_runs,
        choices={group: snapshot.label(snapshot.groups[group].first.run) for group in listed},
        pair=pair,
        result=result,
        problem=problem,
        yardsticks=_yardsticks(snapshot, env) if not result else None,
        code_diff=code_diff(context.workspace, *sides_of_code, project=query.project)
        if sides_of_code
        else None,
        runs=seeds,
        with_weights=[group for group in pair if _has_weights(snapshot, group)],
        scale=scale_for([(side.score, side.low, side.high) for side in sides], seed_scores),
        note=band_note(snapshot, (run for run in selected if run.group in pair)),
        keys=keys,
        marks=marks_beside(snapshot, drawn, keys),
        lines={
            group: side for side, group in enumerate(pair) if not snapshot.groups[group].first.run.baseline
        },
        metric=metric,
        metrics=metric_choices(drawn, metric),
        axes=axes,
        **filter_values(drawn, query, scoring),
    )
