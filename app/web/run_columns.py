"""The `columns` parameter, which the table of runs and its exports share."""

from collections.abc import Callable, Sequence
from typing import Annotated

from fastapi import Depends, Query, Response

from rlboard.app.analytics.filters.fields import field, known_field
from rlboard.app.index.runs import Run
from rlboard.app.web.export import ResponseFormat
from rlboard.errors import InvalidInput
from rlboard.queries import Scoring
from rlboard.tables.csv_text import stream_rows
from rlboard.tables.records import RUN_COLUMNS, records_table, rows_table

MOST_COLUMNS = 100
_HELP = "Comma-separated names. If a name contains a comma, repeat the parameter instead."


async def _column_names(
    columns: Annotated[list[str] | None, Query(description=_HELP)] = None,
) -> list[str]:
    names = list(filter(None, columns or ()))
    if len(names) == 1:
        names = [name.strip() for name in names[0].split(",")]
    names = list(filter(None, names))
    if len(set(names) - {"name"}) > MOST_COLUMNS:
        raise InvalidInput("columns", f"takes at most {MOST_COLUMNS}, beside the name")
    return names


ColumnsQuery = Annotated[list[str], Depends(_column_names)]


def export_runs(
    export: ResponseFormat,
    result: object,
    runs: Sequence[Run],
    total: int,
    scoring: Scoring,
    names: Sequence[str],
    all_runs: Callable[[], Sequence[Run]],
) -> Response:
    """Send `result` as JSON, or else `runs` with their id, name and the named columns.

    With no names, CSV has every field, and Markdown and LaTeX have the main ones and the score.
    """
    if not names:
        main = (*RUN_COLUMNS, "metric", f"scores.{scoring.score_name}")
        return export.respond_records(
            result,
            "runs",
            runs,
            "id",
            "name",
            to_tables=lambda: [records_table(runs, main, "Runs", total=total)],
        )
    if export.is_json:
        raise InvalidInput("columns", "goes with format=csv, markdown or latex; JSON has every field")
    known_runs = all_runs()
    chosen = [field("id"), field("name"), *(known_field(name, known_runs, "columns") for name in names)]
    fields = {column.name: column for column in chosen}
    rows = ([column.get(run) for column in fields.values()] for run in runs)
    return export.respond(
        result,
        "runs",
        lambda: stream_rows(list(fields), rows),
        lambda: [rows_table(list(fields), list(rows), "Runs", total=total, round_scores=True)],
    )
