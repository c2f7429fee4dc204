"""The two sides of a comparison in which at least one is a baseline."""

from typing import NamedTuple

from rlboard.app.analytics.baselines.rows import BaselineRow, baseline_row
from rlboard.app.analytics.baselines.studied import judge_with_studies
from rlboard.app.analytics.baselines.verdicts import PairedVerdict, rivals_on
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.index.grouping.groups import Group
from rlboard.errors import WrongState


class BaselinePair(NamedTuple):
    """A configuration, or another baseline, against a baseline."""

    verdict: PairedVerdict
    row: RowResult | BaselineRow
    baseline: BaselineRow
    scores: dict[str, float]
    """The row's scores by run id: on the shared test episodes, or if there are none, on the board."""
    baseline_score: float


def _board_scores(board: Board, row: RowResult | BaselineRow, field: str) -> dict[str, float]:
    if isinstance(row, BaselineRow):
        if row.score is None:
            raise WrongState(f"{field}: {row.label} has no score ({row.why_unscored})")
        return {row.member.run.id: row.score}
    if row.sample is None:
        raise WrongState(f"{field}: {board.label(row)} has no score on {board.metric}")
    return row.scores


def baseline_pair(board: Board, group: Group, baseline: Group, fields: str) -> BaselinePair:
    """Judge `group` against `baseline`. `fields` has the letters by which errors name the two."""
    fixed = baseline_row(board, baseline)
    row: RowResult | BaselineRow
    if group.first.run.baseline:
        row, rivals = baseline_row(board, group), 1
    else:
        row = next(row for row in board.all_rows if row.key == group.id)
        rivals = 1 if group.first.run.confirms else rivals_on(board)
    verdict = judge_with_studies(board, row, fixed, rivals)
    if verdict.baseline_score is not None:
        return BaselinePair(verdict, row, fixed, verdict.scores, verdict.baseline_score)
    [level] = _board_scores(board, fixed, fields[1]).values()
    return BaselinePair(verdict, row, fixed, _board_scores(board, row, fields[0]), level)
