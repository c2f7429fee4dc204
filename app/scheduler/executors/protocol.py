"""What the supervisor needs of a place to run workers."""

from pathlib import Path
from typing import NamedTuple, Protocol

from rlboard.errors import RlboardError
from rlboard.processes.identity import ProcessId
from rlboard.spec.resources import Needs, Offer


class ExecutorLost(RlboardError):
    """It can run nothing more, and its workers end by themselves."""


class Liveness(NamedTuple):
    beats: int
    """It changes whenever the worker makes progress."""
    transferring: bool
    """It is saving or loading a full checkpoint."""
    frozen: bool


class Worker(Protocol):
    @property
    def identity(self) -> ProcessId | None:
        """None until it has a process."""

    @property
    def waiting_for(self) -> str | None:
        """What keeps it from having one."""

    def exit_reason(self) -> str | None:
        """None while it runs; then how it ended, as in "was killed by SIGKILL", or `NO_ROOM`."""

    def liveness(self) -> Liveness: ...

    def show_stack(self) -> None:
        """Has it write where it is to its log."""

    def stop(self) -> None:
        """Asks it to save and exit."""

    def kill(self) -> None:
        """Ends it, and whatever it started. Safe to call after it has exited."""


class Executor(Protocol):
    @property
    def offer(self) -> Offer | None:
        """None until it is ready to start workers."""

    def has_room(self, needs: Needs) -> bool:
        """Whether to take on a job with these needs now, given that the offer meets them."""

    def start(self, folder: Path, needs: Needs) -> Worker:
        """Returns promptly."""

    def wait(self, seconds: float) -> None:
        """Sleeps, and may return sooner when a worker begins or exits."""

    def close(self) -> None: ...
