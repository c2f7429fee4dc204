"""What the supervisor needs of a place to run workers."""

from pathlib import Path
from typing import NamedTuple, Protocol

from rlboard.errors import RlboardError
from rlboard.processes.identity import ProcessId
from rlboard.spec.resources import Needs, Offer


class ExecutorLost(RlboardError):
    """The executor can run nothing more. Its workers end by themselves."""


class Liveness(NamedTuple):
    """A worker's signs of life. The worker's side is `trainer/liveness.py`."""

    beats: int
    """A counter that changes whenever the worker makes progress."""
    transferring: bool
    """Whether it is saving or loading a full checkpoint."""
    frozen: bool
    """Whether a signal has stopped it."""


class Worker(Protocol):
    """A handle on the process that trains one run."""

    @property
    def identity(self) -> ProcessId | None:
        """The worker's process, or None until it has one."""

    @property
    def waiting_for(self) -> str | None:
        """What the worker is waiting for, while it has no process."""

    def exit_reason(self) -> str | None:
        """How the worker ended, as in "was killed by SIGKILL", or `NO_ROOM`. None while it runs."""

    def liveness(self) -> Liveness: ...

    def show_stack(self) -> None:
        """Make the worker write its traceback to its log."""

    def stop(self) -> None:
        """Ask the worker to save and exit."""

    def kill(self) -> None:
        """Kill the worker and whatever it started. Safe to call after it has exited."""


class Executor(Protocol):
    """A place to run workers, such as this machine or a Ray cluster."""

    @property
    def offer(self) -> Offer | None:
        """The hardware that it has, or None until it is ready to start workers."""

    def has_room(self, needs: Needs) -> bool:
        """Whether to take on a job with these needs now, given that the offer meets them."""

    def start(self, folder: Path, needs: Needs) -> Worker:
        """Start a worker for the run in `folder`, without waiting for it."""

    def wait(self, seconds: float) -> None:
        """Sleep for up to `seconds`. It may return sooner when a worker begins or exits."""

    def close(self) -> None: ...
