"""What the supervisor needs of a place to run workers."""

from pathlib import Path
from typing import Protocol


class Worker(Protocol):
    def exit_reason(self) -> str | None:
        """None while it runs; then how it ended, as in "was killed by SIGKILL"."""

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
