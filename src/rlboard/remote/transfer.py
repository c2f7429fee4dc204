"""`Transfer`: bringing the server's copy of a run up to date with the run's folder.

It stores no record of what was sent. The server says what it has, so a lost reply, a kill of either side or
a restored backup all come to the same thing.
"""

import json
import os
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from rlboard.errors import RlboardError
from rlboard.remote.outbox import read_destination
from rlboard.remote.requests import Refused, RunDeleted, UploadRequests
from rlboard.rundir.checkpoints import CheckpointIndex, checkpoint_path, digest_of, read_index
from rlboard.rundir.layout import CONFIG, METRICS
from rlboard.rundir.status import HEARTBEAT_SECONDS, Status, current_status
from rlboard.rundir.uploads import PIECE_BYTES, Position, Receipt, fingerprint, position_at, size_of

_ROWS_EVERY_SECONDS = 1.0
_RETRY_CHECKPOINTS_SECONDS = 60.0
_LONGEST_TEXT = 1000
_LONGEST_TRACEBACK = 50_000


@dataclass(frozen=True)
class _Snapshot:
    """Everything of a run but its rows, at one moment."""

    part: int
    status: Status
    config: dict[str, Any]
    index: CheckpointIndex


def _snapshot(folder: Path) -> _Snapshot:
    # In this order, since whatever was written before the run ended must be read after its status.
    part, status = read_destination(folder).part, current_status(folder)
    if status is None:
        raise RlboardError(f"{folder} has no status")
    return _Snapshot(part, status, json.loads((folder / CONFIG).read_bytes()), read_index(folder))


def _report(status: Status, more_warnings: list[str]) -> dict[str, Any]:
    return {
        "state": status.state,
        "started_at": status.started_at,
        "finished_at": status.finished_at,
        "error": status.error and status.error[:_LONGEST_TEXT],
        "traceback": status.traceback and status.traceback[-_LONGEST_TRACEBACK:],
        "warnings": [warning[:_LONGEST_TEXT] for warning in (*status.warnings, *more_warnings)],
    }


