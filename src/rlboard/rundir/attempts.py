"""Rewinding a run's files to the step that it is resumed from.

What an interrupted attempt wrote after that step moves to `attempts/N`. So curves never double back, nothing
is lost, and a stale writer holds only the old file.
"""

import json
import mmap
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlboard.rundir.atomic import link_or_copy, replacing
from rlboard.rundir.checkpoints import CheckpointStore
from rlboard.rundir.layout import ATTEMPTS, CHECKPOINTS, METRICS


def _last_row(path: Path, step: int) -> tuple[dict[str, Any], int]:
    """The last whole row up to `step`, and the offset at which it ends."""
    if not path.stat().st_size:
        return {}, 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        end = text.rfind(b"\n") + 1
        while end:
            start = text.rfind(b"\n", 0, end - 1) + 1
            with suppress(ValueError, LookupError, TypeError):
                if (row := json.loads(text[start:end]))["step"] <= step:
                    return row, end
            end = start
    return {}, 0


def new_attempt(folder: Path) -> Path:
    """Create the next folder in `attempts/`."""
    taken = [int(path.name) for path in (folder / ATTEMPTS).glob("*") if path.name.isdecimal()]
    attempt = folder / ATTEMPTS / str(max(taken, default=0) + 1)
    attempt.mkdir(parents=True)
    return attempt


def rewind(folder: Path, store: CheckpointStore, step: int, row_step: int) -> dict[str, Any]:
    """Keep the checkpoints up to `step` and the metrics up to `row_step`. Return the last row kept."""
    metrics = folder / METRICS
    if not metrics.exists():
        metrics.touch()
    row, end = _last_row(metrics, row_step)
    size = metrics.stat().st_size
    surplus = store.reopen(step)
    if surplus or end < size:
        attempt = new_attempt(folder)
        # The metrics file never goes missing, or the run would vanish from the dashboard for a moment.
        link_or_copy(metrics, attempt / METRICS)
        for path in surplus:
            (attempt / CHECKPOINTS).mkdir(exist_ok=True)
            path.rename(attempt / CHECKPOINTS / path.name)
    if size:
        with replacing(metrics) as temporary:
            shutil.copyfile(metrics, temporary)
            os.truncate(temporary, end)
    return row
