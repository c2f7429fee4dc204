"""Selecting the runs, groups and tasks that a `RunQuery` asks for."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from rlboard.app.analytics.filters.conditions import compile_condition
from rlboard.app.index.grouping.groups import Group
from rlboard.app.index.grouping.tasks import EnvTask, TaskGroups
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.readers.settings.from_paths import algorithm_name
from rlboard.errors import NotFound, WrongState
from rlboard.projects import is_in_project
from rlboard.queries import PlayedOn, RunQuery
from rlboard.spec.validation import quote

Test = Callable[[Run], bool]

_MOST_NAMED = 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class ChosenRuns(RunQuery):
    """A query for runs or groups that were picked by their ids. Baselines stay, to be compared against."""

    runs: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()

    def names(self, run: Run) -> bool:
        """Whether the run is picked, is in a group that is, or confirms such a group on a fresh seed."""
        return run.id in self.runs or run.group in self.groups or run.confirms in self.groups


class SelectedTask(NamedTuple):
    """A task, and those of its groups that a query selects."""

    task: EnvTask
    groups: list[Group]
    """The groups, each with only the runs that were selected."""
    fresh: list[Group]
    """The groups that confirm them on fresh seeds."""
    has_fresh_weights: bool = True
    """Whether a run on fresh seeds may be the best. Not if a sweep or a group was asked for."""
    baselines: Sequence[Group] = ()
    """The fixed policies. They are kept out of `groups`, so that no ranking, test or vote counts them."""
    study: str | None = None
    """The study whose runs were asked for, if one was."""
    whole_sweep: str | None = None
    """The sweep whose runs were asked for, if no filter narrows them."""

    @property
    def ranked_groups(self) -> list[Group]:
        """The groups on its main board, which are those on fresh seeds if no others were selected."""
        return self.groups or self.fresh


def _has(name: str, wanted: object) -> Test:
    return lambda run: bool(getattr(run, name) == wanted)


def _confirms_sweep(snapshot: Snapshot, sweep: str) -> Test:
    tried = snapshot.groups_of_sweeps.get(sweep, set())

    def test(run: Run) -> bool:
        recorded = snapshot.member(run).confirms_sweep
        return run.confirms in tried if recorded is None else recorded == sweep

    return test


def _tests(snapshot: Snapshot, query: RunQuery) -> list[Test]:
    """The query's tests of the fields in which the runs of one group may differ."""
    plain = ("model", "state", "study")
    tests = [_has(name, getattr(query, name)) for name in plain if getattr(query, name)]
    if query.project not in (None, snapshot.project):
        tests.append(lambda run: is_in_project(run.project, query.project))
    if query.algorithm:
        # Another tool's PPO is listed as ppo, and found by either name.
        names = {query.algorithm, algorithm_name(query.algorithm)}
        tests.append(lambda run: run.algorithm in names)
    if query.sweep:
        tests.append(_confirms_sweep(snapshot, query.sweep) if query.fresh else _has("sweep", query.sweep))
    if isinstance(query, ChosenRuns):
        tests.append(lambda run: run.baseline or query.names(run))
    if query.tag:
        tests.append(lambda run: query.tag in run.tags)
    if query.where:
        everything = list(snapshot.runs.values())
        tests += [compile_condition(condition, everything) for condition in query.where]
    if words := (query.q or "").casefold().split():
        tests.append(lambda run: all(map(_searched_text(run).__contains__, words)))
    return tests


def _envs(snapshot: Snapshot, query: RunQuery) -> list[str | None]:
    if query.env or query.no_env:
        return [query.env] if query.env in snapshot.envs else []
    return sorted(snapshot.envs, key=lambda env: env or "")


def _groups_of_task(snapshot: Snapshot, task_id: str, tested: PlayedOn = False) -> set[str]:
    """The ids of the groups that trained on a task. With `tested`, or if none did, of those tested on it."""
    for layout in snapshot.envs.values():
        if found := next((of_task for of_task in layout.tasks(tested) if of_task.task.id == task_id), None):
            return set(found.all_ids)
    for layout in snapshot.envs.values():
        everywhere: list[PlayedOn] = [False, True, *layout.yardsticks]
        for played_on in everywhere:
            for of_task in layout.tasks(played_on):
                if of_task.task.id == task_id:
                    return set(of_task.all_ids)
    raise NotFound(f"task: there is no task {quote(task_id)}; a leaderboard lists them under `boards`")


