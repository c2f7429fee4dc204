"""`tune`, which starts a `tpe` sweep with no spec file, and what `submit` does with any sweep."""

from collections.abc import Sequence
from operator import methodcaller
from pathlib import Path
from typing import Annotated, Any

import typer

from rlboard.cli.options import (
    DataOption,
    Format,
    FormatOption,
    ImportOption,
    NewProjectOption,
    UrlOption,
    WaitOption,
    set_field_or_parameter,
    whole_number,
)
from rlboard.cli.output import SWEEP_COLUMNS, print_records, tell
from rlboard.cli.submitting import submitting
from rlboard.cli.waiting import Record, wait_with_progress
from rlboard.errors import InvalidInput, RlboardError
from rlboard.projects import with_default_project, with_project
from rlboard.wording import count


def tell_outcome(sweep: Record) -> None:
    """Say what a sweep's tables leave out: what it could not do, and what a `tpe` sweep has found."""
    for warning in sweep.get("warnings", ()):
        tell(warning)
    if sweep["hindrance"]:
        tell(f"The sweep does not move: {sweep['hindrance']}.")
    if refused := sweep["refused"]:
        how_many, command = count(len(refused), "drawn combination"), f"rlboard sweeps {sweep['id']} refused"
        tell(f"A run would refuse {how_many}, so the search drew again; see `{command}`.")
    if sweep["ended_early"]:
        tell(f"The search ended before its {sweep['spec']['trials']:,} trials, since {sweep['ended_early']}.")
    if sweep["verdict"]:
        tell(f"{sweep['study']}: {sweep['verdict']['text']}")
    if sweep["method"] == "tpe" and sweep["best_params"]:
        values = ", ".join(f"{name}={value}" for name, value in sweep["best_params"].items())
        tell(f"The best weights are those of {sweep['best']}, with {values}.")


def _print_preview(preview: Record, output: Format) -> None:
    if output is Format.TABLE:
        rows = [
            {"parameter": name, "kind": kind, "values": values}
            for name, dimension in preview["space"].items()
            for kind, values in dimension.items()
        ]
        print_records(rows, output, ("parameter", "kind", "values"))
    else:
        print_records([preview], output, ())
    tell(preview["text"])


def submit_sweep(
    fields: dict[str, Any],
    wait: bool,
    dry_run: bool,
    url: str | None,
    data: Path | None,
    imports: Sequence[str] | None,
    output: Format,
    scripts: Path | None = None,
) -> None:
    """Queue a sweep and print it. With `wait`, do so once it has ended, and fail unless it finished."""
    send = methodcaller("sweep_cost" if dry_run else "submit_sweep", fields)
    with submitting(fields, send, url, data, imports, scripts) as (client, answer):
        if dry_run:
            _print_preview(answer, output)
            return
        if answer["cost"]:
            tell(answer["cost"]["text"])
        [sweep] = wait_with_progress(client.sweep, [answer]) if wait else [answer]
    print_records([sweep], output, SWEEP_COLUMNS)
    tell_outcome(sweep)
    if wait and sweep["state"] != "finished":
        errors = dict.fromkeys(member["error"] for member in sweep["members"] if member["error"])
        raise RlboardError("\n".join([f"{sweep['id']} {sweep['state']}", *errors]))


def tune(
    env: Annotated[str, typer.Option(help="A Gymnasium or PettingZoo id, or module:Class.")],
    algorithm: Annotated[str, typer.Option(help="dqn, ppo, a2c, ddpg, td3, sac, tqc or a plug-in's name.")],
    model: Annotated[str | None, typer.Option(help="As for train.")] = None,
    steps: Annotated[
        int | None, typer.Option(parser=whole_number(1), metavar="N", help="Environment steps of each run.")
    ] = None,
    trials: Annotated[int | None, typer.Option(help="How many trials.", show_default="30")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A parameter to keep fixed, or a field of the base."),
    ] = None,
    prune: Annotated[bool, typer.Option("--prune", help="Stop trials that are far behind.")] = False,
    no_study: Annotated[
        bool, typer.Option("--no-study", help="Do not test the best trials against the preset.")
    ] = False,
    wait: WaitOption = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the space and the cost, and queue nothing.")
    ] = False,
    project: NewProjectOption = None,
    url: UrlOption = None,
    imports: ImportOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Tune an algorithm on an environment: a tpe sweep of its default space, and then a study of the best.

    It is queued as by `submit`, which also takes a space of your own.
    """
    if dry_run and wait:
        raise InvalidInput("--dry-run", "cannot go with --wait")
    given = {"env": env, "algorithm": algorithm, "model": model, "steps": steps}
    base = {name: value for name, value in given.items() if value is not None}
    for setting in settings or ():
        set_field_or_parameter(base, setting)
    fields = {"method": "tpe", "base": base, "trials": trials, "prune": prune, "study": not no_study}
    submit_sweep(
        with_default_project(with_project(fields, project)), wait, dry_run, url, data, imports, output
    )
