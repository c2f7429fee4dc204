"""A leaderboard's rows: one for each configuration, run or baseline."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from rlboard.app.analytics.baselines.rows import BaselineRow
from rlboard.app.analytics.ranking.headline import equal_seeds, row_verdict
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.index.grouping.labels import name_without_member
from rlboard.app.index.runs import Run
from rlboard.projects import NO_PROJECT
from rlboard.rundir.status import ACTIVE_STATES
from rlboard.spec.metrics import ORACLE_NOTES, pct_oracle
from rlboard.stats.confidence_intervals import mean_interval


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
