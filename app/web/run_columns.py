"""The `columns` parameter, which the table of runs and its CSV export share."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

from fastapi import Depends, Query

from rlboard.app.analytics.filters.fields import field, known_field
from rlboard.app.index.runs import Run
from rlboard.app.web.export import ResponseFormat, records_csv
from rlboard.errors import InvalidInput
from rlboard.tabular import stream_rows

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


def runs_csv(
    export: ResponseFormat, runs: Sequence[Run], names: Sequence[str], all_runs: Callable[[], Sequence[Run]]
) -> Callable[[], Iterator[str]]:
    """Return a function that writes the runs as CSV: id, name, and the named columns or else all."""
    if not names:
        return lambda: records_csv(runs, ("id", "name"))
    if not export.csv:
        raise InvalidInput("columns", "goes with format=csv; JSON has every field")
    known_runs = all_runs()
    chosen = [field("id"), field("name"), *(known_field(name, known_runs, "columns") for name in names)]
    fields = {column.name: column for column in chosen}
    return lambda: stream_rows(
        list(fields), ([column.get(run) for column in fields.values()] for run in runs)
    )
