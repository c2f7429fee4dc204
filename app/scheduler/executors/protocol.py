"""What the supervisor needs of a place to run workers."""

from pathlib import Path
from typing import NamedTuple, Protocol

from rlboard.rundir.status import ProcessId


class Signs(NamedTuple):
    beats: int
    """It changes whenever the worker makes progress."""
    transferring: bool
    """It is saving or loading a full checkpoint."""
    frozen: bool


class Worker(Protocol):
    identity: ProcessId

    def exit_reason(self) -> str | None:
        """None while it runs; then how it ended, as in "was killed by SIGKILL", or `NO_ROOM`."""

    def signs(self) -> Signs: ...

    def show_stack(self) -> None:
        """Has it write where it is to its log."""

    def stop(self) -> None:
        """Asks it to save and exit."""

    def kill(self) -> None:
        """Ends it, and whatever it started. Safe to call after it has exited."""


class Executor(Protocol):
    def ready(self) -> bool:
        """Whether `start` would return promptly."""

    def start(self, folder: Path) -> Worker: ...

    def wait(self, seconds: float) -> None:
        """Sleeps, and may return sooner when a worker exits."""

    def close(self) -> None: ...
