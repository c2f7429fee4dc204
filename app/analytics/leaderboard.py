"""Ranking configurations, or single runs, within each task."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from rlboard.app.analytics.filters.selection import select_tasks
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.headline import equal_seeds, headline, row_verdict
from rlboard.app.analytics.ranking.rescoring import check_metric
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.analytics.ranking.task_result import FreshSeedStatus, TaskResult
from rlboard.app.analytics.stats.confidence_intervals import mean_interval, missed_failure_rate
from rlboard.app.analytics.wording import count, some_of
from rlboard.app.index.grouping.tasks import EnvTask
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import RunQuery, Scoring
from rlboard.spec.metrics import ORACLE_NOTES, pct_oracle

RowKind = Literal["config", "run"]


@dataclass(slots=True)
class Row:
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
    """Such as "all 3 seeds scored 500", where there is no interval for that reason."""
    n: int
    failed: int
    steps: int | None
    verdict: str | None
    tied_with_best: bool
    """It has a rank, and is not shown to be behind the leader."""
    clear_lead: bool
    """Every other ranked row is shown to be behind it, and it has not lost on fresh seeds."""
    provisional: bool
    runs: list[str]
    seed_scores: list[float]
    """Those of which `score` is the mean, in ascending order."""
    name: str
    training: int
    queued: int
    """Of those in `training`, the ones that wait for a slot."""
    cancelled: int
    cut_short: int
    has_weights: bool
    oracle_return: float | None
    pct_oracle: float | None
    oracle_note: str | None


@dataclass(frozen=True)
class BestRun:
    run: str
    group: str
    label: str
    step: int


@dataclass(frozen=True)
class BoardSummary:
    task: EnvTask
    metric: str
    headline: str
    total: int
    weights: BestRun | None
    """What `/best` gives."""
    fresh_seeds: FreshSeedStatus | None
    """How the leader did on them."""
    missed_failure_rate: float | None
    """How often the leader could fail without any of its seeds having done so."""
    shared_metric: str | None
    """A metric to rank by that all rows have, where some lack this board's."""


@dataclass(frozen=True)
class Leaderboard:
    rows: list[Row]
    boards: list[BoardSummary]
    warnings: list[str]
    total: int
    left_out: int


def row_at(outcome: TaskResult, place: int) -> Row:
    """`place` counts from 0."""
    board = outcome.board
    standing, leader = board.rows[place], board.leader
    sample, run = standing.sample, standing.members[0].run
    is_judged = sample and leader and standing is not leader and not board.by_run
    lead = outcome.referee.lead(leader, standing) if leader and is_judged else None
    low, high = (sample and mean_interval(sample)) or (None, None)
    oracle = standing.oracle
    return Row(
        rank=place + 1 if sample else None,
        env=run.env,
        task=board.task.id,
        label=board.label(standing),
        settings=board.snapshot.envs[run.env].settings[run.group],
        group=run.group,
        algorithm=run.algorithm,
        model=run.model,
        metric=board.metric if sample else None,
        score=sample.mean if sample else None,
        std=None if not sample or sample.variance is None else math.sqrt(sample.variance),
        low=low,
        high=high,
        equal_seeds=equal_seeds(standing),
        n=sample.n if sample else 0,
        failed=len(standing.failed),
        steps=standing.lengths[0] if standing.lengths else None,
        verdict=row_verdict(outcome, standing, lead),
        tied_with_best=bool(sample) and not (lead and lead.finding == "clear"),
        clear_lead=standing is leader and outcome.has_clear_lead,
        provisional=standing.provisional,
        runs=standing.run_ids,
        seed_scores=sorted(standing.scores.values()) if sample else [],
        name=run.name if board.by_run or not run.search else run.name.rpartition(", member ")[0] or run.name,
        training=standing.endings["training"],
        queued=standing.queued,
        cancelled=standing.endings["cancelled"],
        cut_short=standing.endings["cut_short"],
        has_weights=bool(standing.weights),
        oracle_return=oracle,
        pct_oracle=pct_oracle(sample.mean if sample else None, oracle),
        oracle_note=None if oracle is None else ORACLE_NOTES.get(run.env or ""),
    )


def rows_of(outcome: TaskResult, groups: Iterable[str]) -> list[Row]:
    """The highest row of each of these groups, wherever on the board it is."""
    wanted, rows = set(groups), []
    for place, standing in enumerate(outcome.board.rows if wanted else ()):
        if standing.group.id in wanted:
            wanted.remove(standing.group.id)
            rows.append(row_at(outcome, place))
    return rows


