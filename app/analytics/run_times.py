"""How fast runs have trained here, and how many at once."""

from collections.abc import Iterable
from datetime import datetime
from statistics import median

from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot

_RECENT_RUNS = 50


def run_seconds(run: Run) -> float | None:
    """How long a finished run took, if it was trained in one go. Compiling kernels is left out."""
    is_unbroken = not any(event.kind in ("pause", "resume", "recover", "extend") for event in run.events)
    if not (run.state == "finished" and run.can.queue and is_unbroken and run.started_at and run.finished_at):
        return None
    taken = datetime.fromisoformat(run.finished_at) - datetime.fromisoformat(run.started_at)
    return max(0.0, taken.total_seconds() - run.compile_seconds)


def seconds_per_step(runs: Iterable[Run]) -> float | None:
    """The median pace of those that have finished, evaluations and tests included."""
    paces = [
        seconds / run.step for run in runs if run.step and not run.search and (seconds := run_seconds(run))
    ]
    return median(paces) if paces else None


def workers_seen(snapshot: Snapshot) -> int:
    """How many runs train side by side here: the most that have done so lately."""
    started = [run for run in snapshot.runs.values() if run.can.queue and run.started_at]
    ended = [run for run in started if run_seconds(run)]
    recent = sorted(ended, key=lambda run: run.started_at or "")[-_RECENT_RUNS:]
    spans = [(run.started_at or "", run.finished_at or "") for run in recent]
    overlaps = (sum(start <= moment < end for start, end in spans) for moment, _ in spans)
    return max(1, *overlaps, sum(run.state == "running" for run in started))
