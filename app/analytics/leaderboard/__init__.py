"""The leaderboard as the API gives it: configurations, or single runs, ranked within each task.

The ranking itself is in `ranking/`, and a row's interval comes from `rlboard.stats`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rlboard.app.analytics.filters.selection import select_tasks
from rlboard.app.analytics.leaderboard.rows import Row, row_at, rows_of
from rlboard.app.analytics.leaderboard.summaries import BoardSummary, summarise_board
from rlboard.app.analytics.leaderboard.warnings import warnings_for
from rlboard.app.analytics.ranking.rescoring import check_metric
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import RunQuery, Scoring

__all__ = [
    "BoardSummary",
    "Leaderboard",
    "Row",
    "RowKind",
    "build_leaderboard",
    "leaderboard",
    "row_at",
    "rows_of",
    "summarise_board",
    "task_results",
    "warnings_for",
]

RowKind = Literal["config", "run"]


@dataclass(frozen=True)
class Leaderboard:
    """The rows of one or more tasks' boards, with a summary of each board."""

    rows: list[Row]
    boards: list[BoardSummary]
    """One for each task."""
    warnings: list[str]
    total: int
    left_out: int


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
