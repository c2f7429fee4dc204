"""The runs as they were at one moment. Everything that lists, ranks or draws them works from one of these."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from rlboard.app.index.grouping.groups import Group, GroupMember
from rlboard.app.index.grouping.tasks import EnvTasks
from rlboard.app.index.runs import Run
from rlboard.app.index.studies import StudyPlace
from rlboard.app.readers.protocol import Series
from rlboard.errors import NotFound
from rlboard.projects import NO_PROJECT
from rlboard.spec.validation import quote

SeriesReader = Callable[[Sequence[tuple[str, str]]], list[Series]]
"""Gives the points for each pair of run id and key. A series is empty if there is no such run or key."""


def find_run(runs: Mapping[str, Run], run_id: str) -> Run:
    if run := runs.get(run_id):
        return run
    raise NotFound(f"there is no run {quote(run_id)}")


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The runs, groups and tasks of one moment.

    It never changes, so it needs no lock. The exception is `series`, which may give points that were logged
    since.
    """

    runs: Mapping[str, Run]
    groups: Mapping[str, Group]
    envs: Mapping[str | None, EnvTasks]
    series: SeriesReader
    project: str | None = None
    """The project whose runs it has, or `NO_PROJECT`. None if it has every run."""
    studies: Sequence[StudyPlace] = ()
    """The studies that its runs belong to. Their records are read when asked for, and so may be newer."""

    @cached_property
    def groups_of_sweeps(self) -> dict[str, set[str]]:
        """For each sweep, the groups that its runs are in."""
        groups: dict[str, set[str]] = {}
        for run in self.runs.values():
            if run.sweep:
                groups.setdefault(run.sweep, set()).update([run.group, *run.earlier_groups])
        return groups

    def run(self, run_id: str) -> Run:
        return find_run(self.runs, run_id)

    def group(self, group_id: str, field: str) -> Group:
        """The group with this id. `field` names the request's parameter in the error."""
        if group_id not in self.groups:
            raise NotFound(f"{field}: there is no group {quote(group_id)}")
        return self.groups[group_id]

    def member(self, run: Run) -> GroupMember:
        return self.groups[run.group].members[run.id]

    def label(self, run: Run) -> str:
        """The label of the run's configuration."""
        return self.envs[run.env].labels[run.group]

    def curves(self, wanted: Sequence[tuple[GroupMember, str]]) -> list[Series]:
        """For each member and key, the points that count for the member's group."""
        found = self.series([(member.run.id, key) for member, key in wanted])
        return [member.own_points(series) for (member, _), series in zip(wanted, found, strict=True)]


def _identity(member: GroupMember) -> tuple[object, ...]:
    """Everything about a member that tasks and labels depend on."""
    run = member.run
    named = [(score.name, score.task.id, score.created_at) for score in run.evaluations]
    naming = run.name, member.named, run.seed, run.created_at
    return run.group, run.project, naming, member.origin, run.step_unit, named


class SnapshotBuilder:
    """The index's current runs and groups, from which it makes snapshots. It is not thread-safe."""

    def __init__(self, series: SeriesReader, project: str | None = None) -> None:
        self.runs: dict[str, Run] = {}
        self.projects: Counter[str] = Counter()
        """The number of runs in each project that has any, and under `NO_PROJECT` in none."""
        self._series, self._project = series, project
        self._of_project: dict[str, SnapshotBuilder] = {}
        self._members: dict[str, Sequence[GroupMember]] = {}
        self._groups: dict[str, Group] = {}
        self._by_env: dict[str | None, dict[str, Group]] = {}
        self._env_tasks: dict[str | None, EnvTasks] = {}
        self._studies: Counter[StudyPlace] = Counter()
        self._snapshot: Snapshot | None = None

    def put(self, run_id: str, members: Sequence[GroupMember]) -> Run | None:
        """Replace a run's members, or remove the run if there are none. Returns the run as it was before.

        `members` has the whole run first, and then its part before each extension.
        """
        before = self._members.pop(run_id, ())
        self._snapshot = None
        if list(map(_identity, before)) != list(map(_identity, members)):
            for member in (*before, *members):
                self._env_tasks.pop(member.run.env, None)
        staying = {member.run.group for member in members}
        for member in before:
            if member.run.group not in staying:
                self._replace_in_group(member.run, None)
        for member in members:
            self._replace_in_group(member.run, member)
        if members:
            self._members[run_id], self.runs[run_id] = members, members[0].run
        else:
            self.runs.pop(run_id, None)
        if members and members[0].run.study:
            self._studies[StudyPlace.of(members[0].run)] += 1
        if before and before[0].run.study:
            self._studies[StudyPlace.of(before[0].run)] -= 1
        self._put_in_project(run_id, before, members)
        return before[0].run if before else None

    def _put_in_project(
        self, run_id: str, before: Sequence[GroupMember], members: Sequence[GroupMember]
    ) -> None:
        """Keep the counts up to date, and the builders of the projects that have been asked for."""
        old, new = ((parts[0].run.project or NO_PROJECT) if parts else None for parts in (before, members))
        if new:
            self.projects[new] += 1
            if new in self._of_project:
                self._of_project[new].put(run_id, members)
        if old:
            self.projects[old] -= 1
            if not self.projects[old]:
                del self.projects[old]
                self._of_project.pop(old, None)
            elif old != new and old in self._of_project:
                self._of_project[old].put(run_id, [])

    def of_project(self, project: str) -> "SnapshotBuilder":
        """The builder of one project's runs. It follows their changes, so its groups keep their caches."""
        if project in self._of_project:
            return self._of_project[project]
        builder = SnapshotBuilder(self._series, project)
        if project in self.projects:
            self._of_project[project] = builder
            for run_id, run in self.runs.items():
                if (run.project or NO_PROJECT) == project:
                    builder.put(run_id, self._members[run_id])
        return builder

    def _replace_in_group(self, run: Run, member: GroupMember | None) -> None:
        """Make the run's group anew, with this member in place of the run's, or without the run."""
        groups = self._by_env.setdefault(run.env, {})
        members = dict(groups[run.group].members) if run.group in groups else {}
        if member:
            members[run.id] = member
        else:
            del members[run.id]
        if members:
            groups[run.group] = self._groups[run.group] = Group(run.group, members)
        else:
            del groups[run.group], self._groups[run.group]
        if not groups:
            del self._by_env[run.env]

    def snapshot(self) -> Snapshot:
        if self._snapshot is None:
            for env in self._by_env.keys() - self._env_tasks.keys():
                self._env_tasks[env] = EnvTasks(env, self._by_env[env].copy())
            self._snapshot = Snapshot(
                self.runs.copy(),
                self._groups.copy(),
                self._env_tasks.copy(),
                self._series,
                self._project,
                tuple(+self._studies),
            )
        return self._snapshot
