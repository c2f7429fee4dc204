"""The runs as they were at one moment. Everything that lists, ranks or draws them works from one of these."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rlboard.app.index.grouping.groups import ExperimentOrigin, Group, GroupMember
from rlboard.app.index.grouping.tasks import EnvTasks
from rlboard.app.index.runs import Run
from rlboard.app.readers.protocol import Series
from rlboard.errors import NotFound
from rlboard.spec.validation import quote

SeriesReader = Callable[[Sequence[tuple[str, str]]], list[Series]]
"""Gives a series for each pair of run id and key; an empty one where there is no such run or key."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    """It needs no lock, and nothing in it changes. Only `series` may have points that have come since."""

    runs: Mapping[str, Run]
    groups: Mapping[str, Group]
    envs: Mapping[str | None, EnvTasks]
    series: SeriesReader

    @cached_property
    def groups_of_sweeps(self) -> dict[str, set[str]]:
        """For each sweep, the groups that its runs are in."""
        groups: dict[str, set[str]] = {}
        for run in self.runs.values():
            if run.sweep:
                groups.setdefault(run.sweep, set()).update([run.group, *run.earlier_groups])
        return groups

    def run(self, run_id: str) -> Run:
        if run_id not in self.runs:
            raise NotFound(f"there is no run {quote(run_id)}")
        return self.runs[run_id]

    def group(self, group_id: str, field: str) -> Group:
        if group_id not in self.groups:
            raise NotFound(f"{field}: there is no group {quote(group_id)}")
        return self.groups[group_id]

    def member(self, run: Run) -> GroupMember:
        return self.groups[run.group].members[run.id]

    def label(self, run: Run) -> str:
        """Of the run's configuration."""
        return self.envs[run.env].labels[run.group]

    def curves(self, wanted: Sequence[tuple[GroupMember, str]]) -> list[Series]:
        """For each member and key, the points that count for the member's group."""
        found = self.series([(member.run.id, key) for member, key in wanted])
        return [member.own_points(series) for (member, _), series in zip(wanted, found, strict=True)]


class _Identity(NamedTuple):
    """All that tasks and labels depend on."""

    group: str
    name: str
    named: str | None
    seed: object
    created_at: str | None
    origin: ExperimentOrigin | None
    step_unit: str


def _identities(members: Iterable[GroupMember]) -> list[_Identity]:
    return [
        _Identity(run.group, run.name, member.named, run.seed, run.created_at, member.origin, run.step_unit)
        for member in members
        for run in [member.run]
    ]


class SnapshotBuilder:
    """The index's current runs and groups, from which it hands out snapshots. It is not thread-safe."""

    def __init__(self, series: SeriesReader) -> None:
        self.runs: dict[str, Run] = {}
        self._series = series
        self._members: dict[str, Sequence[GroupMember]] = {}
        self._groups: dict[str, Group] = {}
        self._by_env: dict[str | None, dict[str, Group]] = {}
        self._layouts: dict[str | None, EnvTasks] = {}
        self._snapshot: Snapshot | None = None

    def put(self, run_id: str, members: Sequence[GroupMember]) -> None:
        """The whole run first, and then its parts before any extensions. With none, the run is removed."""
        before = self._members.pop(run_id, ())
        self._snapshot = None
        if _identities(before) != _identities(members):
            for each in (*before, *members):
                self._layouts.pop(each.run.env, None)
        staying = {each.run.group for each in members}
        for each in before:
            if each.run.group not in staying:
                self._change(each.run, None)
        for each in members:
            self._change(each.run, each)
        if members:
            self._members[run_id], self.runs[run_id] = members, members[0].run
        else:
            self.runs.pop(run_id, None)

    def _change(self, run: Run, member: GroupMember | None) -> None:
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
            for env in self._by_env.keys() - self._layouts.keys():
                self._layouts[env] = EnvTasks(env, self._by_env[env].copy())
            self._snapshot = Snapshot(
                self.runs.copy(), self._groups.copy(), self._layouts.copy(), self._series
            )
        return self._snapshot
