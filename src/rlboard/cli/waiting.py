"""`--wait`: following runs or a sweep to the end, and failing unless they finished."""

from collections.abc import Callable
from typing import Any

from rlboard.cli.connecting import AnyClient
from rlboard.cli.options import Format
from rlboard.cli.output import RUN_COLUMNS, print_records, progress_bar
from rlboard.errors import RlboardError

Record = dict[str, Any]


def wait_with_progress(fetch: Callable[[str], Record], records: list[Record]) -> list[Record]:
    """Poll these runs or sweeps until all have ended, with a progress bar. Returns their last records."""
    from rlboard.polling import wait_for

    def show(latest: list[Record]) -> None:
        done, total = (sum(record[field] for record in latest) for field in ("step", "steps"))
        bar.update(task, completed=done, total=total)

    with progress_bar() as bar:
        task = bar.add_task("training")
        return wait_for(fetch, records, on_progress=show)


def require_finished(runs: list[Record]) -> None:
    """Raise an error that names each run that failed or was cancelled."""
    if ended := [run for run in runs if run["state"] != "finished"]:
        raise RlboardError(
            "\n".join(f"{run['id']} {run['state']}: {run['error'] or 'stopped early'}" for run in ended)
        )


def print_runs(client: AnyClient, runs: list[Record], wait: bool, output: Format) -> None:
    """Print newly queued runs. With `wait`, print them once they have ended, and fail unless all finished."""
    if wait:
        runs = wait_with_progress(client.run, runs)
    print_records(runs, output, RUN_COLUMNS)
    if wait:
        require_finished(runs)
