"""The learning curves of one task in a report."""

from collections.abc import Sequence

from rlboard.app.analytics.curves.curves import CurveOptions
from rlboard.app.analytics.figures.curves import curves_figure
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.figures.figure import Figure
from rlboard.figures.options import CurveStyle
from rlboard.spec.measures import RETURN

MOST_LINES = 8
"""As many as there are colours."""
_POINTS = 200


def _keys(board: Board) -> list[str]:
    """The ranked metric. A test has no curve, so its measure during training stands for it."""
    if not board.scoring.is_test:
        return [board.metric]
    return [] if board.scoring.measure == RETURN else [f"eval_{board.scoring.measure}"]


def curves_of(board: Board, rows: Sequence[RowResult]) -> tuple[Figure | None, list[str]]:
    """The figure of the best of these rows, if there is anything to draw, and the sentences under it."""
    if not rows:
        return None, ["Nothing was trained, so there are no curves."]
    drawn = rows[:MOST_LINES]
    style = CurveStyle(labels={row.group.id: board.label(row) for row in drawn})
    groups = [row.group for row in drawn]
    figure = curves_figure(board.snapshot, groups, _keys(board), CurveOptions(points=_POINTS), style)
    notes = [*figure.notes, *figure.warnings]
    if not figure.panels:
        return None, notes
    if board.scoring.is_test:
        notes.append(f"The curves are from training, whereas the score is {board.metric}, from afterwards.")
    if board.scoring.budget:
        notes.append(f"The curves are whole, whereas the scores stop at {board.scoring.budget:,} steps.")
    if board.failing:
        notes.append("A failed seed is in a curve only as far as it got, so a curve may end above its score.")
    if len(rows) > MOST_LINES:
        notes.append(f"The best {MOST_LINES} of {len(rows):,} configurations are drawn. The rest are listed.")
    return figure.without_notes(), notes
