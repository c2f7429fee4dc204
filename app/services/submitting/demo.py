"""The demo: a small real comparison, for a first look at the dashboard."""

import threading

from rlboard.app.index.runs import Run
from rlboard.app.services.runs.runs import RunService
from rlboard.app.services.submitting.catalogue import demo_specs
from rlboard.app.services.submitting.submit import submit_runs
from rlboard.app.services.workspace import Workspace
from rlboard.queries import RunQuery

_queueing = threading.Lock()


def queue_demo(workspace: Workspace) -> list[Run]:
    """Queue the demo's runs. If any runs are tagged `demo` already, return those instead."""
    with _queueing:
        existing = RunService(workspace).find(RunQuery(tag="demo"))
        return existing or [run for spec in demo_specs() for run in submit_runs(workspace, spec)]
