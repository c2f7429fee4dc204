"""The commands that run the service: `serve`, `worker` and `move-database`."""

from pathlib import Path
from typing import Annotated

import typer

from rlboard.app.scheduler.config import FailureConfig, SupervisorConfig
from rlboard.app.scheduler.executors import EXECUTORS
from rlboard.cli.options import (
    AllowPathOption,
    DataOption,
    ImportOption,
    LogLevel,
    ScriptsOption,
    data_folder,
    start_logging,
)
from rlboard.cli.output import tell
from rlboard.cli.query_options import KeyOptions, with_query_options
from rlboard.errors import InvalidInput, RlboardError
from rlboard.processes.cores import usable_cores
from rlboard.processes.garbage_collection import long_lived_objects

MOST_SLOTS = 1024

WorkersOption = Annotated[
    int | None,
    typer.Option(
        min=0,
        max=MOST_SLOTS,
        show_default="from the cores, or all that Ray has room for",
        help="Runs that train at once.",
    ),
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
ExecutorOption = Annotated[
    str, typer.Option(envvar="RLBOARD_EXECUTOR", metavar="|".join(EXECUTORS), help="Where runs train.")
]
RayAddressOption = Annotated[
    str | None,
    typer.Option(
        envvar="RLBOARD_RAY_ADDRESS",
        show_default="a cluster of this machine alone",
        help="The Ray cluster that this machine is a node of: HOST:PORT or auto.",
    ),
]


def _supervisor_config(
    data: Path | None,
    workers: int | None,
    imports: list[str] | None,
    failures: FailureConfig,
    executor: str,
    address: str | None,
    scripts_file: Path | None,
) -> SupervisorConfig:
    from rlboard.app.scheduler.process import default_slots
    from rlboard.scripts.declarations import read_scripts

    if executor not in EXECUTORS:
        raise InvalidInput("--executor", f"should be {' or '.join(EXECUTORS)}, got {executor!r}")
    if address and executor != "ray":
        raise InvalidInput("--ray-address", "goes with --executor ray")
    if workers is None:
        workers = default_slots(usable_cores()) if executor == "local" else MOST_SLOTS
    scripts_file = scripts_file and scripts_file.expanduser().absolute()
    scripts = read_scripts(scripts_file)
    return SupervisorConfig(
        data_folder(data), workers, imports or (), failures, executor, address, scripts_file, scripts
    )


@with_query_options
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    workers: WorkersOption = None,
    watch: Annotated[
        list[Path] | None,
        typer.Option(exists=True, file_okay=False, help="Also show the runs under here, read-only."),
    ] = None,
    *,
    keys: KeyOptions,
    imports: ImportOption = None,
    allow_paths: AllowPathOption = None,
    demo: Annotated[bool, typer.Option("--demo", help="Queue a small real comparison.")] = False,
    root_path: Annotated[str, typer.Option(help="The path under which a proxy serves the dashboard.")] = "",
    data: DataOption = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name under which a proxy serves the dashboard."),
    ] = None,
    retries: RetriesOption = FailureConfig.retries,
    hang_seconds: HangOption = FailureConfig.hang_seconds,
    log_level: LogLevelOption = LogLevel.INFO,
    executor: ExecutorOption = "local",
    ray_address: RayAddressOption = None,
    scripts: ScriptsOption = None,
) -> None:
    """Serve the dashboard and the API, and train what is submitted."""
    with long_lived_objects():
        from rlboard.app import server

    start_logging(log_level)
    supervisor = _supervisor_config(
        data, workers, imports, FailureConfig(retries, hang_seconds), executor, ray_address, scripts
    )
    root_path = f"/{root_path.strip('/')}".rstrip("/")
    hosts = allow_host or ()
    server.serve(
        server.ServerConfig(
            supervisor, host, port, watch or (), demo, root_path, keys.given(), hosts, allow_paths or ()
        )
    )


def worker(
    workers: WorkersOption = None,
    imports: ImportOption = None,
    data: DataOption = None,
    until_stdin_closes: Annotated[bool, typer.Option(hidden=True)] = False,
    retries: RetriesOption = FailureConfig.retries,
    hang_seconds: HangOption = FailureConfig.hang_seconds,
    log_level: LogLevelOption = LogLevel.INFO,
    executor: ExecutorOption = "local",
    ray_address: RayAddressOption = None,
    scripts: ScriptsOption = None,
) -> None:
    """Train what is queued in the data folder, without serving."""
    import logging
    from contextlib import closing

    with long_lived_objects():
        from rlboard.app.scheduler.process import supervise
        from rlboard.app.services.children.probe import EnvProbe

    start_logging(log_level)
    supervisor = _supervisor_config(
        data, workers, imports, FailureConfig(retries, hang_seconds), executor, ray_address, scripts
    )
    if not until_stdin_closes:
        # Better to hear of a bad --import now than from every run in the queue failing.
        with closing(EnvProbe(imports or ())) as probe:
            probe.load_imports()
        who = "Ray is" if executor == "ray" else f"{supervisor.slots} training slots are"
        logging.getLogger("rlboard").info("%s taking runs from %s", who, supervisor.data.path)
    supervise(supervisor, until_stdin_closes)


def move_database(
    to: Annotated[
        str, typer.Option(envvar="RLBOARD_DATABASE_URL", metavar="URL", help="An empty PostgreSQL database.")
    ],
    data: DataOption = None,
) -> None:
    """Move the data folder's queue and notes from SQLite to PostgreSQL. Stop the service first."""
    from sqlalchemy.exc import DatabaseError

    from rlboard.app.db import move_to_postgres
    from rlboard.app.db.engine import describe_trouble
    from rlboard.app.db.location import VARIABLE, parse_url

    folder = data_folder(data)
    try:
        counts = move_to_postgres.move_database(folder, parse_url(to, "--to"))
    except DatabaseError as error:
        raise RlboardError(
            f"{describe_trouble(error)}; nothing is lost, and the move can be repeated"
        ) from error
    tell("Moved the rows: " + ", ".join(f"{table} {count:,}" for table, count in counts.items()) + ".")
    tell(f"The old file is kept as {folder.moved_database}. Start every server and worker with {VARIABLE}.")
