"""Tasks: an environment with its arguments, its time limit and its code. Only runs of one are compared."""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from rlboard.app.index.grouping.groups import ExperimentOrigin, Group, GroupMember, digest, flat_settings
from rlboard.app.index.grouping.labels import (
    describe_differences,
    label_groups,
    label_runs,
    make_distinct,
    shorten,
)
from rlboard.credentials import without_credentials
from rlboard.queries import PlayedOn
from rlboard.rundir.evaluations import Yardstick
from rlboard.spec.wrappers import wrapped_time_limit
from rlboard.usercode.record import UNRECORDED


@dataclass(frozen=True, slots=True)
class EnvTask:
    """A task: an environment with its arguments and the version of its code. Each has its own leaderboard."""

    id: str
    env: str | None
    env_kwargs: dict[str, Any]
    code: str | None
    """The version of the user's code for the environment, where one is recorded."""
    label: str
    superseded: bool
    """Whether runs have since been submitted with another version of the code."""
    origin: str = ""
    """If the environment is unknown, the words that tell its runs' experiment from unrelated ones.

    For a test on `test_options`, the words that name those, and for an evaluation, its name and episodes.
    For a game that is scored against a rule, the words that name the rule.
    """

    evaluation: str | None = None
    """The name of the evaluation whose task it is, on which runs of any other may be ranked."""

    def is_version_of(self, other: "EnvTask") -> bool:
        """Whether the two differ in nothing but their code."""
        return (self.env, self.env_kwargs, self.origin) == (other.env, other.env_kwargs, other.origin)


@dataclass
class TaskGroups:
    """A task, and the ids of its groups."""

    task: EnvTask
    groups: list[str] = field(default_factory=list)
    fresh: list[str] = field(default_factory=list)
    """The groups that confirm a result on fresh seeds."""
    baselines: list[str] = field(default_factory=list)

    def add(self, group: Group) -> None:
        run = group.first.run
        (self.baselines if run.baseline else self.fresh if run.confirms else self.groups).append(group.id)

    @property
    def all_ids(self) -> list[str]:
        return [*self.groups, *self.fresh, *self.baselines]


def _kwargs(member: GroupMember, tested: bool) -> dict[str, Any]:
    """The arguments of the environment that a run trained on, or with `tested`, that it was tested on."""
    run = member.run
    kwargs = run.env_kwargs
    if not run.can.train:
        # Other programs keep these among their parameters.
        nested = run.params.get("env_kwargs")
        limit = {"max_episode_steps": run.params.get("max_episode_steps")}
        kwargs = limit | (nested if isinstance(nested, dict) else {}) | kwargs
    if limit_by_wrapper := wrapped_time_limit(run.wrappers):
        kwargs = kwargs | {"TimeLimit": limit_by_wrapper}
    held_out = run.evaluation.get("test_env_kwargs") if tested else None
    return without_credentials(kwargs | held_out if isinstance(held_out, dict) else kwargs)


def _test_options(member: GroupMember) -> str:
    """The words that tell a test on `test_options` from one on other episodes."""
    options = member.run.evaluation.get("test_options")
    return f"{len(options):,} test_options #{digest(options)[:6]}" if isinstance(options, list) else ""


def _opponent(member: GroupMember) -> str:
    """The words that tell a game against a rule from one against random play."""
    opponent = member.run.evaluation.get("opponent")
    return f"against {opponent}" if isinstance(opponent, str) else ""


def _code_choice(member: GroupMember, tested: bool) -> tuple[str, str]:
    """When a run was submitted, or last told to go on with the current code; and its version of the code."""
    run = member.run
    changes = [event.at for event in run.events if event.code and member.until is None]
    if run.baseline:
        # The space sorts it before every trained run, whose board a baseline must not fold away.
        return f" {run.created_at}", member.code_of_task(tested)
    # A confirmation repeats older code, and does not make that the current one again.
    return "" if run.confirms else max([run.created_at or "", *changes]), member.code_of_task(tested)


