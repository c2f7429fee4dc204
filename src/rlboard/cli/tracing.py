"""`trace`: the steps of a run's test episodes, as CSV, as JSON or as plots."""

import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from rlboard.cli.connecting import AnyClient, connect
from rlboard.cli.options import DataOption, Format, FormatOption, ImportOption, UrlOption, data_folder
from rlboard.cli.output import print_records, print_rows, tell
from rlboard.errors import InvalidInput
from rlboard.output_files import checked_target, write_output
from rlboard.tables.csv_text import stream_rows

_SUFFIXES = (".csv", ".json", ".html")


def tell_left_out(left_out: Mapping[str, str]) -> None:
    for name, cause in left_out.items():
        tell(f"The trace leaves out {name}: {cause}.")


def checked_trace_target(target: str, weights: Path) -> Path:
    """The file for `evaluate --trace`. It is checked before the episodes are played."""
    if Path(target).suffix.lower() in (".json", ".html"):
        raise InvalidInput("--trace", "writes CSV; for JSON or plots, use rlboard trace RUN -o FILE")
    try:
        return checked_target(target, weights)
    except InvalidInput as error:
        raise InvalidInput("--trace", error.problems[0][1]) from None


def _tell_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        tell(f"Warning: {warning}")


def _connect(url: str | None, data: Path | None, imports: list[str], local: bool) -> closing[AnyClient]:
    if not (local or imports):
        return connect(url, data)
    if url:
        raise InvalidInput("--local" if local else "--import", "cannot go with --url, where the server plays")
    from rlboard.cli.local_client import LocalClient

    return closing(LocalClient(data_folder(data), imports))


def _print_episodes(listed: dict[str, Any], episodes: list[dict[str, Any]], output: Format) -> None:
    _tell_warnings(listed["warnings"])
    columns = ["episode", "return", "length"]
    if beside := listed["beside"]:
        tell(f"Beside {beside['name']} ({beside['id']}).")
        columns += ["beside_return", "difference"]
    print_records(episodes, output, columns)


def _write_steps(found: dict[str, Any], target: Path | None, output: Format) -> None:
    _tell_warnings(found["warnings"])
    tell_left_out(found["left_out"])
    rows = [[row[name] for name in found["columns"]] for row in found["rows"]]
    if target:
        is_json = target.suffix.lower() == ".json"
        text = json.dumps(found) if is_json else "".join(stream_rows(found["columns"], rows))
        write_output(target, text.encode())
        tell(f"Wrote {len(rows):,} rows to {target}.")
        print_records(
            found["episodes"], output, ("episode", "return", "length", "stored_return", "reproduced")
        )
    elif output is Format.JSON:
        json.dump(found, sys.stdout)
        print()
    else:
        print_rows(found["columns"], rows, output)


def trace(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's id.", show_default=False)],
    target: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", dir_okay=False, help="A .csv or .json file, or an .html file of plots."
        ),
    ] = None,
    episode: Annotated[
        list[int] | None, typer.Option(help="The number of a test episode, from 0. It may be repeated.")
    ] = None,
    episodes: Annotated[int | None, typer.Option(help="How many test episodes, from the first.")] = None,
    beside: Annotated[
        str | None,
        typer.Option(
            metavar="RUN", help="For plots and --list: a run, or none. By default the task's baseline."
        ),
    ] = None,
    series: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="A plot to open with: a column, sum:reward, sum:info/KEY or lead. It may be repeated.",
        ),
    ] = None,
    only_list: Annotated[
        bool, typer.Option("--list", help="Print each episode's return, and no steps.")
    ] = False,
    local: Annotated[
        bool, typer.Option("--local", help="Play here, with no limits, even if a server is running.")
    ] = False,
    imports: ImportOption = None,
    url: UrlOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Play a run's test episodes again, and give a row for each step, or plots beside a baseline."""
    if target and target.suffix.lower() not in _SUFFIXES:
        raise InvalidInput("--output", f"should end in .csv, .json or .html, got {target.name!r}")
    is_plots = target is not None and target.suffix.lower() == ".html"
    if only_list and (target or episode or episodes is not None):
        raise InvalidInput("--list", "prints all episodes, so it cannot go with -o, --episode or --episodes")
    if beside and not (is_plots or only_list):
        raise InvalidInput("--beside", "goes with -o FILE.html or --list; rows are of one run, so trace each")
    if series and not is_plots:
        raise InvalidInput("--series", "goes with -o FILE.html")
    with _connect(url, data, imports or [], local) as client:
        if only_list:
            listed = client.episodes(run, beside)
            _print_episodes(listed, listed["episodes"], output)
        elif target and is_plots:
            from rlboard.cli.trace_plots import gather_plots

            plots = gather_plots(client, run, beside, episode or [], episodes, series or [])
            write_output(target, plots.html().encode())
            _tell_warnings(plots.warnings)
            tell_left_out(plots.left_out)
            tell(f"Wrote {len(plots.numbers):,} of {len(plots.listed['episodes']):,} episodes to {target}.")
            _print_episodes(plots.listed, plots.notable(), output)
        else:
            _write_steps(client.trace(run, episode, episodes), target, output)
