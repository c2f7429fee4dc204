"""`pause`, `resume`, `cancel`, `checkpoint`, `evaluate-now`, `set`, `extend` and `prune`."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from rlboard.cli.connecting import connect, fetch_from, open_folder, require_finished, wait_with_progress
from rlboard.cli.numbers import whole_number
from rlboard.cli.options import (
    DataOption,
    Format,
    FormatOption,
    ImportOption,
    UrlOption,
    data_folder,
    parse_setting,
)
from rlboard.cli.output import RUN_COLUMNS, print_records, tell
from rlboard.errors import InvalidInput, NotFound, RlboardError

RunsArgument = Annotated[list[str], typer.Argument(metavar="RUN...", help="Runs' ids.", show_default=False)]
WaitOption = Annotated[bool, typer.Option("--wait", help="Return when every run has ended.")]


class WhichCode(StrEnum):
    SUBMITTED = "submitted"
    CURRENT = "current"


CodeOption = Annotated[
    WhichCode, typer.Option(help="Go on with your code and data as they were submitted, or as they are now.")
]


def _command(
    runs: list[str],
    order: Callable[[Any, str], object],
    url: str | None,
    data: Path | None,
    output: Format,
    imports: list[str] | None = None,
    wait: bool = False,
) -> None:
    """`order` is given a `Client` or a `ControlService`. One run that refuses does not stop the others."""
    done, refusals = [], []
    with ExitStack() as stack:
        source = connect(stack, url, data, by_default=not data_folder(data).runs.is_dir())
        service = source or open_folder(stack, data, imports)
        for run in runs:
            try:
                done.append(msgspec.to_builtins(order(getattr(service, "control", service), run)))
            except RlboardError as error:
                refusals.append((run, error))
        if wait:
            done = wait_with_progress(fetch_from(service), done)
    if done:
        print_records(done, output, RUN_COLUMNS)
    if refusals:
        message = "\n".join(f"{run}: {error}" for run, error in refusals)
        raise InvalidInput("", message) if isinstance(refusals[0][1], InvalidInput) else RlboardError(message)
    if wait:
        require_finished(done)


def plain_command(name: str, summary: str) -> Callable[..., None]:
    def command(
        runs: RunsArgument,
        url: UrlOption = None,
        data: DataOption = None,
        output: FormatOption = Format.TABLE,
    ) -> None:
        _command(runs, lambda service, run: getattr(service, name)(run), url, data, output)

    command.__doc__ = summary
    return command


def resume(
    runs: RunsArgument,
    code: CodeOption = WhichCode.SUBMITTED,
    wait: WaitOption = False,
    url: UrlOption = None,
    imports: ImportOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Queue paused or failed runs, to go on from their last full checkpoint."""
    _command(runs, lambda service, run: service.resume(run, code.value), url, data, output, imports, wait)


def extend(
    runs: RunsArgument,
    steps: Annotated[
        int,
        typer.Option(
            parser=whole_number(1), metavar="N", help="How many more to train for.", show_default=False
        ),
    ],
    code: CodeOption = WhichCode.SUBMITTED,
    wait: WaitOption = False,
    url: UrlOption = None,
    imports: ImportOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Train finished runs for more steps."""
    _command(
        runs, lambda service, run: service.extend(run, steps, code.value), url, data, output, imports, wait
    )


def set_params(
    words: Annotated[list[str], typer.Argument(metavar="RUN... KEY=VALUE...", show_default=False)],
    url: UrlOption = None,
    imports: ImportOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Change parameters, such as learning_rate, of runs that are queued, running, paused or failed."""
    runs = [word for word in words if "=" not in word]
    settings = (parse_setting(word) for word in words if "=" in word)
    params = {key.removeprefix("params."): value for key, value in settings}
    if not runs or not params:
        raise InvalidInput("", "give a run and a parameter, as in: rlboard set RUN learning_rate=1e-4")
    _command(runs, lambda service, run: service.change(run, params), url, data, output, imports)


def prune(
    days: Annotated[float, typer.Option(min=0, help="Only runs that ended at least this long ago.")] = 7,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be freed.")] = False,
    url: UrlOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Remove the full checkpoints of finished and cancelled runs. Their weights and metrics stay."""
    from rlboard.client import Client

    if url:
        with Client(url) as client:
            pruned = client.prune(days, dry_run)
    else:
        from rlboard.app.services.workspace import Workspace

        if not (folder := data_folder(data)).runs.is_dir():
            raise NotFound(f"there are no runs in {folder.path}; use --data for another folder, or --url")
        with closing(Workspace(folder)) as workspace:
            workspace.index.scan()
            pruned = msgspec.to_builtins(workspace.storage.prune(days, dry_run))
    print_records(pruned, output, ("run", "bytes"))
    tell(f"{'Would free' if dry_run else 'Freed'} {sum(each['bytes'] for each in pruned) / 1e6:,.1f} MB.")
