"""`projects`, which lists the projects, and `move`, which puts runs, a sweep, a study or a folder in one."""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from rlboard.cli.connecting import connect
from rlboard.cli.options import DataOption, Format, FormatOption, UrlOption, data_folder
from rlboard.cli.output import print_records, tell
from rlboard.errors import InvalidInput, RlboardError

_COLUMNS = ("name", "runs", "running", "queued", "sweeps", "studies", "envs", "last_created_at")


def projects(url: UrlOption = None, data: DataOption = None, output: FormatOption = Format.TABLE) -> None:
    """List the projects, with what is in each. `rlboard list --project -` prints the runs in none."""
    with connect(url, data) as client:
        found = client.projects()
    print_records(found, output, _COLUMNS)
    if not found and output is Format.TABLE:
        tell("No run is in a project. --project puts new runs in one, and `rlboard move` others.")


def _move_folder(folder: Path, project: str, url: str | None, data: Path | None) -> dict[str, Any]:
    """With no --url the choice is stored in the data folder, even if no server watches the path yet."""
    if url:
        with connect(url, data) as client:
            return client.move_folder(folder, project)
    from rlboard.cli.local_client import LocalClient

    path = Path(os.path.abspath(folder))
    with closing(LocalClient(data_folder(data), dirs=[path.parent if path.is_file() else path])) as local:
        return local.move_folder(path, project)


def move(
    to: Annotated[str, typer.Option(metavar="PROJECT", help="The project, or - for none.")],
    runs: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", show_default=False)] = None,
    sweep: Annotated[str | None, typer.Option(metavar="ID", help="A sweep, with all its runs.")] = None,
    study: Annotated[str | None, typer.Option(metavar="ID", help="A study, with all its runs.")] = None,
    folder: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A watched folder, with the runs that it gets later.")
    ] = None,
    whole: Annotated[
        bool, typer.Option("--whole", help="A RUN of a sweep or a study takes all of that along.")
    ] = False,
    url: UrlOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Move runs, a sweep, a study or a watched folder to a project, or out of theirs."""
    if sum(map(bool, (runs, sweep, study, folder))) != 1:
        raise InvalidInput("RUN", "give the ids of some runs, or else one of --sweep, --study and --folder")
    if whole and not runs:
        raise InvalidInput("--whole", "goes with RUN")
    if folder:
        print_records([_move_folder(folder, to, url, data)], output, ("path", "project", "runs"))
        return
    with connect(url, data) as client:
        if sweep or study:
            moved = client.move_sweep(sweep, to) if sweep else client.move_study(study or "", to)
            print_records([moved], output, ("id", "name", "project"))
            return
        result = client.move(runs or [], to, whole)
        print_records([client.run(run) for run in result["done"]], output, ("id", "name", "project"))
    if refusals := [f"{', '.join(part['runs'])}: {part['cause']}" for part in result["failed"]]:
        raise RlboardError("\n".join(refusals))
