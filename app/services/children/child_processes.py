"""Running a module of the trainer in a child process, since the server imports neither torch nor users' code.

The child writes its result to standard output and exits with 0, or writes the cause and exits with 1.
"""

import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from typing import IO, NamedTuple

from rlboard.app.services.children.probe import without_secrets
from rlboard.errors import TooBusy
from rlboard.processes.tree import kill_tree

LONGEST_CAUSE = 1000
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class ChildResult(NamedTuple):
    """A child's exit status and standard output."""

    status: int
    answer: bytes

    @property
    def cause(self) -> str:
        """Why the child said that it failed. It is empty if the child succeeded or crashed."""
        return self.answer.decode(errors="replace")[:LONGEST_CAUSE] if self.status == 1 else ""

    @property
    def how_it_ended(self) -> str | None:
        return signal.strsignal(-self.status) if self.status < 0 else f"exit status {self.status}"


class ChildProcesses:
    """Starts a process of `module` for each request, and leaves none behind. `subject` opens its errors."""

    def __init__(self, module: str, subject: str) -> None:
        self._command, self._subject = (sys.executable, "-P", "-m", module), subject
        self._lock = threading.Lock()
        self._pids: set[int] = set()
        self._is_closed = False

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for pid in self._pids:
                kill_tree(pid)

    def check_open(self) -> None:
        if self._is_closed:
            raise TooBusy(f"{self._subject}: the service is shutting down; try again shortly")

    def run(
        self,
        descriptors: Sequence[int],
        time_limit: float | None,
        arguments: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
        stderr: IO[bytes] | int = subprocess.DEVNULL,
    ) -> ChildResult:
        """Run a child on open files, whose paths come before its `arguments`. May raise `TimeoutExpired`."""
        paths = [f"/dev/fd/{descriptor}" for descriptor in descriptors]
        with tempfile.TemporaryFile() as answer:
            with self._lock:
                self.check_open()
                process = subprocess.Popen(
                    [*self._command, *paths, *arguments],
                    stdin=subprocess.PIPE,
                    stdout=answer,
                    stderr=stderr,
                    pass_fds=descriptors,
                    env=without_secrets() | _ONE_THREAD | dict(variables or {}),
                    start_new_session=True,
                )
                self._pids.add(process.pid)
            with process:
                try:
                    status = process.wait(time_limit)
                finally:
                    with self._lock:
                        kill_tree(process.pid)
                        self._pids.remove(process.pid)
            answer.seek(0)
            return ChildResult(status, answer.read())