class Transfer:
    """Sends one run. With `again`, the server takes it even if it was deleted there."""

    def __init__(
        self, folder: Path, requests: UploadRequests, again: bool = False, confirmed: Position | None = None
    ) -> None:
        self._folder, self._requests, self._again = folder, requests, again
        self.position = confirmed
        """Where the server's rows ended when it last said."""
        self._checkpoints: str | None = None
        self._sent: _Snapshot | None = None
        self._sent_at = self._refused_at = 0.0
        self.checkpoint_trouble: RlboardError | None = None
        """Why the checkpoints cannot be sent. That holds up neither the rows nor the status."""

    @property
    def state(self) -> str | None:
        """The run's state, as it was last sent."""
        return self._sent.status.state if self._sent else None

    def has_sent_all(self) -> bool:
        """Whether the server has confirmed the run as its folder is now. This makes no request."""
        is_same = self._sent == _snapshot(self._folder) and not self._unsent_bytes()
        return is_same and self.checkpoint_trouble is None

    def send_news(self) -> None:
        """Send what is new: only rows, unless something else has changed or a heartbeat is due."""
        sent, self._sent = self._sent, None
        if sent == _snapshot(self._folder) and time.monotonic() - self._sent_at < HEARTBEAT_SECONDS:
            # A server that has lost the run refuses its rows. A lasting refusal comes again below.
            with suppress(Refused):
                self._send_rows()
                self._sent = sent
                return
        self._send(time.monotonic() - self._refused_at > _RETRY_CHECKPOINTS_SECONDS)

    def send_all(self) -> None:
        """Check what the server has, and send the rest."""
        self._send(retry_checkpoints=True)

    def _send(self, retry_checkpoints: bool) -> None:
        self._sent, run = None, _snapshot(self._folder)
        # The end is told last, so that whoever sees it finds every row and the best weights.
        is_running = run.status.state == "running"
        self._describe(run, with_status=is_running)
        self._send_rows()
        trouble = self.checkpoint_trouble
        if self._checkpoints == fingerprint(run.index):
            self.checkpoint_trouble = None
        elif retry_checkpoints or trouble is None:
            self._send_checkpoints(run.index)
        if not is_running or trouble is not self.checkpoint_trouble:
            receipt = self._describe(run, with_status=True)
            has_weights = self.checkpoint_trouble or receipt.checkpoints == fingerprint(run.index)
            if not is_running and (self._unsent_bytes() or not has_weights):
                # The server has lost something in the meantime, or the run has been continued.
                return
        self._sent, self._sent_at = run, time.monotonic()

    def _describe(self, run: _Snapshot, with_status: bool) -> Receipt:
        trouble = self.checkpoint_trouble
        warnings = [f"its newest checkpoints were not received: {trouble}"] if trouble else []
        status = _report(run.status, warnings) if with_status else None
        receipt = self._requests.describe(
            {"config": run.config, "status": status, "part": run.part, "again": self._again}
        )
        self.position, self._checkpoints = receipt.metrics, receipt.checkpoints
        return receipt

    def _send_rows(self) -> None:
        """Send the rows that have been logged until now, after checking that they continue the server's."""
        with (self._folder / METRICS).open("rb") as file:
            end = size_of(file)
            while (position := self.position) and self._continues(file, position) and position.offset < end:
                piece = os.pread(file.fileno(), PIECE_BYTES, position.offset)
                whole_rows = piece[: piece.rfind(b"\n") + 1]
                self.position = self._requests.append_rows(position, whole_rows or piece)

    def _continues(self, file: BinaryIO, position: Position) -> bool:
        """Whether the file goes on from the server's copy. If the two have parted ways, raise `Refused`."""
        if position.offset > size_of(file) and _snapshot(self._folder).status.state != "running":
            # A power cut here, or an early copy of the folder, leaves fewer rows than were sent.
            return False
        if position != position_at(file, position.offset):
            raise Refused(
                "the server's copy of the run has other rows than this folder; "
                "to replace it, delete the run there, and sync with --again"
            )
        return True

    def _send_checkpoints(self, index: CheckpointIndex) -> None:
        try:
            with ExitStack() as stack:
                self._send_weights(index, stack)
        except RunDeleted:
            raise
        except Refused as refusal:
            if refusal.status == 404:
                raise
            self.checkpoint_trouble, self._refused_at = refusal, time.monotonic()

    def _send_weights(self, index: CheckpointIndex, stack: ExitStack) -> None:
        missing = self._requests.list_checkpoints(index)
        # The files are opened first, so that a script which saves often cannot prune them meanwhile.
        wanted = {saved.sha256: saved.step for saved in index.checkpoints if saved.sha256 in missing}
        try:
            paths = {sha256: checkpoint_path(self._folder, step) for sha256, step in wanted.items()}
            files = {sha256: stack.enter_context(path.open("rb")) for sha256, path in paths.items()}
            damaged = [paths[sha256] for sha256, file in files.items() if digest_of(file) != sha256]
        except FileNotFoundError as error:
            damaged = [Path(error.filename)]
        if damaged and self._is_being_replaced(index):
            return
        if damaged:
            raise Refused(f"{damaged[0].name} is missing or damaged in the run's own folder")

        rows_at = time.monotonic()
        for sha256, file in files.items():
            while (offset := missing.get(sha256)) is not None:
                piece = os.pread(file.fileno(), PIECE_BYTES, offset)
                missing = self._requests.append_weights(sha256, offset, piece)
                if time.monotonic() - rows_at > _ROWS_EVERY_SECONDS:
                    self._send_rows()
                    rows_at = time.monotonic()
        if not missing:
            self._checkpoints, self.checkpoint_trouble = fingerprint(index), None

    def _is_being_replaced(self, index: CheckpointIndex) -> bool:
        now = _snapshot(self._folder)
        return now.index != index or now.status.state == "running"

    def _unsent_bytes(self) -> int:
        return max(0, (self._folder / METRICS).stat().st_size - (self.position or Position(0, "")).offset)

    def unsent(self) -> str:
        """In words, what the server has not confirmed."""
        with (self._folder / METRICS).open("rb") as file:
            file.seek(self.position.offset if self.position else 0)
            rows = sum(piece.count(b"\n") for piece in iter(lambda: file.read(PIECE_BYTES), b""))
        index = read_index(self._folder)
        parts = [f"{rows:,} row{'s' if rows > 1 else ''}"] if rows else []
        if index.checkpoints and self._checkpoints != fingerprint(index):
            parts.append("its newest checkpoints")
        if self.state in (None, "running"):
            parts.append("how it ended")
        *others, last = parts or ["nothing"]
        return f"{', '.join(others)} and {last}" if others else last
