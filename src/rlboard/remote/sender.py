"""`Sender`: the thread that sends a run while it is being logged. Logging itself only writes to the disk."""

import atexit
import logging
import math
import os
import shlex
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from rlboard.connection import find_token
from rlboard.credentials import credentials_in
from rlboard.errors import InvalidInput, RlboardError, summarise
from rlboard.numeric import to_number
from rlboard.remote import outbox
from rlboard.remote.requests import RunDeleted, ServerAway, UploadRequests
from rlboard.remote.transfer import Transfer
from rlboard.rundir.layout import OUTBOX, DataFolder, write_new_run
from rlboard.rundir.status import Status, write_status

BATCH_SECONDS = 1.0
FINISH_SECONDS = 30.0
_FINISH_VARIABLE = "RLBOARD_FINISH_SECONDS"
_LONGEST_RETRY_SECONDS = 5.0
_RETRY_REFUSED_SECONDS = 15.0
_RETRY_AT_THE_END_SECONDS = 0.25

log = logging.getLogger("rlboard.remote")


def _finish_seconds() -> float:
    text = os.environ.get(_FINISH_VARIABLE)
    seconds = to_number(text) if text else FINISH_SECONDS
    if seconds is None or not math.isfinite(seconds) or seconds < 0:
        raise InvalidInput(_FINISH_VARIABLE, f"should be a number of seconds, got {text!r}")
    return min(seconds, threading.TIMEOUT_MAX)


class _Part:
    """One stretch of a run, from its start or continuation to its end, and the signals to its thread."""

    def __init__(self, requests: UploadRequests, transfer: Transfer) -> None:
        self.requests, self.transfer = requests, transfer
        self.has_ended = self.is_stopped = self.is_sent = self.was_left = False
        self.wake = threading.Event()
        self.settled = threading.Event()
        """Set once the run has ended, and there is no more point in waiting."""


