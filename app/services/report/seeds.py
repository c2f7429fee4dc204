"""The table of a board's runs: each one's seed, its score, and whether that is in its row's mean."""

from collections.abc import Iterator, Mapping, Sequence

from rlboard.app.analytics.figures.wording import shorten
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.rescoring import summaries_of
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.analytics.ranking.seeds import seeds_of
from rlboard.app.index.grouping.groups import GroupMember
from rlboard.app.index.runs import Run
from rlboard.tables.cells import count_cell, score_cell
from rlboard.tables.table import Cell, Column, Table, notes_of
from rlboard.wording import ABSENT

_LONGEST_ERROR = 300
COLUMNS = (
    Column("Configuration"),
    Column("Seed", "number"),
    Column("Score", "number"),
    Column("Steps", "number"),
    Column("State"),
    Column("Run"),
)


def failure(run: Run | None) -> str:
    """Word a failed seed, with its cause."""
    if run and run.error:
        return f"failed ({shorten(run.error, _LONGEST_ERROR)})"
    return "failed" if run is None or run.state == "failed" else "failed (it has no finite score)"


def _state(member: GroupMember, row: RowResult, statuses: Mapping[str, str], failed: set[str]) -> str:
    run = member.run
    if run.id in failed:
        return failure(run) + ("; given the worst score" if run.id in row.scores else "")
    if run.id not in statuses:
        why = "another member stands for its population" if run.search else "it repeats a seed"
        return f"not counted: {why}"
    state: str = "ended" if run.state == "unknown" else run.state
    if statuses[run.id] == "cut_short" or member.is_writing:
        state = "still writing" if member.is_writing else "cut short"
    if run.id in row.scores:
        return f"{state}; provisional" if row.provisional else state
    return f"not counted: {state}" + (", with no such score" if statuses[run.id] == "finished" else "")


def _lines(board: Board, row: RowResult, so_far: Mapping[int, float | None]) -> Iterator[list[Cell]]:
    statuses = {seed.member.run.id: seed.status for seed in seeds_of(row.members)[0]}
    failed = {member.run.id for member in row.failed}
    for member in row.members:
        run = member.run
        yield [
            Cell(board.label(row)),
            Cell(ABSENT if run.seed is None else str(run.seed)),
            score_cell(row.scores[run.id] if run.id in row.scores else so_far[id(member)]),
            count_cell(run.step),
            Cell(_state(member, row, statuses, failed)),
            Cell(run.id),
        ]


def seeds_table(board: Board, rows: Sequence[RowResult], caption: str) -> Table:
    """List every run of these rows, in the board's order."""
    uncounted = [member for row in rows for member in row.members if member.run.id not in row.scores]
    summaries = summaries_of(board.snapshot, uncounted, board.scoring)
    so_far = {
        id(member): summary.scores[board.scoring.score_name]
        for member, summary in zip(uncounted, summaries, strict=True)
    }
    has_score = any(score is not None for score in so_far.values())
    is_provisional = any(row.provisional for row in rows)
    notes = notes_of(
        "A run that is not counted shows its score so far, which is in no mean." if has_score else None,
        "Provisional seeds are scored at the last step that all have reached." if is_provisional else None,
    )
    return Table(COLUMNS, [line for row in rows for line in _lines(board, row, so_far)], caption, notes)
