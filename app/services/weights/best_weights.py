"""Choosing the best weights of a task for download: `GET /best` and `rlboard download --env`.

The order is the leaderboard's own, from `analytics/ranking`, so the file is the one that its headline names.
"""

import logging
from dataclasses import replace
from functools import partial

from rlboard.app.analytics.filters.selection import default_task, select_tasks
from rlboard.app.analytics.projects import name_projects, projects_in
from rlboard.app.analytics.ranking.rescoring import check_metric
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.index.grouping.groups import GroupMember
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.weights.downloads import DownloadService, OpenWeights
from rlboard.app.services.weights.study_weights import best_of_study
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.queries import RunQuery, Scoring
from rlboard.spec.validation import quote, unknown
from rlboard.study.record import read_study

log = logging.getLogger("rlboard")


def _best_first(snapshot: Snapshot, query: RunQuery, scoring: Scoring) -> list[GroupMember]:
    """List the runs that have weights, best first, on the task that the query names or on the default one."""
    if not (query.env or query.no_env or query.task or query.group or query.sweep):
        raise InvalidInput("env", "is required, unless a task, a group, a sweep or a study is named")
    check_metric(snapshot, scoring)
    if tasks := select_tasks(snapshot, query, scoring.played_on):
        chosen = default_task(tasks, is_plain_preferred=not query.sweep)
        if found := TaskResult(snapshot, chosen, scoring).runs_by_weights():
            return found
        if scoring.played_on in snapshot.envs[chosen.task.env].yardsticks:
            raise NotFound(f"no run that matches has {scoring.rank_by} yet")
        for other in tasks:
            if TaskResult(snapshot, other, scoring).best_run:
                raise NotFound(
                    f"no run of {chosen.task.label} has saved any weights yet; "
                    f"for those of {other.task.label}, ask for the task {other.task.id}"
                )
    envs = sorted({run.env for run in snapshot.runs.values() if run.best and run.env})
    if query.env and envs and query.env not in envs:
        raise NotFound(f"env: among runs with weights, {unknown('environment', query.env, envs)}")
    raise NotFound("no run that matches has saved any weights yet")


def _mixing_warning(snapshot: Snapshot, query: RunQuery, scoring: Scoring, best: Run) -> str | None:
    """A warning if the best weights were chosen among the runs of several projects."""
    if query.study or not snapshot.envs[best.env].mixes_projects:
        return None
    tasks = select_tasks(snapshot, query, scoring.played_on)
    task = default_task(tasks, is_plain_preferred=not query.sweep)
    projects = projects_in([*task.groups, *task.fresh])
    if len(projects) < 2:
        return None
    home = f"the project {quote(best.project)}" if best.project else "no project"
    among = f"They were chosen among runs of {name_projects(projects)}"
    return f"These weights are from a run in {home}. {among}. Choose a project to keep them apart."


def open_best_weights(workspace: Workspace, query: RunQuery, scoring: Scoring) -> OpenWeights:
    """Open the best weights among the selected runs. If they are damaged, fall back to the next best."""
    failures, index = [], workspace.index
    snapshot = index.snapshot(query.project)
    if query.study:
        rank = partial(_best_first, snapshot, scoring=scoring) if scoring.given() else None
        members = best_of_study(snapshot, read_study(workspace.data, query.study), query, rank)
    else:
        members = _best_first(snapshot, query, scoring)
    for member in members:
        run = member.run
        # A run that is ranked as it was before an extension offers the weights that were its best then.
        checkpoint = str(run.best.step) if run.best and member.until is not None else "best"
        try:
            warning = _mixing_warning(snapshot, query, scoring, run)
            return replace(DownloadService(index).open_weights(run.id, checkpoint), warning=warning)
        except (NotFound, WrongState) as error:
            log.warning("%s is passed over for the best weights: %s", run.id, error)
            failures.append(error)
    raise failures[0]
