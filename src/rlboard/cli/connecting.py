"""Where a command that changes runs is carried out: on a server, or in the data folder itself."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from rlboard.cli.options import data_folder
from rlboard.cli.output import progress_bar
from rlboard.errors import RlboardError

if TYPE_CHECKING:
    from rlboard.app.services.runs import RunService
    from rlboard.app.services.sweeps import SweepService
    from rlboard.client import Client

Record = dict[str, Any]


def connect(
    stack: ExitStack, url: str | None, data: Path | None, by_default: bool = False
) -> "Client | None":
    """To `url`, or the data folder's server. `by_default` tries the usual address if no folder is named."""
    from rlboard.client import DEFAULT_URL, Client
    from rlboard.rundir.address import find_server
    from rlboard.rundir.token import stored_token

    folder, token = data_folder(data), None
    if not url and (url := find_server(folder)):
        # The folder's token goes to its own server, and to no other.
        token = os.environ.get("RLBOARD_TOKEN") or stored_token(folder)
    url = url or (DEFAULT_URL if by_default and not data else None)
    return stack.enter_context(Client(url, token=token)) if url else None


def open_folder(stack: ExitStack, data: Path | None, imports: Sequence[str] | None) -> "RunService":
    from rlboard.app.services.runs import RunService
    from rlboard.app.services.workspace import Workspace

    return RunService(stack.enter_context(closing(Workspace(data_folder(data), imports=imports or ()))))


def open_sweeps(
    stack: ExitStack, data: Path | None, imports: Sequence[str] | None, scanned: bool = False
) -> "SweepService":
    from rlboard.app.services.runs import RunService
    from rlboard.app.services.sweeps import SweepService
    from rlboard.app.services.workspace import Workspace

    workspace = stack.enter_context(closing(Workspace(data_folder(data), imports=imports or ())))
    if scanned:
        workspace.index.scan()
    return SweepService(workspace, RunService(workspace))


def fetch_from(source: "Client | RunService") -> Callable[[str], Record]:
    get = source.run if hasattr(source, "run") else source.get
    return lambda run_id: dict(msgspec.to_builtins(get(run_id)))


def wait_with_progress(fetch: Callable[[str], Record], runs: list[Record]) -> list[Record]:
    from rlboard.client import wait_for

    with progress_bar() as bar:
        task = bar.add_task("training", total=sum(run["steps"] for run in runs))
        return wait_for(
            fetch, runs, None, lambda now: bar.update(task, completed=sum(run["step"] for run in now))
        )


def require_finished(runs: list[Record]) -> None:
    ended = [run for run in runs if run["state"] != "finished"]
    if ended:
        raise RlboardError(
            "\n".join(f"{run['id']} {run['state']}: {run['error'] or 'stopped early'}" for run in ended)
        )
