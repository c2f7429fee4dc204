"""The one training loop, for every algorithm: act, step the environments, learn, and log."""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from rlboard.rundir.disk import is_out_of_space
from rlboard.rundir.population import drop_donors
from rlboard.spec.run import RunConfig
from rlboard.trainer import liveness
from rlboard.trainer.agent import Agent
from rlboard.trainer.algorithms.optimizers import Diverged
from rlboard.trainer.compile_wait import interruptible
from rlboard.trainer.run.best_weights import BestWeights, Row
from rlboard.trainer.run.cancel_guard import CancelGuard
from rlboard.trainer.run.collector import Collector, collect_until, collector_of
from rlboard.trainer.run.live_commands import carry_out_commands, finish_requested_evaluation
from rlboard.trainer.run.param_schedule import follow_schedule, report_segment
from rlboard.trainer.run.resume import start_or_resume
from rlboard.trainer.run.save_checkpoint import save_full_checkpoint, save_weights_if_new
from rlboard.trainer.run.state import RunState, WorkerHooks
from rlboard.trainer.run.stepwise import step_until
from rlboard.trainer.run.stop_rules import is_out_of_time

Report = Callable[[int, Row], None]

_POLL_SECONDS = 0.1


class Stopped(Exception):
    """The run was asked to stop before its last step."""


class Held(Stopped):
    """The run has ended a segment, and waits for the rest of its population."""


def train(
    folder: Path,
    config: RunConfig,
    should_stop: Callable[[], bool] = lambda: False,
    report: Report = lambda step, row: None,
    hooks: WorkerHooks | None = None,
) -> None:
    """Train one run in its folder, from its checkpoint if it has one. `report` gets each row of metrics.

    Raises `Stopped`, after saving, once `should_stop()` is true.
    """

    def check_stop() -> None:
        liveness.beat()
        if should_stop():
            raise Stopped

    with ExitStack() as resources:
        with interruptible(should_stop, Stopped):
            run = start_or_resume(folder, config, resources, hooks or WorkerHooks(), check_stop)
        TrainingLoop(run, should_stop, report).train()


class TrainingLoop:
    """Trains a run that has been started or resumed."""

    def __init__(self, run: RunState, should_stop: Callable[[], bool], report: Report) -> None:
        self._run, self._should_stop, self._report = run, should_stop, report
        self._best_weights, self._guard = BestWeights(run), CancelGuard(run)
        self._agent: Agent | None = None
        self._collector: Collector | None = None
        """The collector of `_agent`, which a change of parameters replaces."""

    def train(self) -> None:
        """Train to the last step. A run that is stopped or fails on the way first saves what it can."""
        run = self._run
        try:
            with self._guard:
                self._train_to_the_end()
        except Stopped as stop:
            carry_out_commands(run, is_stopping=True)
            save_weights_if_new(run)
            save_full_checkpoint(run, is_required=isinstance(stop, Held))
            if isinstance(stop, Held):
                report_segment(run)
            elif run.hooks.stop_cancels or run.commands.is_cancelled():
                self._best_weights.validate_early()
            raise
        except Exception as error:
            if isinstance(error, Diverged):
                with suppress(Diverged):
                    save_weights_if_new(run)
            if not is_out_of_space(error):
                self._best_weights.validate_early()
            raise

    def _train_to_the_end(self) -> None:
        """Each turn does the one thing that is most pressing, and the least pressing is to train."""
        run, progress = self._run, self._run.progress
        while True:
            carry_out_commands(run)
            last_step, change = run.config.steps, run.schedule.next_change()
            row_due = min(progress.next_multiple(run.config.log_every), run.next_weights_step(), last_step)
            if change:
                row_due = min(row_due, change.step)
            if run.commands.requested_evaluation or is_out_of_time(run):
                row_due = progress.row_step + 1

            if progress.step > progress.row_step and (progress.step >= row_due or self._is_newly_solved()):
                self._log_row()
            elif progress.step >= last_step or progress.stop_reason:
                break
            elif change and progress.step >= change.step:
                follow_schedule(run, change)
            elif progress.step >= run.schedule.hold_at:
                raise Held
            else:
                if run.save_timer.is_due():
                    save_full_checkpoint(run)
                self._act_step_learn(until=row_due)
        save_full_checkpoint(run, is_last=True)
        drop_donors(run.folder)

    def _is_newly_solved(self) -> bool:
        return self._run.envs.episodes.solved and self._run.progress.solved_step is None

    def _act_step_learn(self, until: int) -> None:
        """Train to that step, to the one that solves the task, or until it is time to poll for commands."""
        run = self._run
        if run.agent is not self._agent:
            with interruptible(self._should_stop, Stopped):
                self._agent, self._collector = run.agent, collector_of(run)
        liveness.beat()
        poll_at = time.perf_counter() + _POLL_SECONDS
        with run.timings.timing("learning"):
            if self._collector:
                is_stopped = collect_until(self._collector, run, until, poll_at, self._should_stop)
            else:
                is_stopped = step_until(self._guard, run, until, poll_at, self._should_stop)
        if is_stopped:
            raise Stopped

    def _log_row(self) -> None:
        """Write a row of metrics, with any scores that are due.

        If the run is stopped on the way, nothing is written, and all is done again when it resumes.
        """
        run, progress, step = self._run, self._run.progress, self._run.progress.step
        with run.timings.timing("writing"):
            row: Row = {**run.envs.episodes.metrics()}
            row |= {key: statistics.fmean(values) for key, values in progress.learned.items()}
            try:
                with interruptible(self._should_stop, Stopped):
                    row |= self._best_weights.score_if_due(while_playing=self._guard.unlocked())
            except Stopped:
                raise
            except Exception:
                run.metrics.write(step, row | run.timings.metrics(step))
                raise
            if self._is_newly_solved():
                progress.solved_step = step
                run.write_status(solved_step=step)
            row |= run.timings.metrics(step)
            run.metrics.write(step, row)
            progress.row_step = step
            progress.learned.clear()
            run.warn_of_wrong_hindsight()
            finish_requested_evaluation(run)
            self._report(step, row)
