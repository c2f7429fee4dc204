"""The leaderboard as the API gives it: configurations, or single runs, ranked within each task.

The ranking itself is in `ranking/`, and a row's interval comes from `rlboard.stats`.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from rlboard.app.analytics.baselines.rows import BaselineRow
from rlboard.app.analytics.baselines.verdicts import PairedVerdict
from rlboard.app.analytics.filters.selection import select_tasks
from rlboard.app.analytics.projects import mixing_warnings
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.criteria import criteria_warnings
from rlboard.app.analytics.ranking.headline import equal_seeds, headline, row_verdict, study_outcome
from rlboard.app.analytics.ranking.named_scores import NamedScoring, named_warnings
from rlboard.app.analytics.ranking.rescoring import check_metric
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.analytics.ranking.studies import same_score
from rlboard.app.analytics.ranking.study_words import ONE_LOOK
from rlboard.app.analytics.ranking.task_result import FreshSeedStatus, TaskResult
from rlboard.app.analytics.ties import Tie, ties_of
from rlboard.app.analytics.wording import count, some_of
from rlboard.app.index.grouping.groups import Group
from rlboard.app.index.grouping.labels import name_without_member
from rlboard.app.index.grouping.tasks import EnvTask
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.projects import NO_PROJECT
from rlboard.queries import Goal, RunQuery, Scoring
from rlboard.rundir.status import ACTIVE_STATES
from rlboard.spec.metrics import ORACLE_NOTES, pct_oracle
from rlboard.stats.confidence_intervals import mean_interval, missed_failure_rate
from rlboard.study.decision import StudyOutcome

RowKind = Literal["config", "run"]


@dataclass(slots=True)
class Row:
    """One configuration or run. `low` and `high` are the 95% confidence interval of its mean `score`."""

    rank: int | None
    env: str | None
    task: str
    label: str
    settings: str
    """The settings that tell it from the others, whether or not it has a name."""
    group: str
    algorithm: str | None
    model: str | None
    metric: str | None
    score: float | None
    std: float | None
    low: float | None
    high: float | None
    equal_seeds: str | None
    """A text such as "all 3 seeds scored 500", where there is no interval for that reason."""
    n: int
    failed: int
    steps: int | None
    verdict: str | None
    tied_with_best: bool
    """Whether it has a rank, and is not shown to be behind the leader."""
    clear_lead: bool
    """Whether every other ranked row is shown to be behind it, and it has not lost on fresh seeds."""
    provisional: bool
    runs: list[str]
    seed_scores: list[float]
    """The scores of which `score` is the mean, in ascending order."""
    name: str
    training: int
    queued: int
    """How many of the seeds in `training` wait for a slot."""
    cancelled: int
    pruned: int
    cut_short: int
    has_weights: bool
    oracle_return: float | None
    pct_oracle: float | None
    oracle_note: str | None
    baseline: bool
    """Whether it is a fixed policy. Its `verdict` is then about the test against the leader."""
    projects: list[str]
    """The projects of its runs. `-` stands for runs in no project, beside others that are in one."""


@dataclass(frozen=True)
class BestRun:
    """The run with a task's best weights, and the step at which they were saved."""

    run: str
    group: str
    label: str
    step: int


@dataclass(frozen=True)
class BoardStudy:
    """The study that a board's headline tells of."""

    id: str
    name: str
    outcome: StudyOutcome
    winner: str | None
    """The winner's group."""
    seeds: int
    """Of each variant, at its last look."""
    same_score: bool
    """Whether it is on the board's score. If not, it decides neither verdicts nor weights here."""
    text: str


