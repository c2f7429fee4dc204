"""What is marked on a chart beside its curves: baselines' levels, and the events of a run."""

from collections.abc import Iterable, Sequence

from rlboard.app.analytics.baselines.rows import info_mismatch, level_of
from rlboard.app.index.grouping.groups import Group
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot

_MOST_EVENTS = 30


def baseline_levels(
    snapshot: Snapshot, baselines: Iterable[Group], key: str, beside: Sequence[Group]
) -> list[tuple[Group, float]]:
    """Each baseline's value of a metric, if it measures that as the groups `beside` it do."""
    levels = ((group, level_of(snapshot, group, key)) for group in baselines)
    return [
        (group, value)
        for group, value in levels
        if value is not None and not info_mismatch(key, group, beside)
    ]


def run_events(run: Run) -> list[tuple[int, str]]:
    """Each step at which an event or a scheduled change took effect, with a label.

    A run that was paused or cancelled while queued is marked at its last step.
    """
    labels: dict[int, list[str]] = {}
    for event in run.events:
        stopped = event.kind in ("pause", "cancel") and run.state != "running"
        step = run.step if event.step is None and stopped else event.step
        if step:
            had_failed = event.kind == "resume" and event.cause
            labels.setdefault(step, []).append(f"failed, {event.label}" if had_failed else event.label)
    for change in run.schedule:
        if change["step"] <= run.step:
            labels.setdefault(change["step"], []).append("schedule")
    return [(step, ", ".join(dict.fromkeys(texts))) for step, texts in labels.items()][-_MOST_EVENTS:]
