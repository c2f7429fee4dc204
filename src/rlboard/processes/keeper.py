"""Running a command so that nothing that it starts can outlive it, or outlive the caller.

The command is the child of a small process, the keeper. On Linux the keeper adopts every orphan below it, so
even a daemon with its own session and a cleared environment remains its descendant. If the caller is
killed, the keeper kills them all. A caller with no other children can `adopt_orphans` as well, in case the
keeper is killed.
"""

import ctypes
import json
import math
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rlboard.processes.parent import signal_when_parent_dies, watch_parent
from rlboard.processes.tree import kill_matching

_PR_SET_CHILD_SUBREAPER = 36
_KILLING_SECONDS = 3.0
_TIDYING_SECONDS = 1.0
"""How long the command's helpers have to end by themselves, as `tee` does once it has written everything."""


class Outcome(NamedTuple):
    """How a command ended."""

    status: int
    """Its exit status, or minus the signal that killed it."""
    start_error: str | None = None
    """Why it could not be started."""
    left_processes: bool = False
    """Whether processes that it had started had to be killed."""


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent dies. Does nothing except on Linux."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def kill_descendants() -> None:
    """Kill this process's children, and theirs."""
    kill_matching(lambda process: process.pid == os.getpid())


class KeptCommand:
    """A running command. It prints to the end of `log`, has no input, and no shell runs it."""

    def __init__(
        self, arguments: Sequence[str], cwd: Path, environment: Mapping[str, str], log: Path
    ) -> None:
        self._channel, theirs = socket.socketpair()
        keeper = [sys.executable, "-P", "-m", __name__]
        with theirs, log.open("ab") as output:
            self._keeper = subprocess.Popen(
                keeper, stdin=theirs.fileno(), stdout=output, stderr=output, process_group=0
            )
        # If the keeper has died already, `wait` says how.
        with suppress(ConnectionError):
            self._channel.sendall(json.dumps([arguments, str(cwd), dict(environment)]).encode() + b"\n")

    def terminate(self) -> None:
        """Send SIGTERM to the command's process group."""
        self._keeper.terminate()

    def wait(self, seconds: float) -> Outcome | None:
        """Wait for the command and all that it started to end. Returns None if that takes longer."""
        self._channel.settimeout(seconds)
        try:
            answer = self._channel.recv(1 << 16)
        except TimeoutError:
            return None
        except ConnectionError:
            answer = b""
        status = self._keeper.wait()
        return Outcome(*json.loads(answer)) if answer else Outcome(status or 1)

    def kill(self) -> None:
        """Kill the command and all that it started, unless they have ended."""
        self._channel.close()
        try:
            self._keeper.wait(_KILLING_SECONDS)
        except subprocess.TimeoutExpired:
            kill_matching(lambda process: process.pid == self._keeper.pid)
            self._keeper.wait()


def _reap_children(seconds: float) -> bool:
    """Wait for up to `seconds` until this process has no children left, and return whether it has none."""
    deadline = time.monotonic() + seconds
    try:
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.01)
    except ChildProcessError:
        return True
    return False


def _run(arguments: list[str], cwd: str, environment: dict[str, str]) -> Outcome:
    try:
        command = subprocess.Popen(
            arguments,
            cwd=cwd,
            env=environment,
            stdin=subprocess.DEVNULL,
            process_group=0,
            # In case this process and its caller are killed together.
            preexec_fn=lambda: signal_when_parent_dies(signal.SIGKILL),
        )
    except OSError as error:
        return Outcome(1, f"{error.filename or arguments[0]}: {error.strerror}")
    tidying_seconds = _TIDYING_SECONDS

    def terminate(number: int, frame: object) -> None:
        nonlocal tidying_seconds
        # A wrapper may die at once while the program below it saves. The caller decides how long that takes.
        tidying_seconds = math.inf
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(command.pid, number)

    signal.signal(signal.SIGTERM, terminate)
    watch_parent(on_exit=kill_descendants)
    while command.returncode is None:
        # This reaps the adopted orphans too.
        pid, status = os.wait()
        if pid == command.pid:
            command.returncode = os.waitstatus_to_exitcode(status)
    return Outcome(command.returncode, left_processes=not _reap_children(tidying_seconds))


def _keep() -> None:
    """The keeper's main function. Its standard input is a socket, for one request and one answer."""
    adopt_orphans()
    if request := sys.stdin.buffer.readline():
        outcome = _run(*json.loads(request))
        kill_descendants()
        _reap_children(_TIDYING_SECONDS)
        with suppress(ConnectionError):
            os.write(0, json.dumps(outcome).encode())


if __name__ == "__main__":
    _keep()
