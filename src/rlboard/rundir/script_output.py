"""The part of a run's folder that belongs to a queued script, and how `start_run` finds it from inside.

The script's `{run_dir}` is the subfolder `output`, so no file of its own can replace one of the run's.
"""

import itertools
import os
import re
from contextlib import suppress
from pathlib import Path

from rlboard.rundir.atomic import link_or_copy, write_bytes
from rlboard.rundir.attempts import new_attempt
from rlboard.rundir.layout import CHECKPOINTS, METRICS

OUTPUT = "output"
RUN_VARIABLE = "RLBOARD_QUEUED_RUN"
"""Set for a queued script, to its run's folder."""
_LOGGER_FOLDER = re.compile(r"start_run-(\d+)")


def queued_run() -> Path | None:
    """The folder of the run that this process is carrying out, if it is part of a queued script."""
    folder = os.environ.get(RUN_VARIABLE)
    return Path(folder) if folder else None


def new_logger_folder(run: Path) -> Path:
    """Create the folder for one call of `start_run` in a queued script. The worker follows it as any log."""
    (run / OUTPUT).mkdir(exist_ok=True)
    for number in itertools.count(1):
        folder = run / OUTPUT / f"start_run-{number}"
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def logger_number(folder: Path) -> int | None:
    """Which call of `start_run` a folder is for, from 1. None for any other folder."""
    named = _LOGGER_FOLDER.fullmatch(folder.name)
    return int(named[1]) if named else None


def start_anew(run: Path) -> Path | None:
    """Give a script an empty folder. Returns where an earlier attempt's files were moved, if it left any."""
    output, metrics, attempt = run / OUTPUT, run / METRICS, None
    has_rows = metrics.exists() and metrics.stat().st_size > 0
    if has_rows or (run / CHECKPOINTS).exists() or any(output.glob("*")):
        attempt = new_attempt(run)
        if has_rows:
            link_or_copy(metrics, attempt / METRICS)
        for name in (OUTPUT, CHECKPOINTS):
            with suppress(FileNotFoundError):
                (run / name).rename(attempt / name)
    # A new file, so that a stale worker on another machine holds only the old one.
    write_bytes(metrics, b"")
    output.mkdir(exist_ok=True)
    return attempt
