"""Running the child process that plays a run's episodes. That takes torch and the user's code."""

import signal
import subprocess
import sys
import tempfile
import threading
from typing import IO

import msgspec

from rlboard.app.services.probe import without_secrets
from rlboard.errors import TooBusy, WrongState
from rlboard.processes.tree import kill_tree
from rlboard.traces import PlayRequest

STOPPING = "trace: the service is shutting down; try again shortly"
_COMMAND = (sys.executable, "-P", "-m", "rlboard.trainer.playing.trace_process")
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_LONGEST_CAUSE = 1000


class TracePlayer:
    """Starts a process for each request, and leaves none behind."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pids: set[int] = set()
        self.is_closed = False

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            for pid in self._pids:
                kill_tree(pid)

    def _start(self, descriptors: list[int], answer: IO[bytes]) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self.is_closed:
                raise TooBusy(STOPPING)
            process = subprocess.Popen(
                [*_COMMAND, *(f"/dev/fd/{descriptor}" for descriptor in descriptors)],
                stdin=subprocess.PIPE,
                stdout=answer,
                stderr=subprocess.DEVNULL,
                pass_fds=descriptors,
                env=without_secrets() | _ONE_THREAD,
                start_new_session=True,
            )
            self._pids.add(process.pid)
            return process

    def play(self, request: PlayRequest, weights: IO[bytes] | None, time_limit: float | None) -> list[bytes]:
        """Return each `TracedEpisode` as JSON, or raise `WrongState` with the cause of the failure."""
        with tempfile.TemporaryFile() as question, tempfile.TemporaryFile() as answer:
            question.write(msgspec.json.encode(request))
            question.seek(0)
            with self._start([file.fileno() for file in (question, weights) if file], answer) as process:
                try:
                    status = process.wait(time_limit)
                except subprocess.TimeoutExpired:
                    advice = "ask for an earlier episode, or use rlboard trace --local, which has no limit"
                    raise WrongState(f"playing took more than {time_limit:g} s; {advice}") from None
                finally:
                    with self._lock:
                        kill_tree(process.pid)
                        self._pids.remove(process.pid)
            answer.seek(0)
            if status == 0 and (lines := answer.read().splitlines()):
                return lines
            if self.is_closed:
                raise TooBusy(STOPPING)
            if status == 1 and (cause := answer.read(_LONGEST_CAUSE)):
                raise WrongState(cause.decode(errors="replace"))
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise WrongState(f"playing crashed its process ({how})")
