"""Writing a file where the user asked for it."""

import os
from pathlib import Path

from rlboard.errors import InvalidInput, RlboardError
from rlboard.rundir.atomic import write_bytes


def checked_target(target: str | os.PathLike[str], weights: str | os.PathLike[str]) -> Path:
    """For use before the work, so that a slip costs neither time nor the weights."""
    path = Path(target)
    if path.is_dir() or os.fspath(target).endswith(os.sep):
        raise InvalidInput("output", f"{os.fspath(target)} is a folder; name a file")
    if path.exists() and Path(weights).exists() and path.samefile(weights):
        raise InvalidInput("output", f"{path} is the weights file itself; name another")
    return path


def save(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink() or (path.exists() and not path.is_file()):
            # A link, pipe or device is written through. Renaming over it would destroy it.
            path.write_bytes(data)
        else:
            write_bytes(path, data)
    except OSError as error:
        # Its own message may name a temporary file, which the user never asked for.
        raise RlboardError(f"{path} could not be written: {error.strerror}") from error
