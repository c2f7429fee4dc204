"""`status.json`: a run's state, kept with the run so that the folder is whole without the database."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from rlboard.processes.identity import ProcessId
from rlboard.rundir.atomic import refresh_folder, write_json
from rlboard.rundir.disk import NO_ROOM, is_full
from rlboard.rundir.layout import STATUS

State = Literal["queued", "running", "paused", "finished", "failed", "cancelled", "unknown"]
HEARTBEAT_SECONDS = 10.0
SILENCE_SECONDS = 300.0
"""Long, since two hosts' clocks may differ."""
ACTIVE_STATES: tuple[State, ...] = ("queued", "running", "paused")


class Status(msgspec.Struct, frozen=True, omit_defaults=True):
    state: State
    started_at: str | None = None
    finished_at: str | None = None
    worker: ProcessId | None = None
    supervisor: ProcessId | None = None
    node: str | None = None
    """The machine that trains it, or last did."""
    waiting_for: str | None = None
    device: str | None = None
    backend: str | None = None
    solved_step: int | None = None
    error: str | None = None
    traceback: str | None = None
    interruption: str | None = None
    """What ended the last attempt, where nobody asked for that."""
    warnings: list[str] = []
    heartbeat: bool = False
    """Its writer keeps touching the file, which is all that another host can know of that process."""

    def is_abandoned(self) -> bool:
        """Says that it is running, but its worker or its supervisor is gone."""
        processes = filter(None, (self.worker, self.supervisor))
        return self.state == "running" and any(each.is_gone() for each in processes)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def read_status(folder: Path) -> Status | None:
    """Raises `msgspec.MsgspecError` for a damaged file."""
    try:
        return msgspec.json.decode((folder / STATUS).read_bytes(), type=Status)
    except FileNotFoundError:
        return None


def status_or_none(folder: Path) -> Status | None:
    """For whoever acts on it, so it is read afresh. The folder's other files then are too."""
    refresh_folder(folder)
    with suppress(OSError, msgspec.MsgspecError):
        return read_status(folder)
    return None


def current_status(folder: Path) -> Status | None:
    """The recorded status, corrected if the process that should have updated it has died."""
    status = read_status(folder)
    far_away = (
        status
        and status.state == "running"
        and status.heartbeat
        and status.worker
        and not status.worker.is_local
        and not status.worker.is_gone()
    )
    if status and far_away and time.time() - (folder / STATUS).stat().st_mtime > SILENCE_SECONDS:
        return Status("failed", status.started_at, error="its process, on another host, has gone silent")
    if status is None or not status.is_abandoned():
        return status
    # It may have ended properly between the read and the check.
    if (latest := read_status(folder)) != status:
        return latest
    if status.supervisor:
        who = "supervisor" if status.supervisor.is_gone() else "worker"
        cause = NO_ROOM if is_full(folder) else f"its {who} died"
        return msgspec.structs.replace(status, state="queued", worker=None, interruption=cause)
    return Status("failed", status.started_at, error="its process was killed before the run was finished")


def write_status(folder: Path, status: Status) -> None:
    write_json(folder / STATUS, status)


def update_status(folder: Path, **changes: Any) -> None:
    refresh_folder(folder)
    try:
        status = read_status(folder)
    except msgspec.MsgspecError:
        status = None
    write_status(folder, msgspec.structs.replace(status or Status("queued"), **changes))


def record_waiting(folder: Path, state: State, interruption: str | None = None) -> None:
    """`state` is `queued` or `paused`."""
    cleared = dict.fromkeys(("finished_at", "worker", "supervisor", "waiting_for", "error", "traceback"))
    update_status(folder, state=state, interruption=interruption, **cleared)


def record_end(folder: Path, state: State, error: str | None = None, traceback: str | None = None) -> None:
    error, traceback = (text and text.encode(errors="replace").decode() for text in (error, traceback))
    cleared = dict.fromkeys(("worker", "supervisor", "waiting_for", "interruption"))
    update_status(folder, state=state, finished_at=now(), error=error, traceback=traceback, **cleared)
