"""`status.json`: a run's state, kept with the run so that the folder is whole without the database."""

import os
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from rlboard.processes.identity import ProcessId
from rlboard.rundir.atomic import read_json, read_json_or_none, refresh_folder, write_json
from rlboard.rundir.disk import NO_ROOM, is_full
from rlboard.rundir.layout import STATUS

State = Literal["queued", "running", "paused", "finished", "failed", "cancelled", "pruned", "unknown"]
"""`pruned` is recorded as `finished` with that `stop_reason`, since the queue treats the two alike."""
StopReason = Literal["at_score", "patience", "max_seconds", "pruned"]
HEARTBEAT_SECONDS = 10.0
SILENCE_SECONDS = 300.0
"""A run with no heartbeat for this long has failed. It is long, since two hosts' clocks may differ."""
ACTIVE_STATES: tuple[State, ...] = ("queued", "running", "paused")


class Status(msgspec.Struct, frozen=True, omit_defaults=True):
    """The contents of `status.json`."""

    state: State
    started_at: str | None = None
    finished_at: str | None = None
    worker: ProcessId | None = None
    supervisor: ProcessId | None = None
    node: str | None = None
    """The machine that trains it, or last did."""
    waiting_for: str | None = None
    """Why a queued run has not started, in words that follow "waiting for"."""
    compiling: bool = False
    """Whether its worker is waiting for kernels to compile."""
    compile_seconds: float = 0.0
    """How long it has waited for them in all."""
    device: str | None = None
    backend: str | None = None
    env_backend: str | None = None
    """What steps its environment: a compiled `twin`, its own `vector` version, or copies in `python`."""
    why_no_twin: str | None = None
    solved_step: int | None = None
    stop_reason: StopReason | None = None
    """The rule of `stop`, or its sweep's pruning, that ended the run early. An extension leaves it."""
    error: str | None = None
    traceback: str | None = None
    interruption: str | None = None
    """What ended the last attempt, if no user asked for that."""
    warnings: list[str] = []
    logged_as: dict[str, str] = {}
    """For a script's run, the key in its own logs that each canonical metric is a copy of."""
    heartbeat: bool = False
    """Whether the worker keeps touching the file, which is all that another host can know of it."""

    def is_abandoned(self) -> bool:
        """Whether the run is recorded as running, although its worker or its supervisor is gone."""
        processes = filter(None, (self.worker, self.supervisor))
        return self.state == "running" and any(process.is_gone() for process in processes)


def now() -> str:
    """The time as run folders record it: ISO 8601, in UTC."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def read_status(folder: Path) -> Status | None:
    """Read the status as recorded, or None if there is none. A damaged file raises `msgspec.MsgspecError`."""
    return read_json(folder / STATUS, Status)


def status_or_none(folder: Path) -> Status | None:
    """Read the status in order to act on it, or None if it cannot be read.

    It first drops any NFS cache of the folder, so later reads of the run's other files are fresh too.
    """
    refresh_folder(folder)
    return read_json_or_none(folder / STATUS, Status)


def start_heartbeat(folder: Path, stopped: threading.Event) -> None:
    """Keep touching the status file until `stopped`. Another machine has no other sign of this process."""

    def beat() -> None:
        while not stopped.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(folder / STATUS)

    threading.Thread(target=beat, name="rlboard heartbeat", daemon=True).start()


def _has_gone_silent(status: Status, folder: Path) -> bool:
    """Whether its worker is on another host, where it cannot be checked, and its heartbeat has stopped."""
    worker = status.worker
    if status.state != "running" or not status.heartbeat or not worker or worker.is_local or worker.is_gone():
        return False
    return time.time() - (folder / STATUS).stat().st_mtime > SILENCE_SECONDS


def current_status(folder: Path) -> Status | None:
    """The recorded status, corrected if the process that should have updated it has died."""
    status = read_status(folder)
    if status and _has_gone_silent(status, folder):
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
    """Change some fields of the status. A missing or damaged one starts again as `queued`."""
    refresh_folder(folder)
    try:
        status = read_status(folder)
    except msgspec.MsgspecError:
        status = None
    write_status(folder, msgspec.structs.replace(status or Status("queued"), **changes))


def record_waiting(folder: Path, state: State, interruption: str | None = None) -> None:
    """Record that the run is `queued` or `paused`, and clear what its last attempt left."""
    cleared = dict.fromkeys(("finished_at", "worker", "supervisor", "waiting_for", "error", "traceback"))
    update_status(folder, state=state, interruption=interruption, compiling=False, **cleared)


def record_end(folder: Path, state: State, error: str | None = None, traceback: str | None = None) -> None:
    """Record that the run has `finished`, `failed` or been `cancelled`."""
    error, traceback = (text and text.encode(errors="replace").decode() for text in (error, traceback))
    cleared = dict.fromkeys(("worker", "supervisor", "waiting_for", "interruption"))
    ending = {"finished_at": now(), "error": error, "traceback": traceback}
    update_status(folder, state=state, compiling=False, **ending, **cleared)
