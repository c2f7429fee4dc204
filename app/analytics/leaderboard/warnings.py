"""Warnings of what a board's numbers leave out or mix."""

from collections.abc import Sequence
from operator import attrgetter

from rlboard.app.analytics.projects import mixing_warnings
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.criteria import criteria_warnings
from rlboard.app.analytics.ranking.named_scores import NamedScoring, named_warnings
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.index.grouping.groups import Group
from rlboard.wording import count, some_of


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
