"""Evaluations: scoring finished runs again on one task, under a name, so that they can be ranked together.

Each run gets a folder within its own, and that folder gets a job. See `rundir/evaluations.py`.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rlboard.app.analytics.projects import name_projects
from rlboard.app.db import jobs
from rlboard.app.db.changes import Change
from rlboard.app.db.read_only import check_writable
from rlboard.app.db.submissions import Submission
from rlboard.app.index.runs import Run
from rlboard.app.readers.description import NamedScore, ScoreState
from rlboard.app.readers.tools.own_evaluations import read_evaluations
from rlboard.app.services.evaluations.yardsticks import (
    Entry,
    differences,
    plan_entries,
    surprises,
    wanted_task,
)
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.projects import NO_PROJECT
from rlboard.rundir.atomic import write_in_parallel, write_json
from rlboard.rundir.checkpoints import read_index
from rlboard.rundir.evaluations import PLAN, Plan, Yardstick, folder_prefix, job_name, new_folder_name
from rlboard.rundir.grants import with_copied_code
from rlboard.rundir.layout import write_new_run
from rlboard.rundir.lease import kill_workers
from rlboard.rundir.status import now, record_end, status_or_none
from rlboard.spec.evaluations import EvaluationRequest, split_metric
from rlboard.spec.resources import Needs
from rlboard.spec.validation import quote
from rlboard.wording import some_of

log = logging.getLogger("rlboard")


@dataclass(frozen=True)
class RunScore:
    """One run's part in an evaluation."""

    run: str
    state: ScoreState
    scores: dict[str, float]
    error: str | None


@dataclass(frozen=True)
class NamedEvaluation:
    """A name, the task of one environment that it stands for, and the runs that are scored on it."""

    name: str
    env: str | None
    task: Yardstick
    runs: list[RunScore]


@dataclass(frozen=True)
class QueuedEvaluation:
    """The task that a request came to, and its runs. Each has its progress under `evaluations`."""

    name: str
    env: str | None
    task: Yardstick
    runs: list[Run]
    warnings: list[str]


def list_evaluations(runs: Iterable[Run]) -> list[NamedEvaluation]:
    """The evaluations that these runs have a part in, by environment and name."""
    found: dict[tuple[str, str, str], list[tuple[Run, NamedScore]]] = defaultdict(list)
    for run in runs:
        for score in run.evaluations:
            found[run.env or "", score.name, score.task.id].append((run, score))
    return [
        NamedEvaluation(
            name,
            env,
            parts[0][1].task,
            [RunScore(run.id, score.state, score.scores, score.error) for run, score in parts],
        )
        for (env, name, _), parts in sorted(found.items())
    ]


def why_not_scorable(workspace: Workspace, run: Run) -> str | None:
    """Why a run cannot be scored again, in words that follow its id. None if it can."""
    if run.is_script:
        return "is a script's, whose weights rlboard cannot load"
    if not run.can.make_env:
        return "was not trained by rlboard, which cannot load its weights"
    if not workspace.data.holds(run.path) or Path(run.path).name != run.id:
        return "is not in the data folder under its own id, and so is read-only"
    if run.state != "finished":
        return f"is {run.state}, and only a finished run can be scored again"
    return None if run.best or run.baseline else "has saved no weights"


def _scorable_runs(workspace: Workspace, run_ids: Iterable[str]) -> list[Run]:
    runs, refused = [], defaultdict(list)
    for run_id in dict.fromkeys(run_ids):
        try:
            runs.append(workspace.current_run(run_id))
        except NotFound as error:
            raise NotFound(f"runs: {error}") from error
        if cause := why_not_scorable(workspace, runs[-1]):
            refused[cause].append(run_id)
    if refused:
        causes = (f"{'each of ' * (len(ids) > 1)}{some_of(ids)} {cause}" for cause, ids in refused.items())
        raise WrongState(f"runs: {'; '.join(causes)}")
    if len(envs := {str(run.env) for run in runs}) > 1:
        raise InvalidInput("runs", f"should be of one environment, and are of {some_of(sorted(envs))}")
    return runs


