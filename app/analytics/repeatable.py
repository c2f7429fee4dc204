"""Whether a board's row can be trained again, and from which of its runs."""

from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.index.runs import Run


def template_run(row: RowResult) -> Run:
    """Choose the run whose spec stands for a row.

    For a population it is the winner. Otherwise it is the newest, since merged versions of code may differ.
    """
    runs = [seed.member.run for seed in row.counted] or [member.run for member in row.members]
    if runs[0].search:
        return row.weights.runs[0][1].run if row.weights.runs else runs[0]
    return max(runs, key=lambda run: (run.can.repeat, run.created_at or "", run.id))


def why_not_repeatable(board: Board, run: Run) -> str | None:
    if not run.can.repeat:
        return "rlboard did not train it"
    if run.changes:
        return f"it was changed during training ({'; '.join(run.changes)})"
    if board.task.superseded and run.code.environment is None and not run.is_script:
        return "its environment's code was not recorded, and has been replaced"
    return None
