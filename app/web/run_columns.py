"""The columns of the table of runs, which its page and its CSV share."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

from fastapi import Depends, Query

from rlboard.app.analytics.filters.fields import field, known_field
from rlboard.app.index.runs import Run
from rlboard.app.web.export import ResponseFormat, records_csv
from rlboard.errors import InvalidInput
from rlboard.tabular import stream_rows

MOST_COLUMNS = 100


async def _names(
    columns: Annotated[
        list[str] | None,
        Query(description="Between commas; or repeated, if a name has a comma."),
    ] = None,
) -> list[str]:
    names = list(filter(None, columns or ()))
    if len(names) == 1:
        names = [name.strip() for name in names[0].split(",")]
    names = list(filter(None, names))
    if len(set(names) - {"name"}) > MOST_COLUMNS:
        raise InvalidInput("columns", f"takes at most {MOST_COLUMNS}, beside the name")
    return names


ColumnsQuery = Annotated[list[str], Depends(_names)]


def runs_csv(
    export: ResponseFormat, runs: Sequence[Run], names: Sequence[str], all_runs: Callable[[], Sequence[Run]]
) -> Callable[[], Iterator[str]]:
    """What writes each run's id and name, and then the columns that are named, or else all."""
    if not names:
        return lambda: records_csv(runs, ("id", "name"))
    if not export.csv:
        raise InvalidInput("columns", "goes with format=csv; JSON has every field")
    among = all_runs()
    chosen = [field("id"), field("name"), *(known_field(name, among, "columns") for name in names)]
    fields = {each.name: each for each in chosen}
    return lambda: stream_rows(list(fields), ([each.get(run) for each in fields.values()] for run in runs))