def _peers(workspace: Workspace, runs: Sequence[Run]) -> list[Run]:
    """The runs among which a name stands for one task: those of the same environment and projects."""
    projects = {run.project for run in runs}
    return [run for run in workspace.index.runs() if run.env == runs[0].env and run.project in projects]


def _holders(runs: Iterable[Run], name: str) -> list[tuple[Path, NamedScore]]:
    """The folders of the runs with a score of this name, each with that score, the newest first."""
    found = [(Path(run.path), score) for run in runs for score in run.evaluations if score.name == name]
    return sorted(found, key=lambda pair: pair[1].created_at, reverse=True)


def _check_not_logged(runs: Iterable[Run], name: str) -> None:
    for run in runs:
        if not run.can.make_env:
            for key in run.keys:
                if (parts := split_metric(key)) and parts[0] == name:
                    raise InvalidInput("name", f"is taken, since {run.id} logs a metric {quote(key)}")


def _catch_up(workspace: Workspace, change: Change, name: str) -> None:
    """Read what another process has just queued or deleted under this name."""
    queued = jobs.runs_with_evaluation(change.connection, folder_prefix(name))
    known = {run.id for run in workspace.index.runs() if run.named_score(name)}
    for run_id in queued ^ known:
        workspace.index.refresh_files(run_id)


def _check_same_task(runs: Iterable[Run], name: str, yardstick: Yardstick) -> None:
    """Refuse a name that stands for another task. The caller holds the queue's lock."""
    by_project: dict[str | None, list[Run]] = defaultdict(list)
    for run in runs:
        by_project[run.project].append(run)
    for _, score in (pair for peers in by_project.values() for pair in _holders(peers, name)[:1]):
        if score.task.id != yardstick.id:
            raise WrongState(
                f"name: {name} stands for another task, and here {differences(score.task, yardstick)}; "
                f"choose another name, or delete the evaluation {name} and score its runs again"
            )


def _discard(change: Change, folders: Sequence[Path]) -> None:
    if folders:
        jobs.forget(change.connection, list(map(job_name, folders)))
        kill_workers(*folders)
        change.files.remove(*folders)


def _best_weights(entry: Entry) -> tuple[int, str]:
    """The step and the checksum of what is to be scored."""
    if entry.run.baseline:
        return 0, ""
    if (best := read_index(entry.folder).find("best")) is None:
        raise WrongState(f"runs: {entry.run.id} has saved no weights")
    return best.step, best.sha256


def _queue(workspace: Workspace, change: Change, name: str, task: Yardstick, entries: list[Entry]) -> None:
    """Queue the runs that neither have this score of their best weights nor are due to get it."""
    active = jobs.active_run_ids(change.connection)
    new: dict[Path, tuple[Entry, Plan]] = {}
    replaced: list[Path] = []
    for entry in entries:
        step, sha256 = _best_weights(entry)
        scores = read_evaluations(entry.folder, [])
        same = {entry.folder / old.folder: old for old in scores if (old.name, old.sha256) == (name, sha256)}
        if not any(
            old.task.id == task.id and (old.scores or (old.is_pending and job_name(folder) in active))
            for folder, old in same.items()
        ):
            replaced += same
            plan = Plan(name, task, step, sha256, entry.run.step, now())
            new[entry.folder / new_folder_name(name)] = entry, plan
    if not new:
        return
    workspace.limits.check_queue(jobs.count_waiting(change.connection), len(new))
    _discard(change, replaced)
    change.files.keep(*new)

    def write(folder: Path) -> None:
        hidden, (entry, plan) = change.files.aside(folder), new[folder]
        write_new_run(hidden, entry.config.model_dump())
        write_json(hidden / PLAN, plan)
        hidden.rename(folder)

    write_in_parallel(write, new)
    # One policy plays one environment, on the CPU, whatever the run needed to train.
    needs = {
        job_name(folder): Needs("cpu", env_seconds=entry.config.resources.env_seconds)
        for folder, (entry, _) in new.items()
    }
    jobs.enqueue(change.connection, needs)


