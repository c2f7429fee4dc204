"""The list of sweeps, and a sweep's page."""

import dataclasses
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.filters.selection import SelectedTask, select_runs, select_tasks
from rlboard.app.analytics.leaderboard import build_leaderboard
from rlboard.app.analytics.ranking.rescoring import check_metric
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.index.grouping.labels import describe_differences, make_distinct
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.confirm import plan_confirmation
from rlboard.app.services.sweep_views import Sweep, describe_sweep
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.pages import sweep_figures as figures
from rlboard.app.web.pages.charts import COLOURS, band_note, filter_values, keys_to_draw, metric_choices
from rlboard.app.web.parameters import ChartOptionsQuery, InSweepQuery, Offset, ScoringQuery, Text
from rlboard.app.web.rendering import render
from rlboard.queries import RunQuery
from rlboard.rundir.status import ACTIVE_STATES
from rlboard.rundir.sweeps import SweepRecord
from rlboard.search.history import member_intervals
from rlboard.spec.sweep import POPULATION_METHODS, SweepConfirmation

router = APIRouter()

_PAGE = 50
_ROWS = 50
_MOST_POINTS = 2000
_MOST_CAUSES = 5


def _labels(snapshot: Snapshot, sweep: Sweep, tasks: list[SelectedTask]) -> dict[str, str]:
    """A trial goes by its values of what is searched, in the order of the sweep."""
    usual = snapshot.envs[sweep.env].labels if tasks else {}
    if sweep.method in POPULATION_METHODS:
        return usual
    values: dict[str, dict[str, Any]] = {}
    for member in sweep.members:
        run = snapshot.runs[member.run]
        for group in (*run.earlier_groups, run.group):
            changes = snapshot.groups[group].members[run.id].run.changes
            values[group] = member.params | ({"changes": "; ".join(changes)} if changes else {})
    differences = describe_differences(values)
    labels = make_distinct({group: differences[group] or usual.get(group, "") for group in values})
    for repeat in (group for task in tasks for group in task.fresh):
        original = min(repeat.confirms & values.keys(), default=None)
        labels[repeat.id] = f"{labels[original]} (fresh seeds)" if original else usual[repeat.id]
    return labels


def _population(sweep: Sweep, record: SweepRecord, runs: dict[str, Run]) -> dict[str, Any]:
    seen = list(member_intervals(record.initial, record.rounds))[-_MOST_POINTS:]
    points = [
        (each.member, f"member {each.member}", each.params, each.change)
        for each in seen
        if each.change is not None
    ]
    return {
        "source": {"runs": ",".join(runs)},
        "layers": ["run"],
        "note": "each member",
        "summary": None,
        "colours": {each.run: each.member for each in sweep.members},
        "names": {each.run: f"member {each.member}" for each in sweep.members},
        "lineage": figures.lineage(sweep),
        "schedules": figures.schedules(sweep, record.initial),
        "scatters": figures.against_score(sweep, points, "change in return") if points else {},
    }


def _are_comparable(results: list[TaskResult]) -> bool:
    """Whether the trials are on one task, apart from any that went on with newer code."""
    return len({repr(each.board.task.env_kwargs) for each in results}) == 1


def _trials(
    snapshot: Snapshot,
    sweep: Sweep,
    runs: dict[str, Run],
    results: list[TaskResult],
    labels: dict[str, str],
    query: RunQuery,
) -> dict[str, Any]:
    """The best configurations are drawn, with colours by their order in the sweep."""
    board = build_leaderboard(results, _ROWS)
    groups = {group.id: group for each in results for group in each.board.groups}
    drawn = list(dict.fromkeys([*(row.group for row in board.rows), *groups]))[:COLOURS]
    colours = {group: place for place, group in enumerate(group for group in labels if group in drawn)}
    scores = {
        id_: score for each in results for row in each.board.ranked for id_, score in row.scores.items()
    }
    points = [
        (colours.get(group := runs[each.run].group, -1), labels[group], each.params, scores[each.run])
        for each in sweep.members
        if each.run in scores and each.run in runs
    ]
    return {
        "source": {"groups": ",".join(colours), **dataclasses.replace(query, task=None).given()},
        "layers": ["config"],
        "note": band_note(snapshot, (each.run for id_ in colours for each in groups[id_].members.values())),
        "colours": colours,
        "names": {group: labels[group] for group in colours},
        "board": board,
        "summary": board.boards[0] if _are_comparable(results) else None,
        "configurations": len(groups),
        "scatters": figures.against_score(sweep, points, "score") if points else {},
    }


def _confirm_question(sweep: Sweep, results: list[TaskResult]) -> str | None:
    """None if there is nothing to confirm: no score yet, or trials on tasks that cannot be compared."""
    if not _are_comparable(results):
        return None
    wanted = SweepConfirmation.parse({})
    plan = plan_confirmation(results[0].board, wanted.top)
    if not plan.repeated:
        return None
    if sweep.method not in POPULATION_METHODS:
        return plan.question(wanted.seeds)
    has_ended = sweep.state not in ACTIVE_STATES
    return (
        f"Train the winner's schedule from the start, on {wanted.seeds} unused seeds?" if has_ended else None
    )


def _failures(sweep: Sweep) -> list[tuple[str, list[str]]]:
    """Each cause with the runs that failed of it, the commonest first."""
    by_cause: dict[str, list[str]] = {}
    for member in sweep.members:
        if member.state == "failed":
            by_cause.setdefault(member.error or "no cause was recorded", []).append(member.run)
    return sorted(by_cause.items(), key=lambda each: -len(each[1]))


@router.get("/sweeps")
def sweep_list(request: Request, context: ScannedContext, offset: Offset = 0) -> HTMLResponse:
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
    context: ScannedContext,
    wanted: InSweepQuery,
    scoring: ScoringQuery,
    chart_options: ChartOptionsQuery,
    metric: Text = None,
) -> HTMLResponse:
    record, snapshot = context.sweeps.read(sweep_id)
    sweep, query = (
        describe_sweep(snapshot, record, wanted, scoring),
        dataclasses.replace(wanted, sweep=sweep_id),
    )
    check_metric(snapshot, scoring)
    runs = {run.id: run for run in select_runs(snapshot, query, scoring.is_test)}
    tasks = select_tasks(snapshot, query, scoring.is_test)
    labels = _labels(snapshot, sweep, tasks)
    results = [TaskResult(snapshot, each, scoring, labels=labels) for each in tasks if each.groups]
    fresh_results = [
        TaskResult(snapshot, each._replace(groups=[]), scoring, labels=labels) for each in tasks if each.fresh
    ]
    is_population = sweep.method in POPULATION_METHODS
    parts = (
        _population(sweep, record, runs)
        if is_population
        else _trials(snapshot, sweep, runs, results, labels, query)
    )
    repeats = select_runs(snapshot, RunQuery(sweep=sweep_id, fresh=True))
    failures = _failures(sweep)
    return render(
        request,
        "sweep.html",
        sweep=sweep,
        is_population=is_population,
        keys=keys_to_draw(runs.values(), metric or scoring.rank_by),
        metric=metric,
        metrics=metric_choices(runs.values(), metric),
        chart_options=chart_options,
        confirm_question=_confirm_question(sweep, results),
        confirmed=build_leaderboard(fresh_results, _ROWS).rows,
        failures=failures[:_MOST_CAUSES],
        causes=len(failures),
        repeats=len(repeats),
        confirming=sum(run.state in ("queued", "running") for run in repeats),
        **filter_values(runs.values(), wanted, scoring),
        **parts,
    )