@dataclass(frozen=True)
class BoardSummary:
    """What one task's board comes to."""

    task: EnvTask
    metric: str
    """The metric that the rows are ranked on."""
    goal: Goal
    headline: str
    """Who leads, how sure that is, and whose weights are best."""
    total: int
    weights: BestRun | None
    """What `/best` gives."""
    fresh_seeds: FreshSeedStatus | None
    """How the leader did on fresh seeds: it is `training`, `held` its lead, came `first` but not clearly,
    trained `alone`, is `level` with others in a study, or `lost`."""
    missed_failure_rate: float | None
    """How often the leader could fail without any of its seeds having done so."""
    shared_metric: str | None
    """A metric to rank by that all rows have, where some lack this board's."""
    baseline_verdict: PairedVerdict | None
    """The leader's verdict against the baseline that did best in the test. It ends the `headline`."""
    baselines: list[PairedVerdict]
    """Its verdict against each baseline."""
    ties: list[Tie]
    """The rows that are too close to call against the leader, with the study that would settle it."""
    study: BoardStudy | None
    """The study that the headline tells of."""
    studies: list[str]
    """The ids of all the studies of these rows, the newest first."""
    note: str | None
    """For a board that compares rows with no study: that it is one look, and how to get more seeds."""


@dataclass(frozen=True)
class Leaderboard:
    """The rows of one or more tasks' boards, with a summary of each board."""

    rows: list[Row]
    boards: list[BoardSummary]
    """One for each task."""
    warnings: list[str]
    total: int
    left_out: int


def _projects(runs: Iterable[Run]) -> list[str]:
    projects = {run.project or NO_PROJECT for run in runs}
    return [] if projects == {NO_PROJECT} else sorted(projects)


def _baseline_row(result: TaskResult, baseline: BaselineRow, place: int) -> Row:
    board, run, score = result.board, baseline.member.run, baseline.score
    verdict = result.baselines.verdicts.get(baseline.group.id)
    return Row(
        rank=None if score is None else place + 1,
        env=run.env,
        task=board.task.id,
        label=baseline.label,
        settings=board.snapshot.envs[run.env].settings[run.group],
        group=run.group,
        algorithm=run.algorithm,
        model=None,
        metric=None if score is None else board.metric,
        score=score,
        std=None,
        low=None,
        high=None,
        equal_seeds=None,
        n=int(score is not None),
        failed=int(run.state == "failed"),
        steps=None,
        verdict=result.baselines.short_verdict(baseline),
        tied_with_best=score is not None and not (verdict and verdict.finding == "better"),
        clear_lead=False,
        provisional=False,
        runs=[run.id, *sorted(baseline.group.members.keys() - {run.id})],
        seed_scores=[] if score is None else [score],
        name=run.name,
        training=int(run.state in ACTIVE_STATES),
        queued=int(run.state == "queued"),
        cancelled=int(run.state == "cancelled"),
        pruned=0,
        cut_short=0,
        has_weights=False,
        oracle_return=None,
        pct_oracle=None,
        oracle_note=None,
        baseline=True,
        projects=_projects([run]),
    )


def row_at(result: TaskResult, place: int) -> Row:
    """The row at a place on a board, counted from 0."""
    board = result.board
    row, leader = result.listed_rows[place], board.leader
    if isinstance(row, BaselineRow):
        return _baseline_row(result, row, place)
    sample, run = row.sample, row.members[0].run
    lead = None
    if sample and leader and row is not leader and not board.by_run:
        lead = result.lead_tests.lead(leader, row)
    low, high = (sample and mean_interval(sample)) or (None, None)
    oracle = row.oracle
    return Row(
        rank=place + 1 if sample else None,
        env=run.env,
        task=board.task.id,
        label=board.label(row),
        settings=board.snapshot.envs[run.env].settings[run.group],
        group=run.group,
        algorithm=run.algorithm,
        model=run.model,
        metric=board.metric if sample else None,
        score=sample.mean if sample else None,
        std=None if not sample or sample.variance is None else math.sqrt(sample.variance),
        low=low,
        high=high,
        equal_seeds=equal_seeds(row),
        n=sample.n if sample else 0,
        failed=len(row.failed),
        steps=row.lengths[0] if row.lengths else None,
        verdict=row_verdict(result, row, lead),
        tied_with_best=bool(sample) and not (lead and lead.finding == "clear"),
        clear_lead=row is leader and result.has_clear_lead and result.baselines.is_leader_unbeaten,
        provisional=row.provisional,
        runs=[member.run.id for member in row.members],
        seed_scores=sorted(row.scores.values()) if sample else [],
        name=run.name if board.by_run else name_without_member(run),
        training=row.statuses["training"],
        queued=row.queued,
        cancelled=row.statuses["cancelled"],
        pruned=row.statuses["pruned"],
        cut_short=row.statuses["cut_short"],
        has_weights=bool(row.weights.runs),
        oracle_return=oracle,
        pct_oracle=pct_oracle(sample.mean if sample else None, oracle),
        oracle_note=None if oracle is None else ORACLE_NOTES.get(run.env or ""),
        baseline=False,
        projects=_projects(member.run for member in row.members),
    )


