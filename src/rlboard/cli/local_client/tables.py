"""The tables of `LocalClient.export_table`: what a route does with a query string, done with keywords."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from msgspec import to_builtins

from rlboard.app.analytics.aggregate.aggregate import Aggregate, aggregate, parse_baselines
from rlboard.app.analytics.compare import compare
from rlboard.app.analytics.exports import AggregatePart, aggregate_csv, table_of_comparison
from rlboard.app.analytics.leaderboard import leaderboard
from rlboard.app.analytics.ranking.criteria import as_the_study_scored
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import Scoring, default_normalize, parse_keywords
from rlboard.tables.aggregate import aggregate_table
from rlboard.tables.csv_text import stream_records
from rlboard.tables.leaderboard import leaderboard_tables
from rlboard.tables.table import MOST_ROWS, Table


class Exported(NamedTuple):
    """A result as CSV lines, and as tables for Markdown and LaTeX."""

    csv: Iterator[str]
    tables: list[Table]


def aggregate_of(snapshot: Snapshot, options: Mapping[str, Any]) -> tuple[Aggregate, Scoring]:
    """The aggregate for the options of `Client.aggregate`, whose `env` may be a list, and its scoring."""
    envs = options.get("env") or ()
    query, scoring, choices = parse_keywords({**options, "env": None}, ("by", "normalize", "baselines"))
    baselines = parse_baselines(json.dumps(choices.pop("baselines", {})))
    envs = [envs] if isinstance(envs, str) else envs
    return aggregate(snapshot, query, scoring, baselines=baselines, envs=envs, **choices), scoring


def _aggregate(snapshot: Snapshot, format: str, options: dict[str, Any]) -> Exported:
    part: AggregatePart = options.pop("table", None) or "rows"
    result, scoring = aggregate_of(snapshot, options)
    scale = options.get("normalize") or default_normalize(bool(options.get("baselines")))
    table = aggregate_table(to_builtins(result), scoring, options.get("by") or "algorithm", scale, part)
    return Exported(aggregate_csv(result, part), [table])


def _comparison(snapshot: Snapshot, format: str, options: dict[str, Any]) -> Exported:
    query, scoring, sides = parse_keywords(options, ("a", "b"))
    scoring = as_the_study_scored(snapshot, query, scoring)
    result = compare(snapshot, query, sides.get("a", ""), sides.get("b", ""), scoring)
    return Exported(stream_records([to_builtins(result)]), [table_of_comparison(snapshot, result, scoring)])


def _leaderboard(snapshot: Snapshot, format: str, options: dict[str, Any]) -> Exported:
    query, scoring, choices = parse_keywords(options, ("by", "limit"))
    scoring = as_the_study_scored(snapshot, query, scoring)
    by, limit = choices.get("by", "config"), choices.get("limit", None if format == "csv" else MOST_ROWS)
    board = to_builtins(leaderboard(snapshot, query, scoring, by, limit))
    lines = stream_records(board["rows"], ("rank", "env", "label"))
    return Exported(lines, list(leaderboard_tables(board, scoring, by)))


ROUTES = {"leaderboard": _leaderboard, "compare": _comparison, "aggregate": _aggregate}
