"""How patient a supervisor is."""

from dataclasses import dataclass, field

from rlboard.app.db.timeouts import seconds_from

LAST_GRACE_SECONDS = 60.0
"""How long a worker has in all, to finish an update and save, when it is cancelled or the service stops."""
NO_ROOM_SECONDS = 5.0
"""How long no run is started after one has found the disk full."""


@dataclass(frozen=True)
class Policy:
    retries: int = 5
    """Restarts in a row that reach no new checkpoint. Four times as many are allowed in all."""
    hang_seconds: float = 60.0
    """With no step and no update for this long, a worker hangs. 0 is never."""
    grace_seconds: float = field(default_factory=lambda: seconds_from("RLBOARD_GRACE_SECONDS", 4.0))
    """How long a worker that should stop may show no progress."""
    frozen_seconds: float = field(default_factory=lambda: seconds_from("RLBOARD_FROZEN_SECONDS", 4.0))
    """How long a process may be stopped by a signal while the one that watches it is not."""

    def why_give_up(self, lost_in_a_row: int, times_lost: int) -> str | None:
        if lost_in_a_row > self.retries:
            return (
                f"it was interrupted {lost_in_a_row} times in a row" if self.retries else "it was interrupted"
            )
        return f"it was interrupted {times_lost} times" if times_lost > 4 * self.retries else None

    def options(self) -> list[str]:
        return [f"--retries={self.retries}", f"--hang-seconds={self.hang_seconds}"]