def summarise_board(outcome: TaskResult) -> BoardSummary:
    board, best, leader = outcome.board, outcome.best_run, outcome.board.leader
    weights = None
    if best and best.run.best:
        weights = BestRun(best.run.id, best.run.group, board.group_labels[best.run.group], best.run.best.step)
    has_not_failed = leader is not None and not leader.failed and not board.by_run
    return BoardSummary(
        task=board.task,
        metric=board.metric,
        headline=headline(outcome),
        total=len(board.rows),
        weights=weights,
        fresh_seeds=outcome.retrial.result if outcome.retrial else None,
        missed_failure_rate=missed_failure_rate(len(leader.scores)) if leader and has_not_failed else None,
        shared_metric=board.shared_metric(),
    )


def warnings_for(board: Board, rows: Sequence[RowResult] | None = None) -> list[str]:
    """What the numbers of these rows, or of all, leave out or mix without showing it."""
    standings = list(board.ranking.warned_of.values()) if rows is None else rows
    warnings = []
    short = filter(attrgetter("left_out"), standings)
    if left_out := sum(each.left_out for each in short if not each.lacks_metric):
        budget = board.scoring.budget
        where = "" if budget is None else f" in the last tenth of the budget of {budget:,} steps"
        lacking = "a test score" if board.scoring.is_test else "a value" if budget else board.metric
        warnings.append(f"{count(left_out, 'run')} left out, for lack of {lacking}{where}.")
    if repeats := sum(map(attrgetter("repeats"), standings)):
        warnings.append(f"{count(repeats, 'run')} not counted, for repeating the seed of another.")
    if not board.by_run and (mixed := list(filter(attrgetter("group.mixed_packages"), standings))):
        packages = {package for each in mixed for package in each.group.mixed_packages}
        labels = [board.label(each) for each in mixed]
        warnings.append(f"The seeds of {some_of(labels)} ran on different versions of {some_of(packages)}.")
    if board.snapshot.envs[board.task.env].mixes_units:
        warnings += _mixed_units(board, board.rows if rows is None else rows)
    return warnings


def _mixed_units(board: Board, rows: Sequence[RowResult]) -> list[str]:
    labels: dict[str, list[str]] = {}
    for row in rows:
        members = [each for each in row.group.members.values() if not board.by_run or each.run.id == row.key]
        for unit in sorted({each.run.step_unit for each in members if each.summary.metric}):
            labels.setdefault(unit, []).append(board.label(row))
    if len(labels) < 2:
        return []
    counted = "; ".join(f"{unit} for {some_of(rows)}" for unit, rows in labels.items())
    return [f"The x-axes count different things, so equal steps are not equal training: {counted}."]


def task_results(
    snapshot: Snapshot, query: RunQuery, scoring: Scoring, by: RowKind = "config"
) -> list[TaskResult]:
    """One for each task that has selected runs. Runs on fresh seeds are ranked only if asked for."""
    check_metric(snapshot, scoring)
    tasks = select_tasks(snapshot, query, scoring.is_test)
    # A group on fresh seeds is also asked for by naming it.
    wanted = [each for each in tasks if each.groups or query.fresh or query.group]
    return [TaskResult(snapshot, each, scoring, by == "run") for each in wanted]


def build_leaderboard(found: Sequence[TaskResult], limit: int | None = None) -> Leaderboard:
    """A limit keeps the top ranks of every task, rather than all the rows of the first."""
    warnings: list[str] = []
    places: list[tuple[int, int]] = []
    for number, outcome in enumerate(found):
        board = outcome.board
        prefix = f"{board.task.label}: " if len(found) > 1 else ""
        warnings += [prefix + warning for warning in warnings_for(board)]
        places += [(place, number) for place in range(len(board.rows))[:limit]]
    shown = sorted((number, place) for place, number in sorted(places)[:limit])
    rows = [row_at(found[number], place) for number, place in shown]
    if rows and found[0].board.scoring.score == "max":
        warnings.append("The max score rewards noise: one lucky evaluation can put a run on top.")
    return Leaderboard(
        rows=rows,
        boards=[summarise_board(each) for each in found],
        warnings=warnings,
        total=sum(len(each.board.rows) for each in found),
        left_out=sum(row.left_out for each in found for row in each.board.ranking.warned_of.values()),
    )


def leaderboard(
    snapshot: Snapshot, query: RunQuery, scoring: Scoring, by: RowKind = "config", limit: int | None = None
) -> Leaderboard:
    return build_leaderboard(task_results(snapshot, query, scoring, by), limit)
