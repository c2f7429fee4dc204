"""`sweeps`: listing sweeps, and showing, controlling or confirming one."""

from enum import StrEnum
from typing import Annotated

import typer

from rlboard.cli.connecting import connect
from rlboard.cli.options import DataOption, Format, FormatOption, ImportOption, ScriptsOption, UrlOption
from rlboard.cli.output import (
    SWEEP_COLUMNS,
    print_document,
    print_records,
    tell,
    telling_warnings,
    with_projects,
)
from rlboard.cli.query_options import option_name, with_query_options
from rlboard.cli.ties import tell_ties
from rlboard.cli.tuning import tell_outcome
from rlboard.cli.waiting import Record, print_runs
from rlboard.errors import InvalidInput
from rlboard.queries import RunQuery, Scoring
from rlboard.tables.sweep import sweep_columns, sweep_rows, sweep_table


class SweepAction(StrEnum):
    """What `sweeps ID` prints of a sweep, or does to it."""

    MEMBERS = "members"
    LINEAGE = "lineage"
    ROUNDS = "rounds"
    SCHEDULE = "schedule"
    IMPORTANCES = "importances"
    REFUSED = "refused"
    PAUSE = "pause"
    RESUME = "resume"
    CANCEL = "cancel"
    CONFIRM = "confirm"


def _print_table(sweep: Record, table: SweepAction, output: Format) -> None:
    if output.is_document:
        print_document([sweep_table(sweep, table)], output)
        return
    print_records(sweep_rows(sweep, table), output, sweep_columns(sweep, table))
    if table is SweepAction.IMPORTANCES and sweep["importances_note"]:
        tell(f"There are no importances. {sweep['importances_note']}")
    if table is SweepAction.MEMBERS:
        tell_outcome(sweep)


@with_query_options
def sweeps(
    query: RunQuery,
    scoring: Scoring,
    sweep_id: Annotated[
        str | None, typer.Argument(metavar="[SWEEP]", help="Its id.", show_default=False)
    ] = None,
    action: Annotated[
        SweepAction, typer.Argument(help="What to print of it, or to do to it.")
    ] = SweepAction.MEMBERS,
    top: Annotated[
        int | None, typer.Option(help="For confirm: how many configurations.", show_default="3")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(help="For confirm: how many seeds each.", show_default="5")
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="For confirm: return when its runs have ended.")
    ] = False,
    url: UrlOption = None,
    imports: ImportOption = None,
    scripts: ScriptsOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """List sweeps, or show, control or confirm one. `submit` queues them.

    The options that select and score runs are for members, importances and confirm. --project is also for
    the list.
    """
    options = query.given() | scoring.given()
    counts = {name: value for name, value in (("top", top), ("seeds", seeds)) if value is not None}
    is_listing = sweep_id is None and options.keys() == {"project"}
    is_scored = action in (SweepAction.MEMBERS, SweepAction.IMPORTANCES, SweepAction.CONFIRM)
    if options and not is_listing and not (sweep_id and is_scored):
        raise InvalidInput(
            option_name(next(iter(options))), "goes with a sweep's members or importances, or with confirm"
        )
    if (counts or wait) and action is not SweepAction.CONFIRM:
        raise InvalidInput(option_name(next(iter(counts), "wait")), "goes with confirm")
    for name in options.keys() & {"sweep", "env", "no_env", "fresh"}:
        raise InvalidInput(option_name(name), "cannot go with a sweep, which has its own runs")
    with connect(url, data, imports, scripts=scripts) as client:
        if sweep_id is None:
            with telling_warnings():
                found = client.sweeps(query.project)
            print_records(found, output, with_projects(SWEEP_COLUMNS, found))
        elif action is SweepAction.CONFIRM:
            with telling_warnings():
                runs = client.confirm_sweep(sweep_id, **counts, **options)
            print_runs(client, runs, wait, output)
        elif action in (SweepAction.PAUSE, SweepAction.RESUME, SweepAction.CANCEL):
            sweep = getattr(client, f"{action}_sweep")(sweep_id)
            print_records([sweep], output, SWEEP_COLUMNS)
            for warning in sweep.get("warnings", ()):
                tell(warning)
        else:
            sweep = client.sweep(sweep_id, **options)
            _print_table(sweep, action, output)
            if action is SweepAction.MEMBERS and output is Format.TABLE:
                tell_ties(sweep["ties"], data, url)
