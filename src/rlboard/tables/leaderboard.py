"""The leaderboard as one table for each task."""

from collections import defaultdict
from collections.abc import Sequence

from rlboard.queries import Scoring
from rlboard.tables import cells
from rlboard.tables.method import direction, score_meaning
from rlboard.tables.table import (
    MOST_ROWS,
    Cell,
    Column,
    Record,
    Table,
    left_out_note,
    notes_of,
    without_empty_columns,
)
from rlboard.wording import ABSENT, count

_VERDICTS = (
    "Intervals are Student's t over seeds. Verdicts are against the leader, by Welch's test at 5%, "
    "corrected for the number of pairs."
)
_NOTHING = Cell("")


def why_no_interval(is_baseline: bool, equal_seeds: str | None, seeds: int) -> str:
    """The words that stand in the place of a row's interval."""
    if not seeds:
        return ABSENT
    return "a fixed policy" if is_baseline else equal_seeds or "needs 2 seeds"


def _row(row: Record, by_run: bool, with_steps: bool) -> list[Cell]:
    without = why_no_interval(row["baseline"], row["equal_seeds"], row["n"])
    seeds = Cell(ABSENT) if row["baseline"] else cells.seeds_cell(row["n"], *cells.seed_remarks(row))
    return [
        cells.name_cell(row["label"], row["baseline"], row["clear_lead"]),
        cells.score_cell(row["score"], row["clear_lead"]),
        _NOTHING if by_run else cells.interval_cell(row["low"], row["high"], without),
        _NOTHING if row["pct_oracle"] is None else cells.score_cell(row["pct_oracle"]),
        _NOTHING if by_run else seeds,
        cells.count_cell(row["steps"]) if with_steps else _NOTHING,
        Cell(row["verdict"] or ""),
    ]


def _method(board: Record, rows: Sequence[Record], scoring: Scoring, by_run: bool, steps: set[int]) -> str:
    trained = [row for row in rows if not row["baseline"]]
    meaning = score_meaning(scoring, bool(board["task"]["evaluation"]))
    if rows and not trained:
        meaning = "each baseline's mean over its episodes"
    elif not by_run:
        meaning += ", averaged over seeds"
    sentences = [f"The score is {board['metric']}: {meaning}."]
    if len(steps) == 1:
        sentences.append(f"Runs are scored at {count(min(steps), 'step')}.")
    if trained and not by_run:
        sentences.append(_VERDICTS)
    study = board["study"]
    if study and study["same_score"] and study["outcome"] != "continue" and not by_run:
        sentences.append(f"Between its variants, the verdicts are those of the study {study['name']}.")
    if 0 < len(trained) < len(rows) and not by_run:
        sentences.append("A baseline's verdict is from paired test episodes.")
    if any(row["clear_lead"] for row in rows):
        sentences.append("Bold marks a clear lead.")
    if any(row["failed"] for row in trained) and not by_run:
        sentences.append(cells.FAILED_SEEDS)
    if any(remark.startswith("+") for row in trained for remark in cells.seed_remarks(row)) and not by_run:
        sentences.append("Seeds after a plus are not in the mean.")
    return " ".join(sentences)


def board_table(
    board: Record, rows: Sequence[Record], scoring: Scoring, by: str = "config", warnings: Sequence[str] = ()
) -> Table:
    """Make the table of one of a leaderboard's `boards`, from its `rows`."""
    rows, by_run = rows[:MOST_ROWS], by == "run"
    steps = {row["steps"] for row in rows if row["steps"] is not None}
    columns = [
        Column("Run" if by_run else "Configuration"),
        Column("Score", "number"),
        cells.INTERVAL,
        Column("% of oracle", "number"),
        Column("Seeds", "number"),
        Column("Steps", "number"),
        Column("Verdict"),
    ]
    notes = notes_of(
        board["headline"],
        _method(board, rows, scoring, by_run, steps),
        *(row["oracle_note"] for row in rows),
        *warnings,
        left_out_note(len(rows), board["total"]),
    )
    caption = f"{board['task']['label']}, by {board['metric']} ({direction(board['goal'])})"
    body = (_row(row, by_run, with_steps=len(steps) > 1) for row in rows)
    if not rows:
        return Table(columns[:2], [], caption, notes)
    return Table(*without_empty_columns(columns, body), caption, notes)


def leaderboard_tables(leaderboard: Record, scoring: Scoring, by: str = "config") -> list[Table]:
    """Make a table for each task of `/leaderboard`'s answer. `scoring` and `by` are those of the request."""
    boards = leaderboard["boards"]
    if not boards:
        return [Table([], [], "Leaderboard", ["No run matches.", *leaderboard["warnings"]])]
    rows = defaultdict(list)
    for row in leaderboard["rows"]:
        rows[row["task"]].append(row)
    # Where there are several tasks, a warning about one of them starts with its label.
    prefixes = tuple(f"{board['task']['label']}: " for board in boards)
    general = [warning for warning in leaderboard["warnings"] if not warning.startswith(prefixes)]
    tables = []
    for board, prefix in zip(boards, prefixes, strict=True):
        own = [text.removeprefix(prefix) for text in leaderboard["warnings"] if text.startswith(prefix)]
        tables.append(board_table(board, rows[board["task"]["id"]], scoring, by, [*own, *general]))
    return tables
