"""Any rows or records as a table: lists of runs, the answer to a query, and so on."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from rlboard.nested import flatten
from rlboard.tables.cells import is_number, plain_cell, score_cell
from rlboard.tables.table import MOST_ROWS, Cell, Column, Record, Table, left_out_note, notes_of

RUN_COLUMNS = ("id", "name", "env", "algorithm", "seed", "state", "step")

_SCORE = re.compile(
    r"scores\..+|(\w+_)?(return|score)|final|max|auc|test|mean|low|high|difference|generalisation_gap"
)


def _cell(value: Any, is_score: bool) -> Cell:
    return score_cell(value) if is_score and is_number(value) else plain_cell(value)


def rows_table(
    names: Sequence[str],
    rows: Sequence[Sequence[Any]],
    caption: str = "",
    notes: Iterable[str | None] = (),
    total: int | None = None,
    round_scores: bool = False,
) -> Table:
    """Make a table of the first `MOST_ROWS` rows. `total` is how many there are, if `rows` are only some.

    With `round_scores`, columns that are named as scores are rounded as on the leaderboard.
    """
    shown = rows[:MOST_ROWS]
    if not total and not rows:
        notes = [*notes, "There are no rows."]
    are_scores = [round_scores and bool(_SCORE.fullmatch(name)) for name in names]
    columns = [
        Column(name, "number" if any(is_number(row[place]) for row in shown) else "text")
        for place, name in enumerate(names)
    ]
    cells = [list(map(_cell, row, are_scores)) for row in shown]
    return Table(columns, cells, caption, notes_of(*notes, left_out_note(len(shown), total or len(rows))))


def records_table(
    records: Iterable[Any],
    names: Sequence[str] = (),
    caption: str = "",
    notes: Iterable[str | None] = (),
    total: int | None = None,
) -> Table:
    """Make a table of dataclasses or dictionaries, with the fields `names`, or else all that have a value.

    A name such as `params.gamma` reaches one level down.
    """
    records = list(records)
    flat = [dict(flatten(msgspec.to_builtins(record), levels=1)) for record in records[:MOST_ROWS]]
    if not names:
        names = list(dict.fromkeys(key for row in flat for key, value in row.items() if value is not None))
    rows = [[row.get(name) for name in names] for row in flat]
    table = rows_table(names, rows, caption, notes, total or len(records), round_scores=True)
    titles = [name.removeprefix("params.") for name in names]
    if len(set(titles)) < len(titles):
        return table
    columns = [Column(title, column.kind) for title, column in zip(titles, table.columns, strict=True)]
    return replace(table, columns=columns)


def query_table(names: Sequence[str], rows: Sequence[Sequence[Any]], is_truncated: bool) -> Table:
    """Make a table of the answer to a SQL query."""
    note = f"The query has more rows than the {len(rows):,} that were fetched." if is_truncated else None
    return rows_table(names, rows, "Result of a query", [note])


def episodes_table(listed: Record) -> Table:
    """Make a table of a run's test episodes, with the returns of any run that they are listed beside."""
    names, caption = ["episode", "return", "length"], f"Test episodes of {listed['run']['name']}"
    if beside := listed["beside"]:
        names += ["beside_return", "difference"]
        caption += f", beside {beside['name']}"
    return records_table(listed["episodes"], names, caption, listed["warnings"])
