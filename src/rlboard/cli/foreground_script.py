"""Running a declared script in the foreground, for `rlboard train`."""

import sys

from rlboard.app.script_worker.worker import run_in_foreground
from rlboard.processes.identity import ProcessId
from rlboard.rundir.code_copies import keep_copies
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.status import Status, now, write_status
from rlboard.scripts.script import Script
from rlboard.spec.run import RunConfig


def run_script_here(data: DataFolder, run_id: str, config: RunConfig, script: Script) -> None:
    """Write a run's folder, and run its script with the output on standard error."""
    config = config.model_copy(update={"code": keep_copies(data, config.code)})
    data.stage_run(run_id, config.model_dump())
    # Running from the moment that it can be seen, since no queue holds it.
    write_status(data.hidden(run_id), Status("running", now(), worker=ProcessId.current()))
    run_in_foreground(data.reveal_run(run_id), script, echo=sys.stderr.write)