def rows_of(result: TaskResult, groups: Iterable[str]) -> list[Row]:
    """The highest row of each of these groups, wherever on the board it is."""
    wanted, rows = set(groups), []
    for place, row in enumerate(result.listed_rows if wanted else ()):
        if row.group.id in wanted:
            wanted.remove(row.group.id)
            rows.append(row_at(result, place))
    return rows


def _board_study(result: TaskResult) -> BoardStudy | None:
    if (study := result.study) is None:
        return None
    verdict, clause = study.verdict, study_outcome(result)
    return BoardStudy(
        id=study.record.id,
        name=study.record.name,
        outcome=verdict.outcome,
        winner=study.groups.get(verdict.winner or ""),
        seeds=study.seeds,
        same_score=same_score(study.contest.scoring, result.board.scoring),
        text=f"{clause[0].upper()}{clause[1:]}." if clause else verdict.text,
    )


def summarise_board(result: TaskResult) -> BoardSummary:
    board, best, leader = result.board, result.best_run, result.board.leader
    weights = None
    if best and (run := best.run).best:
        weights = BestRun(run.id, run.group, board.group_labels[run.group], run.best.step)
    has_not_failed = leader is not None and not leader.failed and not board.by_run
    return BoardSummary(
        task=board.task,
        metric=board.metric,
        goal=board.scoring.direction,
        headline=headline(result),
        total=len(result.listed_rows),
        weights=weights,
        fresh_seeds=result.fresh_check.status if result.fresh_check else None,
        missed_failure_rate=missed_failure_rate(len(leader.scores)) if leader and has_not_failed else None,
        shared_metric=board.shared_metric(),
        baseline_verdict=result.baselines.main_verdict,
        baselines=list(result.baselines.verdicts.values()),
        ties=ties_of(result),
        study=_board_study(result),
        studies=[study.record.id for study in result.studies],
        note=ONE_LOOK if len(board.ranked) > 1 and not (board.by_run or result.studies) else None,
    )


def warnings_for(
    board: Board, rows: Sequence[RowResult] | None = None, beside: Sequence[Group] = ()
) -> list[str]:
    """Warnings of what the numbers of these rows, or of all rows, leave out or mix without showing it.

    `beside` are the baselines and the runs on fresh seeds that the rows are judged by.
    """
    all_rows = list(board.sorted_rows.warned_of.values()) if rows is None else rows
    warnings = []
    incomplete = filter(attrgetter("left_out"), all_rows)
    if left_out := sum(row.left_out for row in incomplete if not row.lacks_metric):
        budget = board.scoring.budget
        where = "" if budget is None else f" in the last tenth of the budget of {budget:,} steps"
        lacking = "a value" if budget else board.metric
        if board.scoring.is_test and not isinstance(board.scoring, NamedScoring):
            lacking = "a test score"
        warnings.append(f"{count(left_out, 'run')} left out, for lack of {lacking}{where}.")
    if repeats := sum(map(attrgetter("repeats"), all_rows)):
        warnings.append(f"{count(repeats, 'run')} not counted, for repeating the seed of another.")
    if not board.by_run and (mixed := list(filter(attrgetter("group.mixed_packages"), all_rows))):
        packages = {package for row in mixed for package in row.group.mixed_packages}
        labels = [board.label(row) for row in mixed]
        warnings.append(f"The seeds of {some_of(labels)} ran on different versions of {some_of(packages)}.")
    groups = board.groups if rows is None else [row.group for row in rows]
    if isinstance(board.scoring, NamedScoring):
        runs = [member.run for group in groups for member in group.members.values()]
        warnings += named_warnings(board.snapshot, runs, board.scoring)
    warnings += criteria_warnings(groups, board.scoring, lambda group: board.group_labels[group.id])
    if board.snapshot.envs[board.task.env].mixes_projects:
        warnings[:0] = _mixed_projects(board, [*groups, *beside])
    if board.snapshot.envs[board.task.env].mixes_units:
        warnings += _mixed_units(board, board.rows if rows is None else rows)
    return warnings


