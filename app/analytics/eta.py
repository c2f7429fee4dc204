"""How long a run still has to train."""

import math

import numpy as np

from rlboard.app.index.index import Index
from rlboard.app.index.runs import Run

_RESTARTS = ("resume", "recover", "extend")
_OFTEN_LOGGED = ("steps_per_second", "train_return")


def seconds_left(index: Index, run: Run) -> float | None:
    """Estimate a run's remaining time. None unless it is running, has a budget, and has two timed rows.

    The speed is taken from the rows in the last tenth of the budget, which takes in two evaluations by
    default. Rows from before it last restarted are left out, since the wait between says nothing of its
    speed.
    """
    if run.state != "running" or not run.steps or not run.keys:
        return None
    key = next((key for key in _OFTEN_LOGGED if key in run.keys), run.metric or run.keys[0])
    [series] = index.series([(run.id, key)])
    restart = max((event.step or 0 for event in run.events if event.kind in _RESTARTS), default=-1)
    step, time, _ = series.select(np.isfinite(series.time) & (series.step > restart))
    if len(step) < 2:
        return None
    first = min(int(np.searchsorted(step, step[-1] - run.steps // 10)), len(step) - 2)
    steps, seconds = int(step[-1] - step[first]), float(time[-1]) - float(time[first])
    if steps <= 0 or seconds <= 0:
        return None
    left = max(run.steps - run.step, 0) * seconds / steps
    return left if math.isfinite(left) else None
