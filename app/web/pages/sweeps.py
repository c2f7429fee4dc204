"""The Sweeps page, and the page of one sweep."""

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
from rlboard.app.services.studies.confirm import plan_confirmation
from rlboard.app.services.sweeps.sweep_views import Sweep, describe_sweep, project_of_sweep
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.pages import sweep_figures as figures
from rlboard.app.web.pages.charts import COLOURS, band_note, filter_values, keys_to_draw, metric_choices
from rlboard.app.web.pages.outlook import outlook_of
from rlboard.app.web.parameters import AxesQuery, InSweepQuery, Offset, ProjectQuery, ScoringQuery, Text
from rlboard.app.web.rendering import render
from rlboard.projects import NO_PROJECT
from rlboard.queries import RunQuery
from rlboard.rundir.status import ACTIVE_STATES
from rlboard.rundir.sweeps import SweepRecord
from rlboard.search.closing_study import PRESET, trial_name
from rlboard.search.history import member_intervals
from rlboard.spec.sweep import POPULATION_METHODS, SweepConfirmation

router = APIRouter()

_PAGE_SIZE = 50
_ROWS = 50
_MOST_POINTS = 2000
_MOST_CAUSES = 5


def _labels(snapshot: Snapshot, sweep: Sweep, tasks: list[SelectedTask]) -> dict[str, str]:
    """Label each trial's group by its values of the searched parameters, in the sweep's order."""
    default_labels = snapshot.envs[sweep.env].labels if tasks else {}
    if sweep.method in POPULATION_METHODS:
        return default_labels
    values: dict[str, dict[str, Any]] = {}
    for member in sweep.members:
        run = snapshot.runs[member.run]
        for group in (*run.earlier_groups, run.group):
            changes = snapshot.groups[group].members[run.id].run.changes
            values[group] = member.params | ({"changes": "; ".join(changes)} if changes else {})
    differences = describe_differences(values)
    labels = make_distinct({group: differences[group] or default_labels.get(group, "") for group in values})
    if sweep.method == "tpe":
        # Its trials differ in too many values to read as a label, and its study calls them by number.
        labels |= {snapshot.runs[member.run].group: trial_name(member.trial or 0) for member in sweep.members}
    for fresh in (group for task in tasks for group in task.fresh):
        original = min(fresh.confirms & values.keys(), default=None)
        is_preset = sweep.study and fresh.first.run.study == sweep.study
        unlike_a_trial = f"{PRESET} (fresh seeds)" if is_preset else default_labels[fresh.id]
        labels[fresh.id] = f"{labels[original]} (fresh seeds)" if original else unlike_a_trial
    return labels


def _population_values(sweep: Sweep, record: SweepRecord, runs: dict[str, Run]) -> dict[str, Any]:
    """Return the template's values for a population. Each member is drawn by itself."""
    intervals = list(member_intervals(record.initial, record.rounds))[-_MOST_POINTS:]
    points = [
        (span.member, f"member {span.member}", span.params, span.change)
        for span in intervals
        if span.change is not None
    ]
    return {
        "source": {"runs": ",".join(runs)},
        "layers": ["run"],
        "note": "each member",
        "summary": None,
        "outlook": None,
        "colours": {row.run: row.member for row in sweep.members},
        "names": {row.run: f"member {row.member}" for row in sweep.members},
        "lineage": figures.lineage(sweep),
        "schedules": figures.schedules(sweep, record.initial),
        "scatters": figures.against_score(sweep, points, "change in return") if points else {},
    }


def _are_comparable(results: list[TaskResult]) -> bool:
    """Return whether the trials share one task, apart from any that continued with newer code."""
    return len({repr(result.board.task.env_kwargs) for result in results}) == 1


def _trial_values(
    snapshot: Snapshot,
    sweep: Sweep,
    runs: dict[str, Run],
    results: list[TaskResult],
    labels: dict[str, str],
    query: RunQuery,
) -> dict[str, Any]:
    """Return the template's values for a grid or random search. The best configurations are drawn."""
    board = build_leaderboard(results, _ROWS)
    summary = board.boards[0] if _are_comparable(results) else None
    groups = {group.id: group for result in results for group in result.board.groups}
    drawn = list(dict.fromkeys([*(row.group for row in board.rows), *groups]))[:COLOURS]
    colours = {group: place for place, group in enumerate(group for group in labels if group in drawn)}
    scores = {
        id_: score for result in results for row in result.board.ranked for id_, score in row.scores.items()
    }
    points = []
    for member in sweep.members:
        if member.run in scores and member.run in runs:
            group = runs[member.run].group
            points.append((colours.get(group, -1), labels[group], member.params, scores[member.run]))
    return {
        "source": {"groups": ",".join(colours), **dataclasses.replace(query, task=None).given()},
        "layers": ["config"],
        "note": band_note(
            snapshot, (member.run for id_ in colours for member in groups[id_].members.values())
        ),
        "colours": colours,
        "names": {group: labels[group] for group in colours},
        "board": board,
        "summary": summary,
        "outlook": outlook_of(results[0], summary) if summary else None,
        "configurations": len(groups),
        "scatters": figures.against_score(sweep, points, "score") if points else {},
    }


