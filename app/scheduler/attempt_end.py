"""Recording how an attempt has ended, in the queue and in the run's folder together."""

import logging
from pathlib import Path

from sqlalchemy import Engine

from rlboard.app.db import jobs
from rlboard.app.db.changes import keep_or_undo
from rlboard.app.db.jobs import Job
from rlboard.app.scheduler.config import FailureConfig
from rlboard.rundir.checkpoints import state_steps
from rlboard.rundir.disk import is_out_of_space
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.lease import is_folder_gone, kill_workers
from rlboard.rundir.notices import post_notice
from rlboard.rundir.population import is_held
from rlboard.rundir.status import State, Status, record_end, record_waiting, status_or_none

AT_REST = ("paused", "finished", "failed", "cancelled")
"""States in which the run's folder overrules its job, which may come from an older backup of the database."""
FOLDER_GONE = "its folder was removed or moved"

log = logging.getLogger("rlboard")


def _after_loss(folder: Path, job: Job) -> dict[str, int]:
    """The job's counters after an interruption. A new full checkpoint restarts the count in a row."""
    step = max(state_steps(folder), default=0)
    in_a_row = 1 if step > job.lost_at_step else job.lost_in_a_row + 1
    return {"times_lost": job.times_lost + 1, "lost_in_a_row": in_a_row, "lost_at_step": step}


def _stands(status: Status, job: Job) -> bool:
    """Whether the state in the run's folder is final. A pause is not, if a cancel has come since."""
    return status.state in AT_REST and not (status.state == "paused" and job.cancel_requested)


def _next_state(
    job: Job, failures: FailureConfig, cause: str | None, lost: bool, hopeless: bool
) -> tuple[State, str | None]:
    """The state of a run whose worker did not record an end, and the cause to show with it."""
    if job.cancel_requested or job.pause_requested:
        state: State = "cancelled" if job.cancel_requested else "paused"
        return state, cause if lost else None
    if lost and (reason := failures.why_give_up(job.lost_in_a_row, job.times_lost)):
        return "failed", f"{cause}, and {reason}"
    return "failed" if hopeless else "queued", cause


def _record(folder: Path, state: State, cause: str | None) -> None:
    """Write the state to the folder. A full disk raises, so that the job stays and this is tried again."""
    try:
        if state in ("queued", "paused"):
            record_waiting(folder, state, cause)
        else:
            record_end(folder, state, cause if state == "failed" else None)
    except OSError as error:
        if is_out_of_space(error):
            raise
        log.warning("%s: its state could not be written: %s", folder.name, error)


def end_attempt(
    data: DataFolder,
    database: Engine,
    failures: FailureConfig,
    job: Job,
    cause: str | None,
    lost: bool,
    hopeless: bool,
) -> None:
    """Kill what is left of an attempt, and queue its run again, unless it has ended, is to stop or failed.

    An attempt that was `lost` counts against the run's retries, and a `hopeless` one fails the run at once.
    """
    keep_or_undo(data, database)
    folder = data.runs / job.run_id
    if ended_segment := is_held(folder):
        cause, lost = None, False
    with database.begin() as connection:
        # From here the row is locked, so no command or claim can come between it and the file.
        changes = _after_loss(folder, job) if lost else {"state": job.state}
        current = jobs.change(connection, job, **changes)
        if current is None:
            return
        kill_workers(folder)
        status = status_or_none(folder)
        state: State
        if is_folder_gone(folder):
            state, cause = "failed", FOLDER_GONE
            post_notice(data, job.run_id, f"Run {job.run_id} has been ended, because {cause}.")
        elif status and _stands(status, current):
            state, cause = status.state, status.error
        else:
            state, cause = _next_state(current, failures, cause, lost, hopeless)
            _record(folder, state, cause)
        held = ended_segment and state == "queued"
        jobs.change(connection, current, state=jobs.HELD if held else state)
    level = logging.WARNING if state == "failed" or (lost and cause) else logging.INFO
    log.log(logging.DEBUG if held else level, "%s %s%s", job.run_id, state, f": {cause}" if cause else "")
