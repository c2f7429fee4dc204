"""Reading the progress of an experiment's runs from their jobs and their folders."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from rlboard.app.db import jobs
from rlboard.app.db.jobs import Job
from rlboard.app.db.stopping import state_in_folder
from rlboard.errors import WrongState, summarise
from rlboard.experiments.protocol import RunProgress, Watch
from rlboard.rundir.commands import first_extension
from rlboard.rundir.layout import STATUS
from rlboard.rundir.population import read_segment
from rlboard.rundir.status import status_or_none

FileStamp = tuple[int, int, int] | None
"""What changes whenever a file is replaced or appended to. None if there is no such file."""


def file_stamp(path: Path) -> FileStamp:
    try:
        stat = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return stat.st_ino, stat.st_mtime_ns, stat.st_size


def read_state(folder: Path, job: Job | None, watch: Watch) -> RunProgress:
    """A run's progress without its results. `job` is its job, if that has not ended."""
    if job and job.state == jobs.HELD:
        return RunProgress("held", segment=read_segment(folder))
    # A run that a user has extended had finished, as far as an experiment that scores it is concerned.
    is_extended = watch != Watch() and first_extension(folder) is not None
    if job and not is_extended:
        return RunProgress("running" if job.state == "running" else "queued")
    state = "finished" if is_extended else state_in_folder(folder)
    if state == "unknown":
        if watch != Watch() and folder.is_dir():
            raise WrongState(f"the {STATUS} of {folder.name} is damaged")
        return RunProgress("deleted")
    status = status_or_none(folder)
    stop_reason = status.stop_reason if status else None
    return RunProgress("finished" if state == "pruned" else state, stop_reason=stop_reason)


def _read_progress(folder: Path, job: Job | None, watch: Watch) -> RunProgress:
    progress = read_state(folder, job, watch)
    if not progress.has_ended or progress.state == "deleted" or watch == Watch():
        return progress
    # Imported here, so that a supervisor with nothing to score never loads NumPy.
    from rlboard.experiments.run_results import with_results

    try:
        return with_results(progress, folder, watch)
    except (WrongState, msgspec.MsgspecError) as error:
        if not folder.is_dir():
            return RunProgress("deleted")
        raise WrongState(f"{folder.name} cannot be scored: {summarise(error)}") from error


class _Known(NamedTuple):
    status: FileStamp
    watch: Watch
    progress: RunProgress


class ProgressReader:
    """Reads the progress of one experiment's runs. A run that has ended is read once, unless it changes."""

    def __init__(self, runs: Path) -> None:
        self._runs = runs
        self._ended: dict[str, _Known] = {}

    def read(self, watches: Mapping[str, Watch], active: Mapping[str, Job]) -> list[RunProgress]:
        """The progress of each run in `watches`. `active` has the jobs that have not ended."""
        return [self._read(run_id, active.get(run_id), watch) for run_id, watch in watches.items()]

    def _read(self, run_id: str, job: Job | None, watch: Watch) -> RunProgress:
        folder, known = self._runs / run_id, self._ended.pop(run_id, None)
        status = file_stamp(folder / STATUS)
        if known and job is None and status and (known.status, known.watch) == (status, watch):
            progress = known.progress
        else:
            progress = _read_progress(folder, job, watch)
        if progress.has_ended:
            self._ended[run_id] = _Known(status, watch, progress)
        return progress

    def is_unchanged(self, run_id: str, before: RunProgress, job: Job | None, watch: Watch) -> bool:
        """Whether a run that had ended or was held, when it was last read, still is as it was."""
        folder = self._runs / run_id
        if before.state == "held":
            return read_state(folder, job, watch) == before
        if job is None and self._ended[run_id].status == file_stamp(folder / STATUS):
            return before.state != "deleted" or not folder.is_dir() or state_in_folder(folder) == "unknown"
        # An extension rewrites the status as it trains, and changes nothing for the experiment.
        return before.state == "finished" and first_extension(folder) is not None
