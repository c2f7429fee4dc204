"""A small real comparison, for a first look at the dashboard."""

import threading

from rlboard.app.index.runs import Run
from rlboard.app.services.catalogue import demo_specs
from rlboard.app.services.runs import RunService
from rlboard.queries import RunQuery

_queueing = threading.Lock()


def queue_demo(runs: RunService) -> list[Run]:
    """While any run is tagged `demo`, those are given and none is added."""
    with _queueing:
        return runs.find(RunQuery(tag="demo")) or [run for spec in demo_specs() for run in runs.submit(spec)]