def _mixed_projects(board: Board, groups: Sequence[Group]) -> list[str]:
    def label(group: Group) -> str:
        return board.group_labels.get(group.id) or board.snapshot.label(group.first.run)

    return mixing_warnings(groups, None if board.by_run else label)


def _mixed_units(board: Board, rows: Sequence[RowResult]) -> list[str]:
    labels: dict[str, list[str]] = {}
    for row in rows:
        for unit in sorted({member.run.step_unit for member in row.members if member.summary.metric}):
            labels.setdefault(unit, []).append(board.label(row))
    if len(labels) < 2:
        return []
    counted = "; ".join(f"{unit} for {some_of(rows)}" for unit, rows in labels.items())
    return [f"The x-axes count different things, so equal steps are not equal training: {counted}."]


def task_results(
    snapshot: Snapshot, query: RunQuery, scoring: Scoring, by: RowKind = "config"
) -> list[TaskResult]:
    """The result of each task that has selected runs. Runs on fresh seeds are ranked only if asked for."""
    check_metric(snapshot, scoring)
    tasks = select_tasks(snapshot, query, scoring.played_on, with_untrained=True)
    # A group on fresh seeds is also asked for by naming it.
    wanted = [
        task for task in tasks if task.groups or task.baselines or query.fresh or query.group or query.study
    ]
    return [TaskResult(snapshot, task, scoring, by == "run") for task in wanted]


def build_leaderboard(results: Sequence[TaskResult], limit: int | None = None) -> Leaderboard:
    """Join some tasks' boards. A limit keeps the top ranks of every task, not all rows of the first."""
    warnings: list[str] = []
    places: list[tuple[int, int]] = []
    boards = [result.board for result in results]
    for number, result in enumerate(results):
        prefix = f"{result.board.task.label}: " if len(results) > 1 else ""
        beside = [
            *(row.group for row in result.baselines.rows),
            *(result.fresh.groups if result.fresh else ()),
        ]
        of_board = [*warnings_for(result.board, beside=beside), *result.baselines.warnings()]
        warnings += [prefix + warning for warning in of_board]
        places += [(place, number) for place in range(len(result.listed_rows))[:limit]]
    shown = sorted((number, place) for place, number in sorted(places)[:limit])
    rows = [row_at(results[number], place) for number, place in shown]
    if rows and boards[0].scoring.score == "max":
        warnings.append("The max score rewards noise: one lucky evaluation can put a run on top.")
    return Leaderboard(
        rows=rows,
        boards=[summarise_board(result) for result in results],
        warnings=warnings,
        total=sum(len(result.listed_rows) for result in results),
        left_out=sum(row.left_out for board in boards for row in board.sorted_rows.warned_of.values()),
    )


def leaderboard(
    snapshot: Snapshot, query: RunQuery, scoring: Scoring, by: RowKind = "config", limit: int | None = None
) -> Leaderboard:
    """Rank the runs that a query selects, by configuration or by run."""
    return build_leaderboard(task_results(snapshot, query, scoring, by), limit)
