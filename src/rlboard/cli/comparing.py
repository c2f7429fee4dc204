"""`compare A B` and `aggregate`: two configurations side by side, and a ranking across environments."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
import typer

from rlboard.cli.connecting import connect_to_url_or_files
from rlboard.cli.options import DataOption, Format, FormatOption, UrlOption, parse_json
from rlboard.cli.output import print_csv, print_document, print_json, print_with_notes, tell, telling_warnings
from rlboard.cli.query_options import with_query_options
from rlboard.cli.scanning import DirsOption
from rlboard.errors import InvalidInput, NotFound
from rlboard.polling import Record
from rlboard.queries import Normalize, RunQuery, Scoring, default_normalize
from rlboard.spec.validation import quote, unknown
from rlboard.tables.csv_text import stream_records

if TYPE_CHECKING:
    from rlboard.app.analytics.compare import Comparison
    from rlboard.app.index.snapshot import Snapshot

EnvsArgument = Annotated[list[str] | None, typer.Argument(metavar="[ENV]...", show_default=False)]
RankedOption = Annotated[Literal["algorithm", "model", "config"], typer.Option(help="What is ranked.")]
NormalizeOption = Annotated[
    Normalize | None,
    typer.Option(help="By default, baselines if any are given, or else minmax."),
]
BaselinesOption = Annotated[
    str | None, typer.Option(metavar="JSON", help='The scores for 0 and 1: {"CartPole-v1": [22, 500]}.')
]
AggregatePart = Literal["rows", "profiles", "improvements"]


def aggregate_options(
    wanted: RunQuery, scoring: Scoring, envs: Sequence[str] | None, baselines: str | None
) -> dict[str, Any]:
    """A command's filters, scoring, environments and baselines, as a client's keywords for an aggregate."""
    if wanted.no_env:
        raise InvalidInput("--no-env", "cannot go with an aggregate, which is over known environments")
    return {
        **wanted.given(),
        **scoring.given(),
        "env": [*(envs or ()), *filter(None, [wanted.env])],
        "baselines": None if baselines is None else parse_json(baselines, "--baselines"),
    }


def _print_records(result: Record, table: AggregatePart) -> None:
    """Print one of an aggregate's tables as JSON, and its warnings on standard error."""
    if table == "profiles":
        print_json([{"label": row["label"], **row["profile"]} for row in result["rows"] if row["profile"]])
    else:
        print_json(result[table])
    for warning in result["warnings"]:
        tell(warning)


@with_query_options
def aggregate(
    wanted: RunQuery,
    scoring: Scoring,
    envs: EnvsArgument = None,
    by: RankedOption = "algorithm",
    normalize: NormalizeOption = None,
    baselines: BaselinesOption = None,
    table: Annotated[AggregatePart, typer.Option(help="The table to print.")] = "rows",
    dirs: DirsOption = None,
    data: DataOption = None,
    url: UrlOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Rank algorithms across environments, by the interquartile mean of their normalised scores."""
    from rlboard.tables.aggregate import aggregate_table

    options = aggregate_options(wanted, scoring, envs, baselines)
    scale = normalize or default_normalize(bool(options["baselines"]))
    options |= {"by": by, "normalize": scale}
    with telling_warnings(), connect_to_url_or_files(url, data, dirs or ()) as client:
        if output is Format.JSON:
            _print_records(client.aggregate(**options), table)
        elif output is Format.TABLE:
            result = client.aggregate(**options)
            print_with_notes(aggregate_table(result, scoring, by, scale, table))
        elif output is Format.CSV:
            print_csv([client.export_table("aggregate", "csv", table=table, **options)])
        else:
            sys.stdout.write(client.export_table("aggregate", output.value, table=table, **options))


def _group_named(snapshot: "Snapshot", wanted: RunQuery, scoring: Scoring, name: str) -> str:
    """The id of the configuration with this id, with a run of this id, or with this label."""
    from rlboard.app.analytics.filters.selection import select_runs

    if name in snapshot.groups:
        return name
    if name in snapshot.runs:
        return snapshot.runs[name].group
    runs = {run.group: run for run in select_runs(snapshot, wanted, scoring.played_on)}.values()
    found = [run for run in runs if snapshot.label(run) == name]
    if not found:
        raise NotFound(unknown("configuration", name, sorted(set(map(snapshot.label, runs)))))
    if len(found) > 1:
        choices = ", ".join(f"{run.group} on {run.env}" for run in found)
        raise InvalidInput("", f"{quote(name)} could be {choices}; give --env, --task or the id")
    return found[0].group


def print_comparison(
    snapshot: "Snapshot", wanted: RunQuery, scoring: Scoring, names: Sequence[str], output: Format
) -> "Comparison":
    """Compare the two configurations that are named, and print the result."""
    from rlboard.app.analytics.compare import compare
    from rlboard.app.analytics.exports import table_of_comparison
    from rlboard.app.analytics.ranking.criteria import as_the_study_scored

    scoring = as_the_study_scored(snapshot, wanted, scoring)
    a, b = (_group_named(snapshot, wanted, scoring, name) for name in names)
    result = compare(snapshot, wanted, a, b, scoring)
    if output is Format.JSON:
        print_json([result])
    elif output is Format.CSV:
        print_csv(stream_records([msgspec.to_builtins(result)]))
    elif output.is_document:
        print_document([table_of_comparison(snapshot, result, scoring)], output)
    else:
        print_with_notes(table_of_comparison(snapshot, result, scoring))
    return result
