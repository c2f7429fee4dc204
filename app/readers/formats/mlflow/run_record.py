"""What MLflow records of a run, which is the same in its folders and in its database."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.formats.limits import MAX_STEP, first_few
from rlboard.app.readers.protocol import Series
from rlboard.app.readers.values import to_literal, to_text
from rlboard.credentials import hide_credentials
from rlboard.numeric import to_number
from rlboard.rundir.status import State

# Folders have the number, and databases the name.
_STATES: dict[str, State] = {
    **dict.fromkeys(("1", "RUNNING"), "running"),
    **dict.fromkeys(("2", "SCHEDULED"), "queued"),
    **dict.fromkeys(("3", "FINISHED"), "finished"),
    **dict.fromkeys(("4", "FAILED"), "failed"),
    **dict.fromkeys(("5", "KILLED"), "cancelled"),
}


class MlflowRun(NamedTuple):
    """A run as MLflow records it, without its metrics."""

    name: str | None
    experiment: str | None
    params: dict[str, Any]
    """The parameters by MLflow's keys, in which `/` and `.` are ordinary characters."""
    tags: dict[str, str]
    """The tags, including MLflow's own, which start with `mlflow.`."""
    state: State
    """A run whose process was killed says `running` for ever."""
    started: float | None
    deleted: bool
    problems: list[str]


def make_run(
    facts: Mapping[str, Any], params: Mapping[str, str], tags: dict[str, str], problems: list[str]
) -> MlflowRun:
    """Build a run's record. `facts` has the keys of its `meta.yaml`, and the name of its `experiment`."""
    milliseconds = to_number(facts.get("start_time"))
    name = facts.get("run_name") or tags.get("mlflow.runName") or facts.get("name")
    return MlflowRun(
        name=to_text(name),
        experiment=to_text(facts.get("experiment")),
        params=hide_credentials({key: to_literal(params[key]) for key in sorted(params)}),
        tags=hide_credentials(tags),
        state=_STATES.get(str(facts.get("status")), "unknown"),
        started=milliseconds / 1000 if milliseconds and 0 < milliseconds < MAX_STEP else None,
        deleted=facts.get("lifecycle_stage") == "deleted",
        problems=first_few(problems),
    )


def to_series(points: NDArray[np.float64]) -> Series:
    """Convert rows of milliseconds, value and step. A database stores infinity as the largest double."""
    milliseconds, value, step = points.T
    time = np.where(np.isfinite(milliseconds), milliseconds / 1000, np.nan)
    return Series(step.astype(np.int64), time, np.where(np.abs(value) < np.finfo(float).max, value, np.nan))