def _confirm_question(sweep: Sweep, results: list[TaskResult]) -> str | None:
    """Return the prompt of "Confirm on fresh seeds". It is None with no scores, or with several tasks."""
    if not _are_comparable(results) or (sweep.spec.get("study") and sweep.state in ACTIVE_STATES):
        return None
    request = SweepConfirmation.parse({})
    plan = plan_confirmation(results[0].board, request.top)
    question = plan.question(request.seeds, sweep.id)
    if question is None or sweep.method not in POPULATION_METHODS:
        return question
    if sweep.state in ACTIVE_STATES:
        return None
    return f"Train the winner's schedule from the start, on {request.seeds} unused seeds?"


def _failures(sweep: Sweep) -> list[tuple[str, list[str]]]:
    """Return each cause of failure with its runs, the most common first."""
    by_cause: dict[str, list[str]] = {}
    for member in sweep.members:
        if member.state == "failed":
            by_cause.setdefault(member.error or "no cause was recorded", []).append(member.run)
    return sorted(by_cause.items(), key=lambda failure: -len(failure[1]))


@router.get("/sweeps")
def sweep_list(
    request: Request, context: ScannedContext, project: ProjectQuery = None, offset: Offset = 0
) -> HTMLResponse:
    sweeps = context.sweeps.all(project)
    page = sweeps[offset:][:_PAGE_SIZE]
    return render(
        request,
        "sweeps.html",
        sweeps=page,
        states=[sweep.state for sweep in sweeps],
        total=len(sweeps),
        offset=offset,
        page_size=_PAGE_SIZE,
    )


@router.get("/sweeps/{sweep_id}")
def sweep_page(
    request: Request,
    sweep_id: str,
    context: ScannedContext,
    filters: InSweepQuery,
    scoring: ScoringQuery,
    axes: AxesQuery,
    metric: Text = None,
) -> HTMLResponse:
    record, study, snapshot = context.sweeps.read(sweep_id)
    if filters.project:
        # The page follows the sweep, also when that is moved.
        filters = dataclasses.replace(filters, project=project_of_sweep(snapshot, record) or NO_PROJECT)
    sweep = describe_sweep(snapshot, record, study, filters, scoring)
    query = dataclasses.replace(filters, sweep=sweep_id)
    check_metric(snapshot, scoring)
    runs = {run.id: run for run in select_runs(snapshot, query, scoring.played_on)}
    tasks = select_tasks(snapshot, query, scoring.played_on)
    labels = _labels(snapshot, sweep, tasks)
    results = [TaskResult(snapshot, task, scoring, labels=labels) for task in tasks if task.groups]
    fresh_results = [
        TaskResult(snapshot, task._replace(groups=[]), scoring, labels=labels) for task in tasks if task.fresh
    ]
    is_population = sweep.method in POPULATION_METHODS
    if is_population:
        values = _population_values(sweep, record, runs)
    else:
        values = _trial_values(snapshot, sweep, runs, results, labels, query)
    fresh_runs = select_runs(snapshot, RunQuery(sweep=sweep_id, fresh=True))
    failures = _failures(sweep)
    return render(
        request,
        "sweep.html",
        sweep=sweep,
        home=sweep.project,
        is_population=is_population,
        keys=keys_to_draw(runs.values(), metric or scoring.rank_by),
        metric=metric,
        metrics=metric_choices(runs.values(), metric),
        axes=axes,
        confirm_question=_confirm_question(sweep, results),
        confirmed=build_leaderboard(fresh_results, _ROWS).rows,
        failures=failures[:_MOST_CAUSES],
        causes=len(failures),
        fresh_runs=len(fresh_runs),
        active_fresh_runs=sum(run.state in ("queued", "running") for run in fresh_runs),
        **filter_values(runs.values(), filters, scoring),
        **values,
    )
