"""Comparisons and aggregates as tables and CSV, the same for a route and for a command."""

from collections.abc import Iterator
from typing import Literal

from msgspec import to_builtins

from rlboard.app.analytics.aggregate.aggregate import Aggregate
from rlboard.app.analytics.compare import Comparison
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import Scoring
from rlboard.tables.comparison import comparison_table
from rlboard.tables.csv_text import stream_columns, stream_records
from rlboard.tables.table import Table

AggregatePart = Literal["rows", "profiles", "improvements"]


def table_of_comparison(snapshot: Snapshot, result: Comparison, scoring: Scoring) -> Table:
    """The comparison's table, with its task's label in the caption."""
    tasks = snapshot.envs[result.env].tasks(scoring.played_on)
    label = next((found.task.label for found in tasks if found.task.id == result.task), None)
    return comparison_table(to_builtins(result), scoring, label)


def aggregate_csv(result: Aggregate, part: AggregatePart) -> Iterator[str]:
    """Yield the CSV lines of one of an aggregate's tables."""
    if part == "profiles":
        profiles = ({"label": row.label, **vars(row.profile)} for row in result.rows if row.profile)
        return stream_columns(("label", "threshold", "share", "low", "high"), profiles)
    if part == "improvements":
        return stream_records(to_builtins(result.improvements), ("a", "b"))
    rows = [{key: value for key, value in vars(row).items() if key != "profile"} for row in result.rows]
    return stream_records(to_builtins(rows), ("label",))
