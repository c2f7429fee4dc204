"""Sorts the runs or groups of a figure into panels, one for each task and metric, up to what it can show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rlboard.app.analytics.baselines.rows import level_key
from rlboard.app.analytics.figures.wording import first_few, shorten
from rlboard.app.index.grouping.groups import Group, GroupMember
from rlboard.app.index.grouping.labels import make_distinct
from rlboard.app.index.grouping.tasks import TaskGroups
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.wording import count

Drawn = Group | GroupMember
"""What a curve is of: a configuration's seeds, or one run."""

MOST_PANELS = 12
MOST_CURVES = 200
_MOST_LABELS_IN_A_PANEL, _MOST_LABELS = 20, 40
_MOST_RUNS_TOLD_APART = 8


def members_of(drawn: Drawn) -> list[GroupMember]:
    return list(drawn.members.values()) if isinstance(drawn, Group) else [drawn]


def run_of(drawn: Drawn) -> Run:
    """The run itself, or one that stands for the group."""
    return drawn.first.run if isinstance(drawn, Group) else drawn.run


@dataclass
class PlannedPanel:
    """The curves of one metric on one task, each with its label."""

    task: TaskGroups
    key: str
    curves: list[tuple[str, Drawn]] = field(default_factory=list)


def _default_key(drawn: Drawn) -> str:
    return (drawn.preferred_return if isinstance(drawn, Group) else drawn.run.metric) or "train_return"


def _by_task(snapshot: Snapshot, selected: Sequence[Drawn]) -> list[tuple[TaskGroups, list[Drawn]]]:
    """What is drawn on each task. Beside trained runs a baseline is a level, and so is not among these."""
    envs = dict.fromkeys(run_of(drawn).env for drawn in selected)
    tasks = [task for env in envs for task in snapshot.envs[env].tasks()]
    places = {group: place for place, task in enumerate(tasks) for group in task.all_ids}
    found: dict[int, list[Drawn]] = {}
    for drawn in selected:
        found.setdefault(places[run_of(drawn).group], []).append(drawn)
    return [
        (tasks[place], [drawn for drawn in on_task if not run_of(drawn).baseline] or on_task)
        for place, on_task in found.items()
    ]


def _labels(snapshot: Snapshot, on_task: Sequence[Drawn], names: Mapping[str, str]) -> list[str]:
    """A label for each curve. Of many runs, those of one configuration share theirs, as on the pages."""
    owners, labels = [], {}
    for drawn in on_task:
        run = run_of(drawn)
        owner, label = run.group, names.get(run.group) or snapshot.label(run)
        if isinstance(drawn, GroupMember) and run.id in names:
            owner, label = run.id, names[run.id]
        elif isinstance(drawn, GroupMember) and len(on_task) <= _MOST_RUNS_TOLD_APART:
            owner, label = run.id, label if run.seed is None else f"{shorten(label, 60)}, seed {run.seed}"
        owners.append(owner)
        labels[owner] = label
    distinct = make_distinct(labels)
    return [distinct[owner] for owner in owners]


def _has_logged(drawn: Drawn, key: str) -> bool:
    return any(level_key(member, key) in member.run.keys for member in members_of(drawn))


def _within_limits(panels: Sequence[PlannedPanel]) -> tuple[list[PlannedPanel], list[str]]:
    """Keep the first panels and curves, as many as can be told apart, and say what is left out."""
    kept, warnings = [], []
    in_legend: set[str] = set()
    left_out: list[str] = []
    most_curves = MOST_CURVES // max(len(panels[:MOST_PANELS]), 1)
    for panel in panels[:MOST_PANELS]:
        shown = PlannedPanel(panel.task, panel.key)
        in_panel: set[str] = set()
        for label, drawn in panel.curves:
            has_look = len(in_panel | {label}) <= _MOST_LABELS_IN_A_PANEL
            has_look = has_look and (len(in_legend | {label}) <= _MOST_LABELS or not in_panel)
            if has_look and len(shown.curves) < most_curves:
                shown.curves.append((label, drawn))
                in_panel.add(label)
                in_legend.add(label)
            else:
                left_out.append(label)
        kept.append(shown)
    if left_out:
        names = first_few(list(dict.fromkeys(left_out)))
        warnings.append(f"Left out for lack of room, {count(len(left_out), 'curve')}: {names}.")
    if rest := [f"{panel.key} on {panel.task.task.label}" for panel in panels[MOST_PANELS:]]:
        warnings.append(f"Left out for lack of room, {count(len(rest), 'panel')}: {first_few(rest)}.")
    return kept, warnings


def plan_panels(
    snapshot: Snapshot, selected: Sequence[Drawn], keys: Sequence[str], names: Mapping[str, str]
) -> tuple[list[PlannedPanel], list[str]]:
    """The panels to draw, and warnings about what is not. With no `keys`, each curve is its ranked metric."""
    panels: list[PlannedPanel] = []
    absent: dict[str, list[str]] = {}
    for task, on_task in _by_task(snapshot, selected):
        by_key: dict[str, PlannedPanel] = {key: PlannedPanel(task, key) for key in keys}
        for label, drawn in zip(_labels(snapshot, on_task, names), on_task, strict=True):
            for key in keys or [_default_key(drawn)]:
                if _has_logged(drawn, key):
                    by_key.setdefault(key, PlannedPanel(task, key)).curves.append((label, drawn))
                else:
                    absent.setdefault(key, []).append(label)
        panels += [panel for panel in by_key.values() if panel.curves]
    kept, warnings = _within_limits(panels)
    if absent:
        labels = list(dict.fromkeys(label for labels in absent.values() for label in labels))
        warnings.append(f"No {first_few(list(absent))} was logged by {first_few(labels)}.")
    return kept, warnings
