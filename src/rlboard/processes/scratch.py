"""A private temporary folder that a supervisor shares with its workers, and that goes when it exits."""

import multiprocessing.util
import os
from pathlib import Path

_VARIABLE = "_RLBOARD_SCRATCH"


def share_scratch_folder() -> None:
    """Offer it to the processes that are started from now on."""
    os.environ[_VARIABLE] = multiprocessing.util.get_temp_dir()


def shared_scratch_folder() -> Path | None:
    folder = os.environ.get(_VARIABLE)
    return Path(folder) if folder and Path(folder).is_dir() else None
