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
from rlboard.rundir.status import State, record_end, record_waiting, status_or_none

AT_REST = ("paused", "finished", "failed", "cancelled")
"""For these, the folder's word counts over the job's, which may be from an older backup of the database."""
FOLDER_GONE = "its folder was removed or moved"

log = logging.getLogger("rlboard")


def _after_loss(folder: Path, job: Job) -> dict[str, int]:
    step = max(state_steps(folder), default=0)
    in_a_row = 1 if step > job.lost_at_step else job.lost_in_a_row + 1
    return {"times_lost": job.times_lost + 1, "lost_in_a_row": in_a_row, "lost_at_step": step}


def _record(folder: Path, state: State, cause: str | None) -> None:
    """With no room it raises, so that the job stays as it is and this is tried again."""
    try:
        if state in ("queued", "paused"):
            record_waiting(folder, state, cause)
        else:
            record_end(folder, state, cause if state == "failed" else None)
    except OSError as error:
        if is_out_of_space(error):
            raise
        log.warning("%s: its state could not be written: %s", folder.name, error)


def settle(
    data: DataFolder,
    database: Engine,
    failures: FailureConfig,
    job: Job,
    cause: str | None,
    lost: bool,
    hopeless: bool,
) -> bool:
    """The run is queued again, unless it has ended, is to stop, or is given up on.

    An attempt that was `lost` counts against the run's retries, and a `hopeless` one fails it at once.
    Returns whether the run is at the end of a segment, so that its population may be ready for selection.
    """
    keep_or_undo(data, database)
    folder = data.runs / job.run_id
    if ended_segment := is_held(folder):
        cause, lost = None, False
    with database.begin() as connection:
        # From here the row is locked, so no command or claim can come between it and the file.
        current = jobs.change(connection, job, **(_after_loss(folder, job) if lost else {"state": job.state}))
        if current is None:
            return ended_segment
        kill_workers(folder)
        status = status_or_none(folder)
        state: State = "queued"
        given_up = lost and failures.why_give_up(current.lost_in_a_row, current.times_lost)
        if is_folder_gone(folder):
            state, cause = "failed", FOLDER_GONE
            post_notice(data, job.run_id, f"Run {job.run_id} has been ended, because {cause}.")
        elif (
            status and status.state in AT_REST and not (status.state == "paused" and current.cancel_requested)
        ):
            state, cause = status.state, status.error
        else:
            if current.cancel_requested or current.pause_requested:
                state = "cancelled" if current.cancel_requested else "paused"
                cause = cause if lost else None
            elif given_up or hopeless:
                state, cause = "failed", f"{cause}, and {given_up}" if given_up else cause
            _record(folder, state, cause)
        held = ended_segment and state == "queued"
        jobs.change(connection, current, state=jobs.HELD if held else state)
    level = logging.WARNING if state == "failed" or (lost and cause) else logging.INFO
    log.log(logging.DEBUG if held else level, "%s %s%s", job.run_id, state, f": {cause}" if cause else "")
    return ended_segment
