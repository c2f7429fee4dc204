"""`sweeps`, and the part of `submit` that queues one."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from rlboard.cli.connecting import (
    Record,
    connect,
    fetch_from,
    open_sweeps,
    require_finished,
    wait_with_progress,
)
from rlboard.cli.options import DataOption, Format, FormatOption, ImportOption, UrlOption, data_folder
from rlboard.cli.output import RUN_COLUMNS, print_records, progress_bar, tell
from rlboard.cli.query_options import with_query_options
from rlboard.errors import InvalidInput, RlboardError
from rlboard.queries import RunQuery, Scoring

if TYPE_CHECKING:
    from rlboard.app.services.sweeps import SweepService
    from rlboard.client import Client

SWEEP_COLUMNS = ("id", "method", "env", "state", "step", "steps", "best")


class Action(StrEnum):
    MEMBERS = "members"
    LINEAGE = "lineage"
    SCHEDULE = "schedule"
    PAUSE = "pause"
    RESUME = "resume"
    CANCEL = "cancel"
    CONFIRM = "confirm"


def is_sweep(fields: dict[str, Any]) -> bool:
    return bool({"method", "base", "space"} & fields.keys())


def _wait(fetch: Callable[[str], Any], sweep: Record) -> Record:
    from rlboard.client import wait_for

    with progress_bar() as bar:
        task = bar.add_task(sweep["id"], total=sweep["steps"])
        return wait_for(
            lambda sweep_id: msgspec.to_builtins(fetch(sweep_id)),
            [sweep],
            on_progress=lambda now: bar.update(task, completed=now[0]["step"], total=now[0]["steps"]),
        )[0]


def submit_sweep(
    fields: dict[str, Any],
    url: str | None,
    wait: bool,
    imports: list[str] | None,
    data: Path | None,
    output: Format,
) -> None:
    from rlboard.spec.sweep import SweepSpec

    with ExitStack() as stack:
        fetch: Callable[[str], Any]
        if client := connect(stack, url, data, by_default=True):
            sweep, fetch = client.submit_sweep(fields), client.sweep
        else:
            service = open_sweeps(stack, data, imports)
            sweep, fetch = msgspec.to_builtins(service.submit(SweepSpec.parse(fields))), service.get
            tell(f"Queued in {data_folder(data).path}, for `rlboard serve` or `rlboard worker` to train.")
        if wait:
            sweep = _wait(fetch, sweep)
    print_records([sweep], output, SWEEP_COLUMNS)
    if wait and sweep["state"] != "finished":
        errors = dict.fromkeys(each["error"] for each in sweep["members"] if each["error"])
        raise RlboardError("\n".join([f"{sweep['id']} {sweep['state']}", *errors]))


def _print_part(sweep: Record, part: Action, output: Format) -> None:
    params = [f"params.{name}" for name in sweep["spec"]["space"]]
    held_out = any(each["seen_return"] is not None for each in sweep["members"])
    scores = ["seen_return", "test_return", "generalisation_gap"] if held_out else ["test_return"]
    columns = {
        Action.MEMBERS: ["member", "run", "state", "step", *params, "score", *scores],
        Action.LINEAGE: ["step", "member", "donor", *params],
        Action.SCHEDULE: ["step", "member", *params],
    }
    print_records(sweep[part], output, columns[part])


def _confirm(
    source: "Client | SweepService", sweep: str, wanted: dict[str, int], query: RunQuery, scoring: Scoring
) -> list[Record]:
    from rlboard.client import Client
    from rlboard.spec.sweep import SweepConfirmation

    confirmation = SweepConfirmation.parse(wanted)
    if isinstance(source, Client):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            runs = source.confirm_sweep(sweep, **wanted, **query.given(), **scoring.given())
        skipped = [str(each.message) for each in caught]
    else:
        confirmed = source.confirm(sweep, confirmation, query, scoring)
        runs, skipped = msgspec.to_builtins(confirmed.runs), confirmed.warnings
    for message in skipped:
        tell(message)
    return runs


@with_query_options
def sweeps(
    query: RunQuery,
    scoring: Scoring,
    sweep_id: Annotated[
        str | None, typer.Argument(metavar="[SWEEP]", help="Its id.", show_default=False)
    ] = None,
    action: Annotated[Action, typer.Argument(help="What to print of it, or to do to it.")] = Action.MEMBERS,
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
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """List sweeps, or show, control or confirm one. `submit` queues them.

    The options that select and score runs are for members and confirm.
    """
    wanted = {name: value for name, value in (("top", top), ("seeds", seeds)) if value is not None}
    for_confirm, options = [*wanted, *(["wait"] if wait else [])], query.given() | scoring.given()
    if options and not (sweep_id and action in (Action.MEMBERS, Action.CONFIRM)):
        raise InvalidInput(
            f"--{next(iter(options)).replace('_', '-')}", "goes with a sweep's members, or with confirm"
        )
    if for_confirm and action is not Action.CONFIRM:
        raise InvalidInput(f"--{for_confirm[0]}", "goes with confirm")
    for name in options.keys() & {"sweep", "env", "no_env", "fresh"}:
        raise InvalidInput(f"--{name.replace('_', '-')}", "cannot go with a sweep, which has its own runs")
    with ExitStack() as stack:
        client = connect(stack, url, data, by_default=not data_folder(data).runs.is_dir())
        service: Any = None if client else open_sweeps(stack, data, imports, scanned=True)
        if sweep_id is None:
            print_records(client.sweeps() if client else service.all(), output, SWEEP_COLUMNS)
        elif action is Action.CONFIRM:
            runs = _confirm(client or service, sweep_id, wanted, query, scoring)
            runs = wait_with_progress(fetch_from(client or service.runs), runs) if wait else runs
            print_records(runs, output, RUN_COLUMNS)
            require_finished(runs if wait else [])
        elif action in (Action.PAUSE, Action.RESUME, Action.CANCEL):
            command = getattr(client, f"{action}_sweep") if client else getattr(service, action)
            print_records([command(sweep_id)], output, SWEEP_COLUMNS)
        else:
            sweep = client.sweep(sweep_id, **options) if client else service.get(sweep_id, query, scoring)
            _print_part(msgspec.to_builtins(sweep), action, output)