def _origins(groups: Collection[Group]) -> dict[str, str]:
    """For each group with no known environment, the words that tell its experiment from others."""
    origins: dict[str, ExperimentOrigin] = {}
    for group in groups:
        if known := [member.origin for member in group.members.values() if member.origin]:
            origins[group.id] = min(known, key=lambda origin: (not origin.returns, origin))
    returns: dict[str, set[str]] = {}
    for folder, key in origins.values():
        returns.setdefault(folder, set()).update(filter(None, [key]))
    if len(origins) == len(groups) and sum(len(keys) or 1 for keys in returns.values()) < 2:
        return {}
    above = os.path.dirname(os.path.commonpath(list(returns))) if returns else ""
    words = {}
    for group_id, (folder, key) in origins.items():
        words[group_id] = f"in {os.path.relpath(folder, above)}"
        if len(returns[folder]) > 1:
            words[group_id] += f", by {key or min(returns[folder])}"
    return words


def _in_brackets(*phrases: str) -> str:
    return f" ({', '.join(filter(None, phrases))})" if any(phrases) else ""


def _code_words(code: str | None, superseded: bool) -> str:
    return f"code {(code or UNRECORDED)[:10]}" if superseded else ""


class EnvTasks:
    """The tasks of one environment, with the groups in each and their labels.

    It depends only on which runs there are and what they are called, so it outlasts their new points.
    """

    def __init__(self, env: str | None, groups: Mapping[str, Group]) -> None:
        self._env, self._groups = env, groups
        self._tasks: dict[PlayedOn, list[TaskGroups]] = {}
        self.rankings: dict[Hashable, Any] = {}
        """A cache for `analytics/ranking/sorted_rows.py`, whose entries also outlast new points."""

    def tasks(self, tested: PlayedOn = False) -> list[TaskGroups]:
        """The tasks, with the plain one and the newest code first.

        `tested` goes by where the test was played. The name of an evaluation gives one task, with all groups.
        """
        if isinstance(tested, str) and tested not in self.yardsticks:
            tested = False
        if tested not in self._tasks:
            found = [self._evaluated(tested)] if isinstance(tested, str) else self._sort_into_tasks(tested)
            self._tasks[tested] = found
        return self._tasks[tested]

    @cached_property
    def yardsticks(self) -> dict[str, Yardstick]:
        """The task of each evaluation, by its name. If copied runs disagree, it is the newest."""
        runs = (member.run for group in self._groups.values() for member in group.members.values())
        scores = sorted((score for run in runs for score in run.evaluations), key=lambda one: one.created_at)
        return {score.name: score.task for score in scores}

    def _evaluated(self, name: str) -> TaskGroups:
        yardstick = self.yardsticks[name]
        origin = f"{name}: {yardstick.episodes:,} episode{'s' * (yardstick.episodes > 1)}"
        if yardstick.opponent:
            origin += f" against {yardstick.opponent}"
        found = TaskGroups(
            replace(self._task(yardstick.env_kwargs, yardstick.code, False, origin), evaluation=name)
        )
        for group in self._groups.values():
            found.add(group)
        return found

    @cached_property
    def task_of(self) -> dict[str, EnvTask]:
        """For each group, the task that it trains on."""
        return {group: of_task.task for of_task in self.tasks() for group in of_task.all_ids}

    @cached_property
    def mixes_projects(self) -> bool:
        members = (member for group in self._groups.values() for member in group.members.values())
        return len({member.run.project for member in members}) > 1

    @cached_property
    def mixes_units(self) -> bool:
        """Whether its runs' steps count different things."""
        members = (member for group in self._groups.values() for member in group.members.values())
        return len({member.run.step_unit for member in members}) > 1

    @property
    def labels(self) -> dict[str, str]:
        """The label of each group, by its id."""
        return self._labels[0]

    @property
    def settings(self) -> dict[str, str]:
        """For each group, the settings that tell it from the others."""
        return self._labels[1]

    @cached_property
    def run_labels(self) -> dict[str, str]:
        """The label of each run, by its id."""
        labels: dict[str, str] = {}
        for of_task in self.tasks():
            groups = [self._groups[id_] for id_ in of_task.all_ids]
            suffix = self._suffixes[of_task.task.id]
            plain = {group.id: self.labels[group.id].replace(suffix, "") for group in groups}
            labels |= {id_: label + suffix for id_, label in label_runs(groups, plain).items()}
        return labels

    @cached_property
    def _suffixes(self) -> dict[str, str]:
        """For each task, the words that tell it from the environment's others. The plain one needs none."""
        tasks = [of_task.task for of_task in self.tasks()]
        kwargs = {digest(flat_settings(task.env_kwargs)): flat_settings(task.env_kwargs) for task in tasks}
        differences = make_distinct(describe_differences(kwargs))
        suffixes = {}
        for task in tasks:
            arguments = differences[digest(flat_settings(task.env_kwargs))] if task.env_kwargs else ""
            opponent = task.origin if self._env else ""
            suffixes[task.id] = _in_brackets(opponent, arguments, _code_words(task.code, task.superseded))
        return suffixes

    @cached_property
    def _labels(self) -> tuple[dict[str, str], dict[str, str]]:
        labels: dict[str, str] = {}
        settings: dict[str, str] = {}
        for of_task in self.tasks():
            own_labels, own_settings = label_groups(self._groups[id_] for id_ in of_task.all_ids)
            suffix = self._suffixes[of_task.task.id]
            labels |= {id_: own_labels[id_] + suffix for id_ in (*of_task.groups, *of_task.baselines)}
            labels |= {id_: f"{own_labels[id_]}{suffix} (fresh seeds)" for id_ in of_task.fresh}
            settings |= own_settings
        return labels, settings

    def _sort_into_tasks(self, tested: bool) -> list[TaskGroups]:
        origins = _origins(self._groups.values()) if self._env is None else {}
        alike: dict[tuple[str, str], list[Group]] = {}
        for group in self._groups.values():
            kwargs = digest(flat_settings(_kwargs(group.first, tested)))
            origin = origins.get(group.id, "") or (_test_options(group.first) if tested else "")
            origin = ", ".join(filter(None, [_opponent(group.first), origin]))
            alike.setdefault((kwargs, origin), []).append(group)
        families = [self._versions(groups, tested, origin) for (_, origin), groups in alike.items()]
        families.sort(key=lambda versions: (bool(versions[0].task.env_kwargs), versions[0].task.label))
        return [of_task for versions in families for of_task in versions]

    def _versions(self, groups: list[Group], tested: bool, origin: str) -> list[TaskGroups]:
        """The tasks of groups that have the same `env_kwargs`, the newest first."""
        members = (member for group in groups for member in group.members.values())
        history = [_code_choice(member, tested) for member in members if member.run.can.make_env]
        history.sort(reverse=True)
        versions = list(dict.fromkeys(code for _, code in history)) or [""]
        kwargs = flat_settings(_kwargs(groups[0].first, tested))
        tasks = {}
        for code in versions:
            tasks[code] = TaskGroups(self._task(kwargs, code or None, code != versions[0], origin))
        for group in groups:
            task = tasks[_version_of(group, history, tested) if len(versions) > 1 else versions[0]]
            task.add(group)
        return list(tasks.values())

    def _task(self, kwargs: dict[str, Any], code: str | None, superseded: bool, origin: str) -> EnvTask:
        task_id = digest([self._env, kwargs, code, *filter(None, [origin])])
        pairs = " ".join(f"{name}={value}" for name, value in sorted(kwargs.items()))
        shown = pairs if len(pairs) <= 120 else f"{shorten(pairs, 114)} #{task_id[:4]}"
        details = _in_brackets(origin, shown, _code_words(code, superseded))
        label = (self._env or "Unknown environment") + details
        return EnvTask(task_id, self._env, kwargs, code, label, superseded, origin)


def _version_of(group: Group, history: Iterable[tuple[str, str]], tested: bool) -> str:
    """The version of code that a group counts under.

    Another tool's runs record no code, so they go with the version that was current when they began.
    """
    if group.first.run.can.make_env:
        return group.first.code_of_task(tested)
    began = min(member.run.created_at or "" for member in group.members.values())
    for submitted_at, code in history:
        if submitted_at <= began:
            return code
    return code
