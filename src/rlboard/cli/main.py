"""The `rlboard` command: the table of its subcommands, and its exit statuses."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import rlboard
from rlboard.cli import (
    code,
    comparing,
    controlling,
    evaluations,
    folders,
    plotting,
    projects,
    querying,
    reporting,
    serving,
    studies,
    sweeps,
    syncing,
    tracing,
    training,
    tuning,
    weights,
    zoo,
)
from rlboard.cli.baseline import baseline
from rlboard.cli.converting import convert
from rlboard.cli.output import tell
from rlboard.errors import InvalidInput, RlboardError

app = typer.Typer(
    help=rlboard.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "serve": serving.serve,
    "worker": serving.worker,
    "move-database": serving.move_database,
    "train": training.train,
    "submit": training.submit,
    "spec": zoo.spec,
    "tune": tuning.tune,
    "baseline": baseline,
    "sweeps": sweeps.sweeps,
    "studies": studies.studies,
    "pause": controlling.plain_command("pause", "Save runs and free their slots, until they are resumed."),
    "resume": controlling.resume,
    "cancel": controlling.plain_command("cancel", "End runs for good. They save their weights first."),
    "checkpoint": controlling.plain_command("checkpoint", "Save running runs now, and keep those weights."),
    "evaluate-now": controlling.plain_command("evaluate", "Add a point to running runs' eval_return."),
    "set": controlling.set_params,
    "extend": controlling.extend,
    "rescore": evaluations.rescore,
    "evaluations": evaluations.evaluations,
    "sync": syncing.sync,
    "prune": controlling.prune,
    "projects": projects.projects,
    "move": projects.move,
    "list": querying.list_runs,
    "best": querying.best,
    "compare": querying.compare,
    "aggregate": comparing.aggregate,
    "report": reporting.report,
    "today": querying.today,
    "sql": querying.sql,
    "folders": folders.folders,
    "code": code.code,
    "download": weights.download,
    "evaluate": weights.evaluate,
    "trace": tracing.trace,
    "record": weights.record,
    "export": weights.export,
    "convert": convert,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(_command)
app.add_typer(plotting.plot, name="plot")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rlboard {rlboard.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command. An error prints one message, and exits with 2 for bad input or otherwise with 1."""
    # Nothing here gains from a pool of BLAS threads, and they spin while they wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # So that being terminated also removes temporary files and ends child processes.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app(prog_name="rlboard")
    except (RlboardError, OSError) as error:
        tell(f"Error: {error}")
        sys.exit(2 if isinstance(error, InvalidInput) else 1)
    finally:
        # Or Python searches every module for garbage as it exits, for a quarter of a short command's time.
        gc.freeze()
