"""The tasks that a request for a report means, or why it means none."""

from collections.abc import Sequence
from dataclasses import dataclass

from rlboard.app.analytics.filters.hints import unknown_filter_hint
from rlboard.app.analytics.filters.selection import ChosenRuns, select_tasks
from rlboard.app.analytics.leaderboard import task_results
from rlboard.app.analytics.ranking.studies import RankedStudy
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.sweeps import SweepRecord, read_sweep
from rlboard.spec.validation import quote
from rlboard.study.record import StudyRecord, read_study


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What a report is of."""

    snapshot: Snapshot
    query: RunQuery
    scoring: Scoring
    results: list[TaskResult]
    """One for each task, and never none."""
    study: StudyRecord | None
    """The study that is reported as it judged itself: one that was named, with no other filter or score."""
    sweep: SweepRecord | None


def describe_options(options: dict[str, object]) -> str:
    """Write filters or a scoring as `env=CartPole-v1, tag=paper`."""
    pairs = [
        f"{name}={item}"
        for name, value in options.items()
        for item in (value if isinstance(value, tuple) else [value])
    ]
    return ", ".join(pairs)


def _with_choice(snapshot: Snapshot, query: RunQuery, runs: Sequence[str], groups: Sequence[str]) -> RunQuery:
    if runs and groups:
        raise InvalidInput("groups", "cannot go with runs")
    for run in runs:
        if run not in snapshot.runs:
            raise NotFound(f"runs: there is no run {quote(run)}" + _in_project(query))
    for group in groups:
        if group not in snapshot.groups:
            raise NotFound(f"groups: there is no group {quote(group)}" + _in_project(query))
    if not (runs or groups):
        return query
    return ChosenRuns(**query.given(), runs=frozenset(runs), groups=frozenset(groups))


def _in_project(query: RunQuery) -> str:
    return f" in the project {quote(query.project)}" if query.project else ""


def _is_chosen(result: TaskResult, query: RunQuery) -> bool:
    """False for a task that has only the baselines which come with any choice of runs."""
    if not isinstance(query, ChosenRuns) or result.board.groups:
        return True
    runs = (member.run for row in result.baselines.rows for member in row.group.members.values())
    return any(map(query.names, runs))


def _check_all_present(results: Sequence[TaskResult], runs: Sequence[str], groups: Sequence[str]) -> None:
    """Refuse a run or a group that was named, and that the filters would drop."""
    present: set[str] = set()
    for result in results:
        fresh = result.fresh.groups if result.fresh else ()
        for group in (*result.board.groups, *fresh, *(row.group for row in result.baselines.rows)):
            present.update([group.id], group.members)
    for field, named in (("runs", runs), ("groups", groups)):
        if absent := [id_ for id_ in named if id_ not in present]:
            raise NotFound(f"{field}: {quote(absent[0])} is not among what the filters and the score select")


def _nothing_matches(snapshot: Snapshot, query: RunQuery) -> NotFound:
    if snapshot.runs:
        return NotFound(f"there is nothing to report, since no run matches {describe_options(query.given())}")
    return NotFound("there is nothing to report, since there are no runs")


def _results_of_study(snapshot: Snapshot, record: StudyRecord, query: RunQuery) -> list[TaskResult]:
    """Each environment on the study's own score there, with its variants' names as labels."""
    results = []
    for contest in record.contests:
        if query.env not in (None, contest.env) or contest.env not in snapshot.envs:
            continue
        labels = {**snapshot.envs[contest.env].labels, **RankedStudy(snapshot, record, contest).names}
        on_env = RunQuery(**query.given() | {"env": contest.env})
        tasks = select_tasks(snapshot, on_env, contest.scoring.played_on, with_untrained=True)
        results += [TaskResult(snapshot, task, contest.scoring, labels=labels) for task in tasks]
    return results


def find_subject(
    workspace: Workspace, query: RunQuery, scoring: Scoring, runs: Sequence[str], groups: Sequence[str]
) -> Subject:
    """Rank what is asked for. Raises `NotFound` if that is unknown or empty."""
    if hint := unknown_filter_hint(workspace.index, query):
        raise NotFound(": ".join(hint))
    snapshot = workspace.index.snapshot(query.project)
    study = read_study(workspace.data, query.study) if query.study else None
    sweep = read_sweep(workspace.data, query.sweep) if query.sweep else None
    chosen = _with_choice(snapshot, query, runs, groups)
    if scoring.given() or chosen.filters().keys() - {"study", "env", "task"}:
        study = None
    if study:
        results = _results_of_study(snapshot, study, chosen)
    else:
        results = [result for result in task_results(snapshot, chosen, scoring) if _is_chosen(result, chosen)]
    _check_all_present(results, runs, groups)
    if not results:
        raise _nothing_matches(snapshot, query)
    return Subject(
        snapshot=snapshot, query=chosen, scoring=scoring, results=results, study=study, sweep=sweep
    )
