"""`pause`, `resume`, `cancel`, `checkpoint`, `evaluate-now`, `set`, `extend` and `prune`."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rlboard.cli.connecting import AnyClient, connect, connect_to_url_or_files
from rlboard.cli.options import (
    DataOption,
    Format,
    FormatOption,
    ImportOption,
    ProjectOption,
    UrlOption,
    WaitOption,
    parse_setting,
    whole_number,
)
from rlboard.cli.output import RUN_COLUMNS, print_records, tell, telling_warnings
from rlboard.cli.waiting import Record, require_finished, wait_with_progress
from rlboard.errors import InvalidInput, RlboardError

RunsArgument = Annotated[list[str], typer.Argument(metavar="RUN...", help="Runs' ids.", show_default=False)]


class WhichCode(StrEnum):
    """The values of `--code`."""

    SUBMITTED = "submitted"
    CURRENT = "current"


CodeOption = Annotated[
    WhichCode, typer.Option(help="Go on with your code and data as they were submitted, or as they are now.")
]


def _command(
    runs: list[str],
    action: Callable[[AnyClient, str], Record],
    url: str | None,
    data: Path | None,
    output: Format,
    imports: list[str] | None = None,
    wait: bool = False,
) -> None:
    """Apply `action` to each run and print the results. One run that refuses does not stop the others."""
    done, refusals = [], []
    with connect(url, data, imports) as client:
        for run in runs:
            try:
                done.append(action(client, run))
            except RlboardError as error:
                refusals.append((run, error))
        if wait:
            done = wait_with_progress(client.run, done)
    if done:
        print_records(done, output, RUN_COLUMNS)
    if refusals:
        message = "\n".join(f"{run}: {error}" for run, error in refusals)
        raise InvalidInput("", message) if isinstance(refusals[0][1], InvalidInput) else RlboardError(message)
    if wait:
        require_finished(done)


def plain_command(method: str, summary: str) -> Callable[..., None]:
    """Make a command that calls the client's `method` on each run. `summary` is its help."""

    def command(
        runs: RunsArgument,
        url: UrlOption = None,
        data: DataOption = None,
        output: FormatOption = Format.TABLE,
    ) -> None:
        _command(runs, lambda client, run: getattr(client, method)(run), url, data, output)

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
    _command(runs, lambda client, run: client.resume(run, code.value), url, data, output, imports, wait)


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
        runs, lambda client, run: client.extend(run, steps, code.value), url, data, output, imports, wait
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
    _command(runs, lambda client, run: client.change(run, params), url, data, output, imports)


def prune(
    days: Annotated[float, typer.Option(min=0, help="Only runs that ended at least this long ago.")] = 7,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be freed.")] = False,
    project: ProjectOption = None,
    url: UrlOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Remove the full checkpoints of finished and cancelled runs. Their weights and metrics stay."""
    with telling_warnings(), connect_to_url_or_files(url, data) as client:
        pruned = client.prune(days, dry_run, project)
    print_records(pruned, output, ("run", "bytes"))
    tell(f"{'Would free' if dry_run else 'Freed'} {sum(run['bytes'] for run in pruned) / 1e6:,.1f} MB.")