def queue_evaluation(
    workspace: Workspace, request: EvaluationRequest, idempotency_key: str | None = None
) -> QueuedEvaluation:
    """Queue each run's best weights to play the request's task: all of the runs, or none."""
    name, runs = request.name, _scorable_runs(workspace, request.runs)
    env, run_ids = runs[0].env, [run.id for run in runs]
    peers = _peers(workspace, runs)
    _check_not_logged(peers, name)
    earlier = next((folder / score.folder for folder, score in _holders(peers, name)), None)
    task = wanted_task(request, runs, earlier)
    yardstick, entries = plan_entries(workspace, runs, task)
    warnings = list(surprises(entries, task))
    check_writable(workspace.database)
    configs = with_copied_code(workspace.data, (entry.config for entry in entries))
    entries = [entry._replace(config=config) for entry, config in zip(entries, configs, strict=True)]
    submission = Submission(idempotency_key, ["evaluation", request.model_dump()])
    with workspace.changing() as change:
        if not submission.earlier_runs(change.connection):
            # Again, now that no other request can come between. Another process may have just used the name.
            _scorable_runs(workspace, run_ids)
            _catch_up(workspace, change, name)
            _check_same_task(_peers(workspace, runs), name, yardstick)
            submission.remember(change.connection, run_ids)
            _queue(workspace, change, name, yardstick, entries)
    log.info("the evaluation %s was asked for, of %s", name, some_of(run_ids))
    runs = []
    for run_id in run_ids:
        workspace.index.refresh_files(run_id)
        with suppress(NotFound):
            runs.append(workspace.index.run(run_id))
    return QueuedEvaluation(name, env, yardstick, runs, warnings)


def take_from_queue(workspace: Workspace, folder: Path) -> bool:
    """Remove an evaluation's job, so that the caller can score it. False if a worker has taken it first."""
    with workspace.changing() as change:
        job = jobs.lock_active(change.connection, job_name(folder))
        if job is None or job.state != "queued":
            return False
        jobs.forget(change.connection, [job.run_id])
        return True


def delete_evaluation(
    workspace: Workspace, name: str, env: str | None = None, project: str | None = None
) -> None:
    """Delete an evaluation's scores, and end those that are pending. The name is then free."""
    with workspace.changing() as change:
        _catch_up(workspace, change, name)
        runs = [
            run
            for run in workspace.index.snapshot(project).runs.values()
            if env in (None, run.env) and workspace.data.holds(run.path) and run.named_score(name)
        ]
        if not runs:
            raise NotFound(f"there is no evaluation {quote(name)}" + (f" of {quote(env)}" if env else ""))
        if len(envs := {str(run.env) for run in runs}) > 1:
            raise InvalidInput(
                "env", f"is required, since {some_of(sorted(envs))} each have one of this name"
            )
        if len(projects := {run.project or NO_PROJECT for run in runs}) > 1:
            raise InvalidInput("project", f"is required, since it scores runs of {name_projects(projects)}")
        folders = [Path(run.path) for run in runs]
        scores = [(folder, score) for folder in folders for score in read_evaluations(folder, [])]
        _discard(change, [folder / score.folder for folder, score in scores if score.name == name])
    log.info("the evaluation %s was deleted", name)
    for run in runs:
        workspace.index.refresh_files(run.id)


def fail_evaluations_without_jobs(workspace: Workspace) -> None:
    """Fail the evaluations that would wait for ever, as after the database was lost or a run was copied."""
    runs = [run for run in workspace.index.runs() if run.evaluations and workspace.data.holds(run.path)]
    waiting = [Path(run.path, score.folder) for run in runs for score in run.evaluations if score.is_pending]
    if not waiting:
        return
    with workspace.changing() as change:
        active = jobs.active_run_ids(change.connection)
        for folder in waiting:
            status = status_or_none(folder)
            if job_name(folder) not in active and (status is None or status.state in ("queued", "running")):
                with suppress(FileNotFoundError):
                    record_end(folder, "failed", "the queue has no job for it; ask for it again")
    for folder in waiting:
        workspace.index.refresh(folder.parent.name)
