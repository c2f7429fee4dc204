"""Pausing, cancelling and resuming runs within a change: one for a user, or many for a sweep or a study."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from sqlalchemy import Connection

from rlboard.app.db import jobs
from rlboard.app.db.changes import Change
from rlboard.app.db.jobs import Job
from rlboard.errors import WrongState
from rlboard.rundir.atomic import refresh_folder, write_in_parallel
from rlboard.rundir.commands import add_command, withdraw_extension
from rlboard.rundir.config import read_run_config
from rlboard.rundir.layout import COMMANDS, STATUS, DataFolder
from rlboard.rundir.lease import kill_workers
from rlboard.rundir.status import State, current_status, record_end, record_waiting, status_or_none
from rlboard.spec.limits import Limits
from rlboard.spec.resources import Needs
from rlboard.usercode.record import Code

StopKind = Literal["pause", "cancel"]
RunJobs = Mapping[Path, Job | None]
"""Runs' folders, each with its job if that has not ended. The jobs' rows are locked."""


def _is_training(folder: Path, job: Job | None, silent: list[Job]) -> bool:
    """Whether a live supervisor holds the run, and so will stop it on request."""
    if job is None or job.state != "running" or job in silent:
        return False
    status = status_or_none(folder)
    return not (status and status.supervisor and status.supervisor.is_gone())


def _was_asked(job: Job | None, kind: StopKind) -> bool:
    return job is not None and (job.cancel_requested if kind == "cancel" else job.pause_requested)


def state_in_folder(folder: Path) -> State:
    """A run's state as its folder tells it. It is `unknown` if the folder is gone or its status damaged."""
    refresh_folder(folder)
    with suppress(msgspec.MsgspecError, OSError):
        if status := current_status(folder):
            return status.state
        if folder.is_dir():
            return "queued"
    return "unknown"


def _is_running_script(folder: Path, job: Job | None) -> bool:
    with suppress(WrongState):
        return job is not None and job.state == "running" and read_run_config(folder).script
    return False


def lock_stoppable(
    connection: Connection, data: DataFolder, run_ids: Iterable[str], kind: StopKind
) -> RunJobs:
    """Lock these runs' jobs, and return the runs that can be paused or cancelled.

    A script cannot save and go on later, so it can be paused only while it waits.
    """
    run_ids = list(run_ids)
    active = jobs.lock_among(connection, run_ids)
    found = {}
    for run_id in run_ids:
        job, state = active.get(run_id), state_in_folder(data.runs / run_id)
        # One that runs with no job is not in this service's queue.
        is_active = state == "queued" or (state in ("running", "unknown") and job is not None)
        is_being_cancelled = job is not None and job.cancel_requested
        can_stop = (
            (is_active or state == "paused") if kind == "cancel" else is_active and not is_being_cancelled
        )
        if kind == "pause" and _is_running_script(data.runs / run_id, job):
            continue
        if can_stop and (data.runs / run_id).is_dir():
            found[data.runs / run_id] = job
    return found


def stop_runs(change: Change, runs: RunJobs, kind: StopKind) -> None:
    """Pause or cancel runs. One that is training is asked to save and stop, and any other stops at once."""
    silent = jobs.silent_for(change.connection, jobs.LEASE_SECONDS)
    idle = {folder for folder, job in runs.items() if not _is_training(folder, job, silent)}
    state: State = "paused" if kind == "pause" else "cancelled"
    for folder, job in runs.items():
        if job:
            changes = {"state": state} if folder in idle else {f"{kind}_requested": True}
            jobs.change(change.connection, job, **changes)
    kill_workers(*(folder for folder in idle if runs[folder]))
    change.files.keep(*(folder / COMMANDS for folder in runs), *(folder / STATUS for folder in idle))

    def write(folder: Path) -> None:
        if not _was_asked(runs[folder], kind):
            add_command(folder, kind)
        if folder in idle and kind == "pause":
            record_waiting(folder, state)
        elif folder in idle:
            record_end(folder, "finished" if withdraw_extension(folder) else state)

    write_in_parallel(write, runs)


class Restart(NamedTuple):
    """What it takes to queue one paused run again."""

    needs: Needs
    code: Code | None
    """The code that it goes on with, if not the copy that it has."""


def resume_runs(
    change: Change, data: DataFolder, limits: Limits, experiment_id: str, runs: Mapping[str, Restart]
) -> list[str]:
    """Resume those of an experiment's runs that are paused, being paused or without a job, and list them."""
    active = jobs.lock_among(change.connection, runs)
    stopped, stopping = {}, {}
    for run_id, restart in runs.items():
        job, state = active.get(run_id), state_in_folder(data.runs / run_id)
        if state == "paused" or (state == "queued" and job is None):
            stopped[run_id] = restart
        elif job and job.pause_requested and not job.cancel_requested:
            stopping[run_id] = job
    limits.check_queue(jobs.count_waiting(change.connection), len(stopped))
    for job in stopping.values():
        jobs.change(change.connection, job, pause_requested=False)
    # A job may outlast its run's pause, as in a database that was restored from a backup.
    stale = [active[run_id] for run_id in stopped if run_id in active]
    for job in stale:
        jobs.change(change.connection, job, state="paused")
    kill_workers(*(data.runs / job.run_id for job in stale))
    if stopped:
        jobs.enqueue(change.connection, {run_id: run.needs for run_id, run in stopped.items()}, experiment_id)
    resumed = [*stopped, *stopping]
    change.files.keep(
        *(data.runs / run_id / COMMANDS for run_id in resumed),
        *(data.runs / run_id / STATUS for run_id in stopped),
    )

    def write(run_id: str) -> None:
        add_command(data.runs / run_id, "resume", code=stopped[run_id].code if run_id in stopped else None)
        if run_id in stopped:
            record_waiting(data.runs / run_id, "queued")

    write_in_parallel(write, resumed)
    return resumed
