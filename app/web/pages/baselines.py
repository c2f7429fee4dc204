"""The form that adds a baseline, and what the boards and charts of other pages show of baselines."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.curves.marks import baseline_levels
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.index.grouping.groups import Group
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.submitting.baselines import check_baseline, config_of_like
from rlboard.app.services.submitting.spec_problems import all_problems
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.parameters import BLANK_IS_NONE, Text
from rlboard.app.web.rendering import render
from rlboard.credentials import hide_credentials
from rlboard.spec.baseline import RANDOM, BaselineSpec, task_of_run

router = APIRouter()

Marks = dict[str, list[dict[str, Any]]]
"""The labelled lines of some charts, by metric."""


class BaselineOffer(NamedTuple):
    """The buttons that add a baseline to a board."""

    task: dict[str, Any]
    """The fields of a request that put a baseline on it."""
    needs_random: bool


def baseline_offer(result: TaskResult) -> BaselineOffer | None:
    """The task is taken from a run, by preference the leader's, so that the episodes match."""
    board, baselines = result.board, [row.member.run for row in result.baselines.rows]
    rows = [board.leader, *board.all_rows] if board.leader else board.all_rows
    runs = (row.members[0].run for row in rows)
    like = next((run for run in runs if run.can.make_env), None) or next(iter(baselines), None)
    if like is None:
        return None
    unpaired = {
        group for group, verdict in result.baselines.verdicts.items() if verdict.finding == "unpaired"
    }

    def will_do(run: Run) -> bool:
        has_same_test = all(run.evaluation.get(key) == like.evaluation.get(key) for key in _TEST_FIELDS)
        is_like = run.group not in unpaired or (has_same_test and run.info == like.info)
        return run.algorithm == RANDOM and run.state not in ("failed", "cancelled") and is_like

    return BaselineOffer({"like": like.id}, not any(map(will_do, baselines)))


_TEST_FIELDS = ("test_episodes", "test_env_kwargs", "test_options")


def level_marks(
    snapshot: Snapshot, baselines: Iterable[Group], keys: Iterable[str], beside: Sequence[Group]
) -> Marks:
    """A level line for each baseline on each chart, if it measures that as the groups `beside` it do."""
    baselines = list(baselines)
    return {
        key: [
            {"value": value, "label": snapshot.label(group.first.run)}
            for group, value in baseline_levels(snapshot, baselines, key, beside)
        ]
        for key in keys
    }


def marks_beside(snapshot: Snapshot, runs: Iterable[Run], keys: Iterable[str]) -> Marks:
    """The level lines of the baselines of these runs' task. Runs of several tasks get none."""
    groups = {run.group: snapshot.groups[run.group] for run in runs if run.group in snapshot.groups}
    for env in {group.first.run.env for group in groups.values()}:
        for of_task in snapshot.envs[env].tasks():
            if of_task.baselines and groups.keys() <= set(of_task.all_ids):
                baselines = map(snapshot.groups.__getitem__, of_task.baselines)
                return level_marks(snapshot, baselines, keys, list(groups.values()))
    return {key: [] for key in keys}


@router.post("/submit/problems/baselines")
def problems_of_baseline(spec: dict[str, Any], context: ScannedContext) -> dict[str, list[dict[str, str]]]:
    """List every mistake in the form. Nothing is queued."""

    def check(fields: dict[str, Any]) -> None:
        # With a wrong policy left out, the task can still be checked.
        usual = {"policy": RANDOM} if "policy" in spec else {}
        check_baseline(context.workspace, BaselineSpec.parse(usual | fields))

    return {"problems": [{"field": field, "cause": cause} for field, cause in all_problems(spec, check)]}


@router.get("/submit/baseline")
def baseline_form(
    request: Request,
    context: ScannedContext,
    like: Annotated[str | None, Query(), BLANK_IS_NONE] = None,
    policy: Text = None,
) -> HTMLResponse:
    """Show the form. `like` names the run whose task the baseline plays."""
    run = context.runs.get(like) if like else None
    task = hide_credentials(task_of_run(config_of_like(context.workspace, run.id))) if run else {}
    modules = context.workspace.trust.modules
    return render(request, "baseline_form.html", like=run, task=task, policy=policy or "", modules=modules)