def select_runs(snapshot: Snapshot, query: RunQuery, tested: PlayedOn = False) -> list[Run]:
    """The runs that a query selects.

    A group also has the runs that were its seeds until they were extended.
    """
    tests = _tests(snapshot, query)
    if query.env or query.no_env:
        tests.append(_has("env", query.env))
    if query.task:
        of_task = _groups_of_task(snapshot, query.task, tested)
        tests.append(lambda run: not of_task.isdisjoint([run.group, *run.earlier_groups]))
    if query.group:
        tests.append(lambda run: query.group in (run.group, *run.earlier_groups))
    if query.fresh:
        tests.append(lambda run: bool(run.confirms))
    runs = list(snapshot.runs.values())
    for test in tests:
        runs = list(filter(test, runs))
    return runs


def _narrowed(groups: Iterable[Group], tests: list[Test], memo_key: str | None) -> Iterator[Group]:
    """The groups with only the runs that pass the tests, leaving out groups that then have none."""

    def narrow(group: Group) -> Group:
        members = {
            run_id: member
            for run_id, member in group.members.items()
            if all(test(member.run) for test in tests)
        }
        return Group(group.id, members)

    for group in groups:
        narrowed = group.remember(memo_key, partial(narrow, group)) if memo_key else narrow(group)
        if narrowed.members:
            yield narrowed


def select_tasks(
    snapshot: Snapshot, query: RunQuery, tested: PlayedOn = False, with_untrained: bool = False
) -> list[SelectedTask]:
    """The tasks with selected runs, by environment and the plain one first.

    `tested` goes by where the test was played. `with_untrained` adds the tasks that have only baselines.
    """
    allowed = _groups_of_task(snapshot, query.task, tested) if query.task else None
    tried = snapshot.groups_of_sweeps.get(query.sweep, set()) if query.sweep else set()
    tests = _tests(snapshot, dataclasses.replace(query, fresh=False))
    fresh_tests = _tests(snapshot, dataclasses.replace(query, fresh=True))

    whole_sweep = None if query.filters().keys() - {"sweep", "env", "task"} else query.sweep

    memo_key = repr(query)

    def groups_in(ids: list[str]) -> list[Group]:
        wanted = ids if allowed is None else filter(allowed.__contains__, ids)
        return list(map(snapshot.groups.__getitem__, wanted))

    def select(task: TaskGroups) -> SelectedTask:
        ids = list(filter(tried.__contains__, task.groups)) if query.sweep else task.groups
        groups, fresh = groups_in(ids), groups_in(task.fresh)
        baselines = [] if query.fresh else groups_in(task.baselines)
        if query.group:
            baselines = [group for group in baselines if group.id == query.group]
            groups = [group for group in groups if group.id == query.group]
            fresh = [group for group in fresh if query.group in (group.id, *group.confirms)]
        if tests:
            groups = list(_narrowed(groups, tests, memo_key))
            fresh = list(_narrowed(fresh, fresh_tests, None))
            baselines = list(_narrowed(baselines, tests, memo_key))
        has_fresh_weights = not (query.sweep or query.group)
        if query.fresh:
            groups = []
        elif query.study and groups:
            # All of a study's seeds are fresh, so its new variants and its repeated rows are on one board.
            groups, fresh = [*groups, *fresh], []
        return SelectedTask(task.task, groups, fresh, has_fresh_weights, baselines, query.study, whole_sweep)

    selected = (select(task) for env in _envs(snapshot, query) for task in snapshot.envs[env].tasks(tested))
    return [task for task in selected if task.groups or task.fresh or (with_untrained and task.baselines)]


def default_task(tasks: Sequence[SelectedTask], is_plain_preferred: bool = True) -> SelectedTask:
    """Choose among one environment's tasks: the only one, or else the plain one, with its newest code."""
    first = tasks[0]
    is_only = all(other.task.is_version_of(first.task) for other in tasks)
    if is_only or (is_plain_preferred and not (first.task.env_kwargs or first.task.origin)):
        return first
    choices = [f"{other.task.id} for {other.task.label}" for other in tasks[:_MOST_NAMED]]
    if len(tasks) > _MOST_NAMED:
        choices.append(f"or one of {len(tasks) - _MOST_NAMED:,} more")
    raise WrongState(
        f"task: these runs are on {len(tasks):,} tasks, whose returns cannot be compared; "
        f"name one: {'; '.join(choices)}"
    )


def _searched_text(run: Run) -> str:
    return " ".join([run.id, run.name, run.env or "", run.algorithm or "", *run.tags, run.notes]).casefold()
