"""How long a run still has to train."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.app.index.index import Index
from rlboard.app.index.runs import Run
from rlboard.spec.metrics import PHASE_SECONDS, PHASES

_RESTARTS = ("resume", "recover", "extend")
_OFTEN_LOGGED = ("steps_per_second", "train_return")


def _times_of_rows(index: Index, run: Run) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's step and time. A run that has compiled kernels is timed by its phases, which omit that."""
    if run.compile_seconds:
        phases = index.series([(run.id, PHASE_SECONDS + phase) for phase in PHASES])
        rows = min(len(phase.step) for phase in phases)
        return phases[0].step[:rows], np.sum([phase.value[:rows] for phase in phases], axis=0)
    key = next((key for key in _OFTEN_LOGGED if key in run.keys), run.metric or run.keys[0])
    [series] = index.series([(run.id, key)])
    return series.step, series.time


def seconds_left(index: Index, run: Run) -> float | None:
    """Estimate a run's remaining time. None unless it is running, has a budget, and has two timed rows.

    The speed is taken from the rows in the last tenth of the budget, which takes in two evaluations by
    default. Rows from before it last restarted are left out, since the wait between says nothing of its
    speed.
    """
    if run.state != "running" or not run.steps or not run.keys:
        return None
    step, time = _times_of_rows(index, run)
    restart = max((event.step or 0 for event in run.events if event.kind in _RESTARTS), default=-1)
    counts = np.isfinite(time) & (step > restart)
    step, time = step[counts], time[counts]
    if len(step) < 2:
        return None
    first = min(int(np.searchsorted(step, step[-1] - run.steps // 10)), len(step) - 2)
    steps, seconds = int(step[-1] - step[first]), float(time[-1]) - float(time[first])
    if steps <= 0 or seconds <= 0:
        return None
    left = max(run.steps - run.step, 0) * seconds / steps
    return left if math.isfinite(left) else None
