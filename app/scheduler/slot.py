"""One worker and its job, watched so that a worker which hangs is ended."""

from dataclasses import dataclass
from functools import cached_property

from rlboard.app.db.jobs import Job
from rlboard.app.scheduler.config import LAST_GRACE_SECONDS, FailureConfig
from rlboard.app.scheduler.executors.protocol import Worker
from rlboard.spec.resources import ENV_CALLS, Needs

# Saving or loading a large replay buffer makes no beats.
_TRANSFER_HANG_FACTOR = 10


@dataclass
class Slot:
    """A running job and its worker, which is killed if it hangs, is frozen or is too slow to stop.

    Only the seconds that the supervisor was awake for are counted, so a laptop's sleep kills nothing.
    """

    job: Job
    worker: Worker
    has_lease: bool = False
    """Whether the run's status names this worker. Until then the worker only waits."""
    waited: float = 0.0
    """Seconds spent without the lease."""
    has_reported_wait: bool = False
    stopping: bool = False
    has_deadline: bool = False
    """Whether it is killed if it takes too long to stop."""
    kill_reason: str | None = None
    disk_was_full: bool = False
    _beats: int = 0
    _silent_seconds: float = 0.0
    _frozen_seconds: float = 0.0
    _stopping_seconds: float = 0.0

    @property
    def is_stuck(self) -> bool:
        """Whether it has long waited for a node. It then takes no slot, so that other jobs can pass it."""
        return self.has_reported_wait and self.worker.identity is None

    def stop(self, hurry: bool) -> None:
        """Ask the worker to save and exit. With `hurry` it gets a deadline.

        A pause has none, since killing the worker would lose its progress.
        """
        if not self.stopping:
            self.stopping = True
            if self.has_lease:
                self.worker.stop()
            else:
                self.worker.kill()
        self.has_deadline |= hurry

    @cached_property
    def _env_seconds(self) -> float:
        return Needs.decode(self.job.needs).env_seconds or 0.0

    def _hang_seconds(self, failures: FailureConfig) -> float:
        """The silence after which it has hung, or 0 for never. A slow environment lengthens it."""
        return failures.hang_seconds and max(failures.hang_seconds, ENV_CALLS * self._env_seconds)

    def watch(self, seconds: float, failures: FailureConfig) -> None:
        """Count `seconds` more against the worker's time limits, and kill it if it has passed one."""
        if not self.has_lease:
            self.waited += seconds
            return
        if self.kill_reason:
            return
        liveness = self.worker.liveness()
        self._silent_seconds = self._silent_seconds + seconds if liveness.beats == self._beats else 0.0
        self._frozen_seconds = self._frozen_seconds + seconds if liveness.frozen else 0.0
        self._beats = liveness.beats
        if self.has_deadline:
            self._stopping_seconds += seconds
        limit = self._hang_seconds(failures) * (_TRANSFER_HANG_FACTOR if liveness.transferring else 1)
        idle = 0 if liveness.transferring else min(self._silent_seconds, self._stopping_seconds)
        if self._frozen_seconds > failures.frozen_seconds:
            self.kill_reason = "was stopped by a signal"
        elif 0 < limit < self._silent_seconds:
            self.kill_reason = f"hung: it made no progress for {limit:g} s (see --hang-seconds)"
            self.worker.show_stack()
        elif idle > failures.grace_seconds or self._stopping_seconds > LAST_GRACE_SECONDS:
            self.kill_reason = "did not stop in time"
        if self.kill_reason:
            self.worker.kill()
