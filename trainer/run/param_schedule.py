"""Changes at fixed steps: the spec's `schedule`, and for a member of a population, waiting and copying."""

import math
from contextlib import suppress
from pathlib import Path

from rlboard.errors import InvalidInput, NotFound
from rlboard.rundir.population import Exploit, SegmentResult, donor_path, read_member_plan, write_segment
from rlboard.spec.run import RunConfig, Stage
from rlboard.trainer import liveness
from rlboard.trainer.checkpoints.full import LoadedCheckpoint, read_full_checkpoint
from rlboard.trainer.run.save_checkpoint import save_full_checkpoint
from rlboard.trainer.run.state import RunState


class ParamSchedule:
    """A run's changes of parameters at fixed steps, and how many of them it has made."""

    def __init__(self, folder: Path, config: RunConfig, done: int) -> None:
        self.done = done
        """The step of the last change that was made."""
        self.interval = config.sweep.interval if config.sweep else None
        """The length of a segment, for a member of a population."""
        self.hold_at: float = math.inf
        """The step at which a member has to wait for the rest of its population."""
        self._changes: list[Stage | Exploit] = list(config.schedule)
        if self.interval:
            plan = read_member_plan(folder)
            self._changes += plan.exploits
            if plan.released + self.interval < config.steps:
                self.hold_at = plan.released + self.interval

    def next_change(self) -> Stage | Exploit | None:
        return next((change for change in self._changes if change.step > self.done), None)

    def followed(self) -> list[Stage | Exploit]:
        return [change for change in self._changes if change.step <= self.done]


def follow_schedule(run: RunState, change: Stage | Exploit) -> None:
    """Take the new parameters of a change that is due, and for an `Exploit` the donor's state as well."""
    run.schedule.done = change.step
    donor, warnings = None, []
    if isinstance(change, Stage):
        what = "followed its schedule"
    elif donor := _read_donor(run, change):
        what = f"copied {change.donor}"
    else:
        what = f"kept its own weights, for lack of {change.donor}'s"
        warnings.append(f"at step {change.step:,} it {what}")
    warnings += run.rebuild_agent(donor=donor)
    run.hooks.log(f"step {run.progress.step:,}: {what}: {change.params}")
    if warnings:
        run.commands.record_recovery(run.progress.step, None, warnings)
    save_full_checkpoint(run)


def _read_donor(run: RunState, exploit: Exploit) -> LoadedCheckpoint | None:
    """The full checkpoint that the member is to copy, if it is sound and of the member's own step."""
    with suppress(InvalidInput, NotFound), liveness.long_transfer():
        donor = read_full_checkpoint(donor_path(run.folder, exploit.step))
        if donor.metadata.step == run.progress.step:
            return donor
    return None


def report_segment(run: RunState) -> None:
    """Tell the scheduler that a member has ended a segment, and the score to rank it by."""
    step = run.progress.step
    if run.config.evaluation.every:
        # Selection takes the highest score for the best.
        value = run.store.evaluation(step)
        score = None if value is None else run.config.evaluation.criterion.sign * value
    else:
        score = run.envs.episodes.metrics().get("train_return")
    if score is not None and not math.isfinite(score):
        score = None
    run.hooks.fence()
    write_segment(run.folder, SegmentResult(int(run.schedule.hold_at), step, score))
