"""`rlboard sync`."""

from pathlib import Path
from typing import Annotated

import typer

from rlboard.cli.options import DataOption, Format, FormatOption, data_folder
from rlboard.cli.output import print_records, tell
from rlboard.errors import InvalidInput, RlboardError


def sync(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(help="Runs' folders, or folders of them. By default the data folder's outbox."),
    ] = None,
    url: Annotated[
        str | None, typer.Option("--url", help="The server. By default the one that each run was logged to.")
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Also send runs that were deleted on the server.")
    ] = False,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Send what start_run(url=...) could not. It is safe to repeat."""
    from rlboard.remote.outbox import checked_url, runs_to_send
    from rlboard.remote.requests import RunDeleted
    from rlboard.remote.syncing import sync_run

    url = None if url is None else checked_url(url)
    named = [path.expanduser().resolve() for path in folders or [data_folder(data).path]]
    runs = dict.fromkeys(run for path in named for run in runs_to_send(path))
    sent, has_failed = [], False
    for run in runs:
        try:
            sent.append(sync_run(run, url, again=again))
        except (RlboardError, OSError) as error:
            if isinstance(error, InvalidInput) and len(runs) == 1:
                raise
            is_skipped = isinstance(error, RunDeleted) and run not in named
            has_failed |= not is_skipped
            tell(f"{'Skipped' if is_skipped else 'Error'}: {error}")
    if sent or output is not Format.TABLE:
        print_records(sent, output, ("id", "state", "url"))
    if has_failed:
        raise typer.Exit(1)