class Sender:
    """Sends one run to a server. Making one checks the arguments, and contacts nobody."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self._url, self._token = outbox.checked_url(url), find_token(token)
        self.credentials = credentials_in({"api_token": self._token, "url": self._url})
        """What must be hidden in the run's error, as the credentials in its settings are."""
        self._shown_url, self._finish_seconds = outbox.without_password(self._url), _finish_seconds()
        self._part: _Part | None = None
        self._trouble: Exception | None = None
        self._trouble_since = self._gave_up_at = 0.0
        self._told: set[object] = set()

    def create_run(self, data: DataFolder, run_id: str, config: Mapping[str, Any], status: Status) -> Path:
        """Write the run's folder in the outbox, and return its path."""
        data.create()
        self._folder = data.path / OUTBOX / run_id
        write_new_run(self._folder, config)
        write_status(self._folder, status)
        outbox.write_destination(self._folder, self._url)
        # Before the logger's own handler is registered, so that it is called after that has ended the run.
        atexit.register(self._remove_if_sent, os.getpid())
        return self._folder

    def _remove_if_sent(self, pid: int) -> None:
        """Remove the run's folder as the program exits. Until then the run may be continued, or read."""
        if os.getpid() == pid and self._part and self._part.is_sent:
            with suppress(OSError, ValueError, RlboardError):
                if self._part.transfer.has_sent_all():
                    outbox.remove_sent(self._folder)

    def start(self) -> None:
        """Start sending, also for a run that is continued."""
        confirmed = None
        if self._part:
            self.stop()
            confirmed = self._part.transfer.position
            outbox.begin_next_part(self._folder)
        requests = UploadRequests(outbox.read_destination(self._folder), self._url, self._token)
        self._part = _Part(requests, Transfer(self._folder, requests, confirmed=confirmed))
        threading.Thread(target=self._run, args=[self._part], name="rlboard sender", daemon=True).start()

    def stop(self) -> None:
        if self._part:
            self._part.is_stopped = True
            self._part.wake.set()

    def finish(self) -> None:
        """Wait a bounded time for the run, which has ended, to arrive. Say what has not."""
        if (part := self._part) is None:
            return
        part.has_ended = True
        part.wake.set()
        try:
            part.settled.wait(self._finish_seconds)
        finally:
            if not part.is_sent:
                part.was_left, self._gave_up_at = True, time.monotonic()
                self._tell_unsent(part)

    def _run(self, part: _Part) -> None:
        with closing(part.requests):
            while not part.is_stopped:
                part.wake.clear()
                pause = self._attempt(part)
                if pause is None:
                    break
                part.wake.wait(pause)
        part.settled.set()

    def _attempt(self, part: _Part) -> float | None:
        """Send once. Returns the seconds until the next attempt, or None if there is to be none."""
        is_last, transfer = part.has_ended, part.transfer
        try:
            if is_last:
                transfer.send_all()
            else:
                transfer.send_news()
        except Exception as error:  # Whatever it is, it must not end the thread, or reach the training loop.
            return self._after_failure(part, error, is_last)
        if isinstance(self._trouble, ServerAway):
            self._tell_once("back", f"{self._shown_url} answers again, and has the rows that were waiting")
        self._trouble = refusal = transfer.checkpoint_trouble
        if refusal and not is_last:
            self._tell_once("checkpoints", f"{self._shown_url} does not get the checkpoints: {refusal}")
        if not is_last:
            return BATCH_SECONDS
        if transfer.state is None:
            return _RETRY_AT_THE_END_SECONDS
        part.is_sent = refusal is None
        if part.is_sent and part.was_left:
            log.warning("rlboard: %s has now been sent in full", self._folder.name)
        return None

    def _after_failure(self, part: _Part, error: Exception, is_last: bool) -> float | None:
        if type(error) is not type(self._trouble):
            self._trouble_since = time.monotonic()
        self._trouble, lasted = error, time.monotonic() - self._trouble_since
        if not part.has_ended:
            self._tell_trouble(error)
        if isinstance(error, RunDeleted):
            return None
        is_away = isinstance(error, ServerAway)
        # One absence of the server is waited for only once, and not after each of many calls of `learn()`.
        if is_last and (not is_away or self._trouble_since < self._gave_up_at):
            part.settled.set()
        if not is_away:
            return _RETRY_REFUSED_SECONDS
        if part.has_ended and not part.was_left:
            return _RETRY_AT_THE_END_SECONDS
        return min(max(BATCH_SECONDS, lasted / 4), _LONGEST_RETRY_SECONDS)

    def _tell_once(self, kind: object, message: str) -> None:
        if kind not in self._told:
            self._told.add(kind)
            log.warning("rlboard: %s", message)

    def _tell_trouble(self, error: Exception) -> None:
        outlook = "" if isinstance(error, RunDeleted) else ", and is sent as soon as that is possible"
        self._tell_once(
            (type(error), getattr(error, "status", None)),
            f"cannot send the run to {self._shown_url}: {summarise(error)}\n"
            f"  Training goes on. Everything is kept in {self._folder}{outlook}.",
        )

    def _tell_unsent(self, part: _Part) -> None:
        trouble, unsent = self._trouble, "some of it"
        cause = summarise(trouble) if trouble else f"it takes longer than {self._finish_seconds:g} s"
        command = ["rlboard", "sync", str(self._folder), "--url", self._shown_url]
        if isinstance(trouble, RunDeleted):
            unsent = "all of it"
            command.append("--again")
        else:
            with suppress(OSError, ValueError, RlboardError):
                unsent = part.transfer.unsent()
        message = (
            f"{self._folder.name} has not fully reached {self._shown_url}: {cause}\n"
            f"  Still to send: {unsent}. Nothing is lost. To send it later:\n"
            f"  {shlex.join(command)}"
        )
        log.warning("rlboard: %s", message)
