"""A supervisor's options: where and how much it trains, and when it gives up on a worker."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from rlboard.app.db.timeouts import seconds_from
from rlboard.rundir.layout import DataFolder

if TYPE_CHECKING:
    from rlboard.scripts.script import Scripts

LAST_GRACE_SECONDS = 60.0
"""How long a worker has in all, to finish an update and save, when it is cancelled or the service stops."""


@dataclass(frozen=True)
class FailureConfig:
    """When a worker counts as failed, and how often its run is restarted."""

    retries: int = 5
    """The most restarts in a row that reach no new checkpoint. Four times as many are allowed in all."""
    hang_seconds: float = 60.0
    """A worker that makes no step and no update for this long is killed. 0 turns the check off."""
    grace_seconds: float = field(default_factory=lambda: seconds_from("RLBOARD_GRACE_SECONDS", 4.0))
    """How long a worker that was told to stop may show no progress."""
    frozen_seconds: float = field(default_factory=lambda: seconds_from("RLBOARD_FROZEN_SECONDS", 4.0))
    """How long a process may be stopped by a signal while the one that watches it is not."""

    def why_give_up(self, lost_in_a_row: int, times_lost: int) -> str | None:
        """The reason to fail a run after this many interruptions, or None to restart it."""
        if lost_in_a_row > self.retries:
            how_often = f" {lost_in_a_row} times in a row" if self.retries else ""
            return f"it was interrupted{how_often}"
        return f"it was interrupted {times_lost} times" if times_lost > 4 * self.retries else None


@dataclass(frozen=True)
class SupervisorConfig:
    """The options of `rlboard worker`, which `rlboard serve` has too."""

    data: DataFolder
    slots: int
    """How many runs train at once."""
    imports: Sequence[str] = ()
    failures: FailureConfig = field(default_factory=FailureConfig)
    executor: str = "local"
    ray_address: str | None = None
    scripts_file: Path | None = None
    scripts: "Scripts" = field(default_factory=dict)
    """What `scripts_file` declared when the command started."""

    def options(self) -> list[str]:
        """The arguments that give `rlboard worker` this configuration."""
        options = [f"--data={self.data.path}", f"--workers={self.slots}", f"--executor={self.executor}"]
        options += [f"--retries={self.failures.retries}", f"--hang-seconds={self.failures.hang_seconds}"]
        if self.ray_address:
            options.append(f"--ray-address={self.ray_address}")
        if self.scripts_file:
            options.append(f"--scripts={self.scripts_file}")
        return options + [f"--import={module}" for module in self.imports]
