"""Messages from a supervisor to the dashboard, about runs that have no folder left to record them in."""

import time
from contextlib import suppress
from pathlib import Path

from rlboard.rundir.atomic import write_bytes
from rlboard.rundir.layout import DataFolder

SHOWN_SECONDS = 3600
MOST_SHOWN = 3


def _folder(data: DataFolder) -> Path:
    return data.cache / "notices"


def _newest_first(data: DataFolder) -> list[tuple[float, Path]]:
    with suppress(OSError):
        return sorted(((path.stat().st_mtime, path) for path in _folder(data).glob("*.txt")), reverse=True)
    return []


def post_notice(data: DataFolder, run_id: str, text: str) -> None:
    """Leave a message for the dashboard. Only the newest few are kept, and a failure to write is ignored."""
    with suppress(OSError):
        for folder in (data.cache, _folder(data)):
            folder.mkdir(exist_ok=True)
        write_bytes(_folder(data) / f"{run_id}.txt", text.encode())
        for _, path in _newest_first(data)[MOST_SHOWN:]:
            path.unlink(missing_ok=True)


def recent_notices(data: DataFolder) -> list[str]:
    """The messages of the last hour, newest first."""
    texts = []
    for posted, path in _newest_first(data):
        if time.time() - posted < SHOWN_SECONDS:
            with suppress(OSError):
                texts.append(path.read_text(errors="replace"))
    return texts
