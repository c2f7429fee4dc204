"""Receiving runs that are logged on other machines. Only a run that was made this way can be written to."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from rlboard.app.services.runs.uploaded_weights import UploadedWeights, require_room
from rlboard.app.services.workspace import Workspace
from rlboard.credentials import hide_credentials
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.processes.identity import ProcessId
from rlboard.rundir.atomic import read_json_or_none, sync, write_json
from rlboard.rundir.checkpoints import CheckpointIndex
from rlboard.rundir.layout import CONFIG, METRICS, RUN_ID, STATUS, new_run_id, write_new_run
from rlboard.rundir.status import HEARTBEAT_SECONDS, Status, status_or_none, write_status
from rlboard.rundir.uploads import Missing, Position, Receipt, fingerprint, position_at, size_of
from rlboard.spec.uploads import LoggedCheckpoints, LoggedStatus, Upload

UPLOAD = "upload.json"
_LONGEST_ID = 100
_SENDER = ProcessId("sender", 0, 0.0, space="elsewhere")
"""Stands for the script. It is no process of any machine, so only its heartbeat says that it lives."""


class RunWasDeleted(NotFound):
    """The run was uploaded, and then deleted."""


class _Origin(msgspec.Struct, frozen=True):
    """`upload.json`: which sender the run belongs to, and the last that it said."""

    key: str
    part: int = 0
    has_ended: bool = False


def _status(logged: LoggedStatus) -> Status:
    is_running = logged.state == "running"
    return Status(**logged.model_dump(), worker=_SENDER if is_running else None, heartbeat=True)


def _storable(upload: Upload) -> dict[str, Any]:
    """The run's config, without credentials. Text or nesting that cannot be stored is refused."""
    try:
        msgspec.json.encode(upload.model_dump())
        return hide_credentials(upload.config.model_dump())
    except (ValueError, RecursionError, OverflowError) as error:
        raise InvalidInput("body", f"cannot be stored as JSON: {type(error).__name__}") from error


class UploadService:
    """Every method is safe to repeat, and to interrupt at any point."""

    def __init__(self, workspace: Workspace) -> None:
        self._data, self._index, self._limits = workspace.data, workspace.index, workspace.limits

    def describe(self, run_id: str, key: str, upload: Upload) -> Receipt:
        """Create the run or update its config and status, and say what has arrived of the rest."""
        config = _storable(upload)
        if not os.path.lexists(self._folder(run_id)) and (upload.again or not self._was_here(run_id)):
            self._create(run_id, key, config)
        with self._locked(run_id, key) as (folder, metrics):
            if not self._was_here(run_id):
                self._data.uploads.mkdir(exist_ok=True)
                (self._data.uploads / run_id).touch()
            self._update(folder, key, upload, config)
            position = position_at(metrics, size_of(metrics))
            receipt = Receipt(position, fingerprint(UploadedWeights(folder).held()))
        self._index.refresh(run_id)
        return receipt

    def append_rows(self, run_id: str, key: str, after: Position, piece: bytes) -> Position:
        """Append to the metrics if they end at `after`. Either way, return where they end now."""
        with self._locked(run_id, key) as (folder, metrics):
            if position_at(metrics, size_of(metrics)) == after:
                require_room(folder, len(piece))
                metrics.seek(after.offset)
                metrics.write(piece)
                metrics.flush()
                os.fsync(metrics.fileno())
            return position_at(metrics, size_of(metrics))

    def expect_checkpoints(self, run_id: str, key: str, listed: LoggedCheckpoints) -> Missing:
        for saved in listed.checkpoints:
            if saved.size > self._limits.checkpoint_mb * 1_000_000:
                limit = f"the limit is {self._limits.checkpoint_mb:,} MB (RLBOARD_MAX_CHECKPOINT_MB)"
                cause = f"the file of step {saved.step} has {saved.size / 1e6:,.1f} MB, and {limit}"
                raise InvalidInput("checkpoints", cause)
        with self._locked(run_id, key) as (folder, _):
            return UploadedWeights(folder).expect(msgspec.convert(listed.model_dump(), CheckpointIndex))

    def append_weights(self, run_id: str, key: str, sha256: str, offset: int, piece: bytes) -> Missing:
        with self._locked(run_id, key) as (folder, _):
            return UploadedWeights(folder).append(sha256, offset, piece)

    def _folder(self, run_id: str) -> Path:
        if len(run_id) > _LONGEST_ID or not run_id.isascii() or not RUN_ID.fullmatch(run_id):
            raise InvalidInput("run_id", "should be an id as start_run makes them, such as ppo-s0-1a2b3c4d")
        return self._data.runs / run_id

    def _was_here(self, run_id: str) -> bool:
        """The note outlasts the run's folder. It tells a deleted run from one that a backup lacks."""
        return (self._data.uploads / run_id).exists()

    def _create(self, run_id: str, key: str, config: dict[str, Any]) -> None:
        with suppress(NotFound):
            if not self._data.holds(self._index.folder(run_id)):
                raise WrongState(f"run_id: {run_id} is a run of a watched folder, which is read-only")
        self._data.create()
        require_room(self._data.path, 0)
        # A name of its own for each attempt. If the server is killed, it is removed as a leftover.
        staged, folder = self._data.hidden(new_run_id(None, None, None)), self._folder(run_id)
        try:
            write_new_run(staged, config)
            write_status(staged, _status(LoggedStatus(state="running")))
            write_json(staged / UPLOAD, _Origin(key))
            staged.rename(folder)
            sync(self._data.runs)
        except OSError:
            # Another request may have made it first.
            if not folder.is_dir():
                raise
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    @contextmanager
    def _locked(self, run_id: str, key: str) -> Iterator[tuple[Path, BinaryIO]]:
        """Lock an uploaded run against other requests, and yield its folder and its file of metrics."""
        folder = self._folder(run_id)
        if not os.path.lexists(folder):
            if self._was_here(run_id):
                raise RunWasDeleted("the run was deleted on the server")
            raise NotFound(f"there is no run {run_id}")
        origin = read_json_or_none(folder / UPLOAD, _Origin)
        config = read_json_or_none(folder / CONFIG, dict) or {}
        if origin is None or config.get("source") != "start_run" or folder.is_symlink():
            raise WrongState(f"run_id: {run_id} was not made by an upload, so none can write to it")
        if origin.key != key:
            raise WrongState(f"run_id: {run_id} belongs to another logger")
        descriptor = os.open(folder / METRICS, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        with open(descriptor, "r+b") as metrics:
            fcntl.flock(metrics, fcntl.LOCK_EX)
            with suppress(OSError):
                is_due = time.time() - (folder / STATUS).stat().st_mtime > HEARTBEAT_SECONDS
                if is_due and not origin.has_ended:
                    os.utime(folder / STATUS)
            yield folder, metrics

    def _update(self, folder: Path, key: str, upload: Upload, config: dict[str, Any]) -> None:
        before = read_json_or_none(folder / UPLOAD, _Origin) or _Origin(key)
        if upload.status is None:
            return
        origin = _Origin(key, upload.part, upload.status.state != "running")
        # A request that was held up on its way must not undo a later one.
        if (origin.part, origin.has_ended) < (before.part, before.has_ended):
            return
        if origin != before:
            write_json(folder / UPLOAD, origin)
        if read_json_or_none(folder / CONFIG, dict) != config:
            write_json(folder / CONFIG, config)
        if status_or_none(folder) != (status := _status(upload.status)):
            write_status(folder, status)
