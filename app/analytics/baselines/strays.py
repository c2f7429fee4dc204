"""Warnings of baselines that are on a board with no trained run, while their environment has some."""

from rlboard.app.index.grouping.tasks import EnvTask, TaskGroups
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import PlayedOn

_MOST_NAMED = 3


def _how_it_differs(ours: EnvTask, theirs: EnvTask) -> str:
    if ours.is_version_of(theirs):
        return (
            "its environment's code or data differ. If that makes no difference, as when only a rule was "
            "added to the environment's file, merge the two versions"
        )
    return f"it is on {ours.label}, and they are on {theirs.label}. Submit it again, like one of those runs"


def _warning(snapshot: Snapshot, group: str, ours: TaskGroups, theirs: TaskGroups) -> str:
    name = snapshot.groups[group].first.run.name
    difference = _how_it_differs(ours.task, theirs.task)
    return f"The baseline {name} is not on the board of the trained runs: {difference}."


def why_alone(snapshot: Snapshot, run: Run) -> list[str]:
    """A warning if this baseline meets no trained run, in training or in the test, while there are some."""
    for tested in (False, True):
        tasks = snapshot.envs[run.env].tasks(tested) if run.env in snapshot.envs else []
        ours = next((task for task in tasks if run.group in task.baselines), None)
        trained = [task for task in tasks if task.groups]
        if ours and trained and not ours.groups:
            nearest = max(trained, key=lambda task: task.task.is_version_of(ours.task))
            if tested:
                difference = _how_it_differs(ours.task, nearest.task)
                return [f"The baseline {run.name} does not play the trained runs' test: {difference}."]
            return [_warning(snapshot, run.group, ours, nearest)]
    return []


def stray_warnings(snapshot: Snapshot, task: EnvTask, tested: PlayedOn) -> list[str]:
    """For a board of trained runs, the baselines that missed it and have not been submitted again."""
    tasks = snapshot.envs[task.env].tasks(tested)
    here = next((other for other in tasks if other.task.id == task.id), None)
    if here is None or not here.groups:
        return []
    present = {snapshot.groups[group].first.run.algorithm for group in here.baselines}
    return [
        _warning(snapshot, group, other, here)
        for other in tasks
        if not other.groups
        for group in other.baselines
        if snapshot.groups[group].first.run.algorithm not in present
    ][:_MOST_NAMED]
