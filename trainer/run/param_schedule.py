"""What is fixed to happen to a run at given steps: its schedule, or in a population, waiting and copying."""

import math
from pathlib import Path
from typing import Any

from rlboard.rundir.population import Exploit, read_member_plan
from rlboard.spec.run import RunConfig, Stage


class ParamSchedule:
    def __init__(self, folder: Path, config: RunConfig, done: int) -> None:
        self.done = done
        """The step of the last change that was made."""
        self.interval = config.sweep.interval if config.sweep else None
        self.hold_at: float = math.inf
        """Where it has to wait for the rest of its population."""
        self._changes: list[Stage | Exploit] = list(config.schedule)
        if self.interval:
            selection = read_member_plan(folder)
            self._changes += selection.exploits
            if selection.released + self.interval < config.steps:
                self.hold_at = selection.released + self.interval

    def next(self) -> Stage | Exploit | None:
        return next((each for each in self._changes if each.step > self.done), None)

    def followed(self) -> list[Stage | Exploit]:
        return [each for each in self._changes if each.step <= self.done]


def with_own_randomness(donor: Any, own: Any) -> Any:
    """A donor's captured state with the member's generators in it, or the two would explore in step."""
    if not (isinstance(donor, dict) and isinstance(own, dict)):
        return donor
    if "bit_generator" in donor:
        return own
    return {key: with_own_randomness(value, own.get(key)) for key, value in donor.items()}
