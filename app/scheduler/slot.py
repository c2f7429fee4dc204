"""One worker, watched for signs of life."""

from dataclasses import dataclass
from functools import cached_property

from rlboard.app.db.jobs import Job
from rlboard.app.scheduler.config import LAST_GRACE_SECONDS, FailureConfig
from rlboard.app.scheduler.executors.protocol import Worker
from rlboard.spec.resources import ENV_CALLS, Needs

# Saving or loading a large replay buffer makes no beats.
_PATIENCE_WITH_TRANSFERS = 10


@dataclass
class Slot:
    """It counts only the seconds that the supervisor was awake for, so a laptop's sleep kills nothing."""

    job: Job
    worker: Worker
    is_named: bool = False
    """Whether its run's status names it. Until then it only waits."""
    waited: float = 0.0
    has_said_why: bool = False
    stopping: bool = False
    hurried: bool = False
    verdict: str | None = None
    """Why it was killed."""
    disk_was_full: bool = False
    _beats: int = 0
    _silent: float = 0.0
    _frozen: float = 0.0
    _since_hurried: float = 0.0

    @property
    def is_stuck(self) -> bool:
        """It has long waited for a node, and does not count as a slot, or it would hold up all behind it."""
        return self.has_said_why and self.worker.identity is None

    def stop(self, hurry: bool) -> None:
        """A pause is in no hurry, since its worker's progress would be lost."""
        if not self.stopping:
            self.stopping = True
            (self.worker.stop if self.is_named else self.worker.kill)()
        self.hurried |= hurry

    @cached_property
    def _env_seconds(self) -> float:
        return Needs.decode(self.job.needs).env_seconds or 0.0

    def _hang_seconds(self, failures: FailureConfig) -> float:
        """A run with a slow environment may ask for longer. 0 is never."""
        return failures.hang_seconds and max(failures.hang_seconds, ENV_CALLS * self._env_seconds)

    def watch(self, seconds: float, failures: FailureConfig) -> None:
        if not self.is_named:
            self.waited += seconds
            return
        if self.verdict:
            return
        signs = self.worker.liveness()
        self._silent = self._silent + seconds if signs.beats == self._beats else 0.0
        self._frozen = self._frozen + seconds if signs.frozen else 0.0
        self._beats, self._since_hurried = signs.beats, self._since_hurried + seconds * self.hurried
        limit = self._hang_seconds(failures) * (_PATIENCE_WITH_TRANSFERS if signs.transferring else 1)
        is_quiet = min(self._silent, self._since_hurried) > failures.grace_seconds and not signs.transferring
        if self._frozen > failures.frozen_seconds:
            self.verdict = "was stopped by a signal"
        elif 0 < limit < self._silent:
            self.verdict = f"hung: it made no progress for {limit:g} s (see --hang-seconds)"
            self.worker.show_stack()
        elif is_quiet or self._since_hurried > LAST_GRACE_SECONDS:
            self.verdict = "did not stop in time"
        if self.verdict:
            self.worker.kill()
