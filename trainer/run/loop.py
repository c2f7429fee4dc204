"""The one training loop: act, step, learn, and now and then log, evaluate, save and take commands."""

import math
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from rlboard.errors import summarise
from rlboard.rundir.commands import Event
from rlboard.rundir.disk import is_out_of_space
from rlboard.rundir.lease import LeaseLost
from rlboard.rundir.population import Exploit, SegmentResult, drop_donors, write_segment
from rlboard.spec.resolve import default_interval
from rlboard.spec.run import RunConfig, Stage
from rlboard.trainer import liveness
from rlboard.trainer.agent import Agent
from rlboard.trainer.algorithms.optimizers import Diverged
from rlboard.trainer.run.best_weights import Row
from rlboard.trainer.run.cancel_guard import CancelGuard
from rlboard.trainer.run.resume import find_donor
from rlboard.trainer.run.state import RunState
from rlboard.trainer.run.state import WorkerHooks as WorkerHooks

Report = Callable[[int, Row], None]

_LOOK_SECONDS = 0.1
_EARLY_VALIDATION_SECONDS = 10.0
_EPISODE_CUT = (
    "an episode did not end, so the evaluation, validation or test that it was part of has no score; "
    "set env_kwargs.max_episode_steps, or PettingZoo's max_cycles, to give the task a time limit"
)


class Stopped(Exception):
    """The run was asked to stop before its last step."""


class Held(Stopped):
    """It has ended a segment, and waits for the rest of its population."""


