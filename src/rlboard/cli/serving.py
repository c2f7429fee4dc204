"""`serve` and `worker`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from rlboard.app.scheduler.policy import Policy
from rlboard.cli.options import (
    DataOption,
    ImportOption,
    LogLevel,
    ReturnKeyOption,
    StepKeyOption,
    data_folder,
    start_logging,
)
from rlboard.cores import usable_cores

WorkersOption = Annotated[
    int | None, typer.Option(min=0, max=1024, show_default="from the cores", help="Runs that train at once.")
]
RetriesOption = Annotated[
    int, typer.Option(min=0, help="Restarts of a run in a row that may reach no new checkpoint.")
]
HangOption = Annotated[
    float, typer.Option(min=0, help="A worker with no progress for this long is restarted; 0 for never.")
]
LogLevelOption = Annotated[
    LogLevel, typer.Option(envvar="RLBOARD_LOG_LEVEL", help="debug logs each request.")
]


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    workers: WorkersOption = None,
    watch: Annotated[
        list[Path] | None,
        typer.Option(exists=True, file_okay=False, help="Also show the runs under here, read-only."),
    ] = None,
    step_key: StepKeyOption = None,
    return_key: ReturnKeyOption = None,
    imports: ImportOption = None,
    demo: Annotated[bool, typer.Option("--demo", help="Queue a small real comparison.")] = False,
    root_path: Annotated[str, typer.Option(help="The path under which a proxy serves the dashboard.")] = "",
    data: DataOption = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name under which a proxy serves the dashboard."),
    ] = None,
    retries: RetriesOption = Policy.retries,
    hang_seconds: HangOption = Policy.hang_seconds,
    log_level: LogLevelOption = LogLevel.INFO,
) -> None:
    """Serve the dashboard and the API, and train what is submitted."""
    # What these imports make lives for ever, so the collector is spared it, now and afterwards.
    gc.disable()
    from rlboard.app import server
    from rlboard.app.scheduler.process import default_slots

    gc.freeze()
    gc.enable()
    start_logging(log_level)
    slots = default_slots(usable_cores()) if workers is None else workers
    root_path = f"/{root_path.strip('/')}".rstrip("/")
    server.serve(
        server.Settings(
            data_folder(data),
            host,
            port,
            slots,
            watch or (),
            imports or (),
            demo,
            root_path,
            (step_key, return_key),
            allow_host or (),
            Policy(retries, hang_seconds),
        )
    )


def worker(
    workers: WorkersOption = None,
    imports: ImportOption = None,
    data: DataOption = None,
    until_stdin_closes: Annotated[bool, typer.Option(hidden=True)] = False,
    retries: RetriesOption = Policy.retries,
    hang_seconds: HangOption = Policy.hang_seconds,
    log_level: LogLevelOption = LogLevel.INFO,
) -> None:
    """Train what is queued in the data folder, without serving."""
    import logging
    from contextlib import closing

    from rlboard.app.scheduler.process import default_slots, supervise
    from rlboard.app.services.probe import EnvProbe

    start_logging(log_level)
    slots, folder = default_slots(usable_cores()) if workers is None else workers, data_folder(data)
    if not until_stdin_closes:
        # Better to hear of a bad --import now than from every run in the queue failing.
        with closing(EnvProbe(imports or ())) as probe:
            probe.registered()
        logging.getLogger("rlboard").info("%d training slots are taking runs from %s", slots, folder.path)
    supervise(folder, slots, imports or (), Policy(retries, hang_seconds), until_stdin_closes)
