"""A comparison of two configurations as a table."""

import re

from rlboard.queries import Scoring
from rlboard.tables import cells
from rlboard.tables.leaderboard import why_no_interval
from rlboard.tables.method import direction, score_meaning
from rlboard.tables.table import Cell, Column, Record, Table, notes_of
from rlboard.wording import ABSENT, count

_COLUMNS = (Column("Configuration"), Column("Score", "number"), cells.INTERVAL, Column("Seeds", "number"))


def _side(comparison: Record, letter: str) -> list[Cell]:
    side, paired = comparison[letter], comparison["paired"]
    is_baseline = bool(paired) and side["group"] == paired["baseline"]
    wins = comparison["winner"] == letter
    without = why_no_interval(is_baseline, side["equal_seeds"], side["n"])
    return [
        cells.name_cell(side["label"], is_baseline, wins),
        cells.score_cell(side["score"], wins),
        cells.interval_cell(side["low"], side["high"], without),
        Cell(ABSENT) if is_baseline else cells.seeds_cell(side["n"], *cells.seed_remarks(side)),
    ]


def _verdict(comparison: Record) -> str:
    """The verdict, which may call the sides a and b."""
    text = comparison["verdict"].removesuffix(".")
    if sides := re.fullmatch("([ab]) is better than ([ab])", text):
        return f"{comparison[sides[1]]['label']} is better than {comparison[sides[2]]['label']}."
    if re.search(r"\b[ab]\b", text) and not comparison["paired"]:
        return f"With a as the first row and b as the second: {text}."
    return f"Verdict: {text}."


def _method(comparison: Record, scoring: Scoring) -> str:
    paired = comparison["paired"]
    if paired and paired["episodes"]:
        episodes = count(paired["episodes"], "test episode")
        return f"The difference is the first row minus the second, paired over {episodes} and over seeds."
    meaning = score_meaning(scoring, isinstance(scoring.played_on, str) and "/" in comparison["metric"])
    probability = cells.score_text(comparison["probability_of_improvement"])
    return (
        f"The score is {comparison['metric']}: {meaning}, averaged over seeds. The difference is the first "
        "row minus the second. Intervals are Student's t, and Welch's for the difference. "
        f"A run of the first beats a run of the second with probability {probability}."
    )


def comparison_table(comparison: Record, scoring: Scoring, task_label: str | None = None) -> Table:
    """Make the table of `/compare`'s answer: the two sides, and their difference."""
    difference = [
        Cell("Difference"),
        cells.score_cell(comparison["difference"]),
        cells.interval_cell(comparison["low"], comparison["high"]),
        Cell(""),
    ]
    notes = notes_of(
        _verdict(comparison),
        comparison["study_text"],
        _method(comparison, scoring),
        cells.FAILED_SEEDS if comparison["a"]["failed"] or comparison["b"]["failed"] else None,
        *comparison["warnings"],
    )
    task = task_label or comparison["env"] or "An unknown environment"
    caption = f"{task}, by {comparison['metric']} ({direction(comparison['goal'])})"
    return Table(_COLUMNS, [_side(comparison, "a"), _side(comparison, "b"), difference], caption, notes)