class TrainingLoop:
    def __init__(
        self,
        folder: Path,
        config: RunConfig,
        resources: ExitStack,
        should_stop: Callable[[], bool],
        hooks: WorkerHooks | None = None,
    ) -> None:
        self._folder, self._should_stop, self._hooks = folder, should_stop, hooks or WorkerHooks()
        self._save_every = config.evaluation.every or default_interval(config.steps)
        self._evaluation_asked: Event | None = None
        self._run = RunState(folder, config, resources, self._check_stop, self._hooks)
        self._guard = CancelGuard()

    @property
    def agent(self) -> Agent:
        return self._run.agent

    def _check_stop(self) -> None:
        liveness.beat()
        if self._should_stop():
            raise Stopped

    def run(self, report: Report) -> None:
        run = self._run
        try:
            with self._guard.watching(self._keep_if_cancelled):
                self._train(report)
        except Stopped as stop:
            self._obey(stopping=True)
            run.judge.keep(run.agent, run.progress.step)
            run.save(is_needed=isinstance(stop, Held))
            if isinstance(stop, Held):
                self._end_segment()
            elif self._hooks.stop_cancels or run.orders.is_cancelled():
                self._validate_early()
            raise
        except Exception as error:
            if isinstance(error, Diverged):
                with suppress(Diverged):
                    run.judge.keep(run.agent, run.progress.step)
            if not isinstance(error, LeaseLost) and not is_out_of_space(error):
                self._validate_early()
            raise

    def _keep_if_cancelled(self) -> None:
        """Runs in the guard's thread. If it fails, the loop meets the same cause when its step returns."""
        run = self._run
        with suppress(Diverged, OSError, LeaseLost):
            if any(command.kind == "cancel" for command in run.orders.waiting()):
                run.judge.keep(run.agent, run.progress.step)

    def _validate_early(self) -> None:
        """Lets the saved weights of a run that is cancelled or fails compete with those of finished runs."""
        deadline = time.monotonic() + _EARLY_VALIDATION_SECONDS
        self._should_stop = lambda: time.monotonic() > deadline
        try:
            self._run.judge.validate()
        except Stopped:
            self._hooks.log(f"validation was given up after {_EARLY_VALIDATION_SECONDS:g} s")
        except LeaseLost:
            raise
        except Exception as error:
            self._hooks.log(f"its weights could not be validated: {summarise(error)}")
        else:
            self._warn_if_cut()

    def _warn_if_cut(self) -> None:
        if self._run.evaluator.cut_short:
            self._run.warn(_EPISODE_CUT)

    def _train(self, report: Report) -> None:
        run = self._run
        progress = run.progress
        while True:
            self._obey()
            config, stage = run.config, run.stages.next()
            due = min(
                progress.next(config.log_every), self._next_save(), stage.step if stage else config.steps
            )
            due = min(due, config.steps)
            is_new = progress.step > progress.row_step
            if is_new and (progress.step >= due or self._evaluation_asked or self._is_newly_solved()):
                self._write_row(report)
            elif progress.step >= config.steps:
                break
            elif stage and progress.step >= stage.step:
                self._follow(stage)
            elif progress.step >= run.stages.hold_at:
                raise Held
            else:
                if run.clock.due:
                    run.save()
                self._advance(progress.step + 1 if self._evaluation_asked else due)
        run.save(is_last=True)
        drop_donors(self._folder)

    def _next_save(self) -> int:
        intervals = self._save_every, self._run.stages.interval or self._save_every
        return min(map(self._run.progress.next, intervals))

    def _end_segment(self) -> None:
        run = self._run
        step = run.progress.step
        if run.config.evaluation.every:
            score = run.judge.store.evaluation(step)
        else:
            score = run.envs.episodes.metrics().get("train_return")
        score = score if score is not None and math.isfinite(score) else None
        self._hooks.fence()
        write_segment(self._folder, SegmentResult(int(run.stages.hold_at), step, score))

    def _follow(self, stage: Stage | Exploit) -> None:
        run = self._run
        run.stages.done, donor = stage.step, None
        if isinstance(stage, Exploit):
            with liveness.long_transfer():
                donor = find_donor(self._folder, stage.step, run.progress.step)
            what = f"copied {stage.donor}" if donor else f"kept its own weights, for lack of {stage.donor}'s"
            warnings = [] if donor else [f"at step {stage.step:,} it {what}"]
        else:
            what, warnings = "followed its schedule", []
        warnings += run.rebuild(donor=donor)
        self._hooks.log(f"step {run.progress.step:,}: {what}: {stage.params}")
        if warnings:
            run.orders.record_recovery(run.progress.step, None, warnings)
        run.save()

    def _is_newly_solved(self) -> bool:
        return self._run.envs.episodes.solved and self._run.progress.solved_step is None

    def _advance(self, until: int) -> None:
        """Trains to that step, or to the one that solves the task, or until it is time to look up."""
        run = self._run
        envs, progress, into, should_stop = run.envs, run.progress, run.agent.outcome, self._should_stop
        act, learn, clock = run.agent.algorithm.act, run.agent.algorithm.learn, time.perf_counter
        episodes, solved, learned = envs.episodes, envs.episodes.solved, progress.learned
        release, acquire = self._guard.lock.release, self._guard.lock.acquire
        acting = stepping = started = 0.0
        look_at = clock() + _LOOK_SECONDS
        liveness.beat()
        with run.phases.timing("learning"):
            while progress.step < until and episodes.solved == solved and started < look_at:
                if stopped := should_stop():
                    break
                started = clock()
                choices = act(envs.observations, progress.step)
                acted = clock()
                # As `CancelGuard.waiting`, which would slow a loop that takes microseconds.
                release()
                try:
                    outcome = envs.step(choices, into)
                finally:
                    acquire()
                acting, stepping = acting + acted - started, stepping + clock() - acted
                progress.step += run.n_envs
                if metrics := learn(outcome, progress.step):
                    for key, value in metrics.items():
                        learned[key].append(value)
            run.phases.seconds["acting"] += acting
            run.phases.seconds["environment"] += stepping
        if stopped:
            raise Stopped

    def _scores(self) -> Row:
        run = self._run
        step, is_last = run.progress.step, run.progress.step >= run.config.steps
        is_due, row = is_last or step >= self._next_save(), {}
        with run.phases.timing("evaluation"):
            if self._evaluation_asked or (is_due and run.config.evaluation.every):
                row = run.judge.evaluate(run.agent, step, self._guard.waiting())
            elif is_due:
                run.judge.save(run.agent, step)
            if is_last:
                for each in run.judge.store.drop_damaged():
                    run.warn(f"the checkpoint of step {each.step:,} was damaged, and has been dropped")
                row |= run.judge.choose_best()
        self._warn_if_cut()
        return row

    def _write_row(self, report: Report) -> None:
        """If the run is stopped on the way, nothing is written, and all is done again when it goes on."""
        run = self._run
        progress, step = run.progress, run.progress.step
        with run.phases.timing("writing"):
            row: Row = {**run.envs.episodes.metrics()}
            row |= {key: statistics.fmean(each) for key, each in progress.learned.items()}
            try:
                row |= self._scores()
            except (Stopped, KeyboardInterrupt):
                raise
            except Exception:
                run.metrics.write(step, row | run.phases.metrics(step))
                raise
            if self._is_newly_solved():
                progress.solved_step = step
                run.show(solved_step=step)
            row |= run.phases.metrics(step)
            run.metrics.write(step, row)
            progress.row_step = step
            progress.learned.clear()
            if self._evaluation_asked:
                self._record(self._evaluation_asked, [])
                self._evaluation_asked = None
                run.save()
            report(step, row)

    def _obey(self, stopping: bool = False) -> None:
        """Carries out the waiting commands, up to one that has to wait for something else."""
        run = self._run
        before, waiting = run.orders.done, run.orders.waiting()
        for command in waiting:
            if command.kind == "evaluate" and run.progress.row_step < run.config.steps:
                self._evaluation_asked = command
                break
            # It is the supervisor who stops a run, and the step at which it does is the one to record.
            if command.kind in ("pause", "cancel") and command is waiting[-1] and not stopping:
                break
            self._record(command, self._carry_out(command))
        if run.orders.done != before and not stopping:
            run.save()

    def _carry_out(self, command: Event) -> list[str]:
        run = self._run
        step = run.progress.step
        if command.kind == "checkpoint":
            run.judge.keep(run.agent, step)
            run.judge.store.pin(step)
        if command.kind == "extend":
            run.judge.store.pin()
        if command.code and command.code.environment != run.orders.code(run.submitted_code).environment:
            run.forget_scores()
        if command.params or command.steps:
            return run.rebuild(command)
        return []

    def _record(self, command: Event, warnings: list[str]) -> None:
        run = self._run
        run.orders.record(command, run.progress.step, warnings)
        self._hooks.log(f"step {run.progress.step:,}: {command.label}")


def train(
    folder: Path,
    config: RunConfig,
    should_stop: Callable[[], bool] = lambda: False,
    report: Report = lambda step, row: None,
    hooks: WorkerHooks | None = None,
) -> None:
    """Trains one run in its folder, from its checkpoint if it has one.

    Raises `Stopped`, after saving, once `should_stop()` is true.
    """
    with ExitStack() as resources:
        TrainingLoop(folder, config, resources, should_stop, hooks).run(report)
