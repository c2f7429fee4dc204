"""The one training loop: act, step, learn, and now and then log, evaluate, save and take commands."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from rlboard.errors import RlboardError, summarise
from rlboard.rundir.attempts import rewind
from rlboard.rundir.checkpoints import drop_states
from rlboard.rundir.commands import Event
from rlboard.rundir.disk import NO_ROOM, is_lack_of_room
from rlboard.rundir.metrics import MetricsWriter
from rlboard.rundir.segments import Handover, Segment, drop_donors, write_segment
from rlboard.rundir.status import status_or_none, update_status
from rlboard.spec.environments import make_env, players_of
from rlboard.spec.resolve import default_interval
from rlboard.spec.run import RunConfig, Stage
from rlboard.trainer import pulse, state
from rlboard.trainer.agent import Agent, params_of
from rlboard.trainer.algorithms.optimise import Diverged
from rlboard.trainer.envs.parallel import ParallelEnvs
from rlboard.trainer.envs.self_play import SelfPlayEnvs
from rlboard.trainer.evaluation import UNLIMITED_EPISODE_STEPS, Evaluator
from rlboard.trainer.judging import Judge, Row
from rlboard.trainer.orders import Orders
from rlboard.trainer.phases import Phases
from rlboard.trainer.resuming import SaveClock, find_checkpoint, find_donor, from_weights_alone
from rlboard.trainer.seeding import (
    Stream,
    global_state,
    own_random_state,
    resumed_seed,
    seed_globals,
    set_global_state,
    stream_seed,
)
from rlboard.trainer.stages import Stages, with_own_randomness
from rlboard.trainer.state_files import Saved, write_state

Report = Callable[[int, Row], None]

_LOOK_SECONDS = 0.1
_EPISODES_CUT = "its episodes cannot be restored, so those under way begin again with each segment"
_NOT_SAVED = f"{NO_ROOM}, so a full checkpoint could not be saved; an interruption would cost more"


class Stopped(Exception):
    """The run was asked to stop before its last step."""


class Held(Stopped):
    """It has ended a segment, and waits for the rest of its population."""


@dataclass(frozen=True)
class Watch:
    """Whoever watches over the run."""

    log: Callable[[str], None] = lambda message: None
    fence: Callable[[], None] = lambda: None
    """Called before files are replaced. It raises if the run has been given to another worker."""
    interruption: str | None = None
    """What ended the attempt before this one."""


@dataclass
class _Progress:
    STATE_FIELDS: ClassVar = ("step", "row_step", "solved_step", "learned")

    step: int = 0
    row_step: int = 0
    """Of the last row of metrics. What has fallen due since then is still to be done."""
    solved_step: int | None = None
    learned: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def next(self, interval: int) -> int:
        return (self.row_step // interval + 1) * interval


class Training:
    def __init__(
        self,
        folder: Path,
        config: RunConfig,
        resources: ExitStack,
        should_stop: Callable[[], bool],
        watch: Watch | None = None,
    ) -> None:
        self._folder, self._should_stop, self._watch = folder, should_stop, watch or Watch()
        self._recorded, self._orders = config, Orders(folder, self._watch.fence)
        self._save_every = config.evaluation.every or default_interval(config.steps)
        with pulse.long_transfer():
            saved, warnings = find_checkpoint(folder)
        whole, step = (saved.state, saved.card.step) if saved else (None, 0)
        self._orders.go_back(step, whole["commands_done"] if whole else None if step else 0)
        self._n_envs = params_of(config).n_envs
        self._stages = Stages(folder, config, whole.get("stage", 0) if whole else step - self._n_envs)
        self._config = self._stages.apply_to(self._orders.apply_to(config))

        seed_globals(stream_seed(config.seed, Stream.NETWORKS))
        envs = []
        for _ in range(self._n_envs):
            pulse.beat()
            envs.append(resources.enter_context(closing(make_env(config.env, config.env_kwargs))))
        together = SelfPlayEnvs if players_of(envs[0]) else ParallelEnvs
        self._envs: ParallelEnvs | SelfPlayEnvs = together(
            envs, stream_seed(config.seed, Stream.TRAINING), frames=config.model == "impala"
        )
        self.agent = self._new_agent(self._config, whole["agent"]["backend"] if whole else None)
        self._progress, self._phases, self._clock = _Progress(step, step), Phases(), SaveClock()
        self._evaluator = resources.enter_context(closing(Evaluator(config, self._check_stop)))
        self._judge = Judge(folder, config.evaluation, self._evaluator, self._phases, self._watch.fence)
        self._warnings = list(self.agent.warnings)
        self._evaluation_asked: Event | None = None

        if saved and step:
            warnings += self._restore(saved)
        self._rewind(saved, warnings)
        self._metrics = resources.enter_context(closing(MetricsWriter(folder)))
        if saved and step:
            self._clock.wait()
        else:
            # So that a run which is interrupted at once starts afresh, and not from some early weights.
            self._save_state()

    def _new_agent(self, config: RunConfig, backend: str | None) -> Agent:
        return Agent(config, self._envs.coder, len(self._envs.observations), backend)

    def _parts(self) -> dict[str, Any]:
        return {"progress": self._progress, "phases": self._phases, "evaluator": self._evaluator}

    def _restore(self, saved: Saved) -> list[str]:
        whole, step, warnings = saved.state, saved.card.step, []
        try:
            with pulse.long_transfer():
                lack = self.agent.take_over(saved.tensors, whole and whole["agent"])
        except (LookupError, RuntimeError, TypeError, ValueError) as error:
            cause = f"the checkpoint of step {step:,} does not fit the run as it now is ({summarise(error)})"
            raise RlboardError(f"{cause}; has its environment or algorithm been changed?") from error
        if whole is None:
            self._envs.start_afresh(resumed_seed(self._config.seed, step))
            return [from_weights_alone(step, "there was no sound full checkpoint")]
        if lack:
            warnings.append(from_weights_alone(step, lack))
        warnings += self._resume_episodes(whole["envs"], step)
        state.restore(self._parts(), whole["parts"], self.agent.device)
        set_global_state(whole["globals"])
        return warnings

    def _resume_episodes(self, saved: dict[str, Any], step: int) -> list[str]:
        if self._envs.resume(saved, resumed_seed(self._config.seed, step)):
            return []
        if self._stages.interval:
            self._warnings += [_EPISODES_CUT] * (_EPISODES_CUT not in self._warnings)
            return []
        return [f"at step {step:,} the episodes under way could not be restored, and began again"]

    def _rewind(self, saved: Saved | None, warnings: list[str]) -> None:
        progress, agent, cause = self._progress, self.agent, self._watch.interruption
        self._watch.fence()
        with pulse.long_transfer():
            row = rewind(self._folder, self._judge.store, progress.step, progress.row_step)
        drop_states(self._folder, after=progress.step if saved and saved.state else -1)
        if saved and saved.state is None:
            progress.row_step = row.get("step", 0)
            self._phases.go_on_from(row)
            self._envs.episodes.count = row.get("episodes", 0)
            if (status := status_or_none(self._folder)) and (status.solved_step or 0) <= progress.step:
                progress.solved_step = status.solved_step
        if progress.step:
            self._judge.keep(agent, progress.step)
        self._show(device=str(agent.device), backend=agent.backend, solved_step=progress.solved_step)
        if cause or warnings:
            self._orders.record_recovery(progress.step, cause, warnings)
        for line in [f"going on from step {progress.step:,}"] * bool(progress.step) + warnings:
            self._watch.log(line)

    def _show(self, **changes: Any) -> None:
        self._watch.fence()
        update_status(self._folder, warnings=self._warnings, **changes)

    def _warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.append(warning)
            self._watch.log(warning)
            self._show()

    def _check_stop(self) -> None:
        pulse.beat()
        if self._should_stop():
            raise Stopped

    def _save_state(self, is_last: bool = False, is_needed: bool = False) -> None:
        """The one before is kept too while the run trains, in case this one gets damaged."""
        with self._phases.timing("writing"), self._clock.saving(), pulse.long_transfer():
            whole = {
                "agent": self.agent.state(),
                "envs": self._envs.state(),
                "parts": state.capture(self._parts()),
                "globals": global_state(),
                "commands_done": self._orders.done,
                "stage": self._stages.done,
            }
            self._metrics.sync()
            self._watch.fence()
            try:
                card = self.agent.card(self._progress.step)
                write_state(self._folder, card, self.agent.weights(), whole, keep=1 if is_last else 2)
            except OSError as error:
                if is_needed or not is_lack_of_room(error):
                    raise
                # What is small may still fit. An older state would take the run back if it were extended.
                if is_last:
                    drop_states(self._folder)
                self._warn(_NOT_SAVED)
                return
        if _NOT_SAVED in self._warnings:
            self._warnings.remove(_NOT_SAVED)
            self._show()

    def run(self, report: Report) -> None:
        try:
            self._train(report)
        except Stopped as stop:
            self._obey(stopping=True)
            self._judge.keep(self.agent, self._progress.step)
            self._save_state(is_needed=isinstance(stop, Held))
            if isinstance(stop, Held):
                self._end_segment()
            raise
        except Diverged:
            with suppress(Diverged):
                self._judge.keep(self.agent, self._progress.step)
            raise

    def _train(self, report: Report) -> None:
        progress = self._progress
        while True:
            self._obey()
            config, stage = self._config, self._stages.next()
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
            elif progress.step >= self._stages.hold_at:
                raise Held
            else:
                if self._clock.due:
                    self._save_state()
                self._advance(progress.step + 1 if self._evaluation_asked else due)
        if self._evaluator.cut_short:
            cut = f"evaluation episodes were cut at {UNLIMITED_EPISODE_STEPS:,} steps"
            advice = "set env_kwargs.max_episode_steps, or PettingZoo's max_cycles, to choose the limit"
            self._warn(f"{self._config.env} has no time limit, so {cut}; {advice}")
        self._save_state(is_last=True)
        drop_donors(self._folder)

    def _next_save(self) -> int:
        return min(map(self._progress.next, (self._save_every, self._stages.interval or self._save_every)))

    def _end_segment(self) -> None:
        step = self._progress.step
        if self._config.evaluation.every:
            score = self._judge.store.eval_return(step)
        else:
            score = self._envs.episodes.metrics().get("train_return")
        score = score if score is not None and math.isfinite(score) else None
        self._watch.fence()
        write_segment(self._folder, Segment(int(self._stages.hold_at), step, score))

    def _follow(self, stage: Stage | Handover) -> None:
        self._stages.done, donor = stage.step, None
        if isinstance(stage, Handover):
            with pulse.long_transfer():
                donor = find_donor(self._folder, stage.step, self._progress.step)
            what = f"copied {stage.donor}" if donor else f"kept its own weights, for lack of {stage.donor}'s"
            warnings = [] if donor else [f"at step {stage.step:,} it {what}"]
        else:
            what, warnings = "followed its schedule", []
        warnings += self._rebuild(self._orders.apply_to(self._recorded), donor)
        self._watch.log(f"step {self._progress.step:,}: {what}: {stage.params}")
        if warnings:
            self._orders.record_recovery(self._progress.step, None, warnings)
        self._save_state()

    def _rebuild(self, config: RunConfig, donor: Saved | None = None) -> list[str]:
        """Builds the agent anew, so that whatever an algorithm derives from its parameters follows them.

        With a `donor`, the run takes its place: its experience too, which fits its weights.
        """
        step, old = self._progress.step, self.agent
        with own_random_state(0), pulse.long_transfer():
            self._config = self._stages.apply_to(config)
            self.agent = self._new_agent(self._config, old.backend)
            if donor and donor.state:
                lack = self.agent.take_over(
                    donor.tensors, with_own_randomness(donor.state["agent"], old.state())
                )
                count = self._envs.episodes.count
                self._resume_episodes(donor.state["envs"], step)
                self._envs.episodes.count = count
            else:
                lack = self.agent.take_over(old.weights(), old.state())
        return [from_weights_alone(step, lack)] if lack and step else []

    def _is_newly_solved(self) -> bool:
        return self._envs.episodes.solved and self._progress.solved_step is None

    def _advance(self, until: int) -> None:
        """Trains to that step, or to the one that solves the task, or until it is time to look up."""
        envs, progress, into, should_stop = self._envs, self._progress, self.agent.outcome, self._should_stop
        act, learn, clock = self.agent.algorithm.act, self.agent.algorithm.learn, time.perf_counter
        episodes, solved, learned = envs.episodes, envs.episodes.solved, progress.learned
        acting = stepping = started = 0.0
        look_at = clock() + _LOOK_SECONDS
        pulse.beat()
        with self._phases.timing("learning"):
            while progress.step < until and episodes.solved == solved and started < look_at:
                if stopped := should_stop():
                    break
                started = clock()
                choices = act(envs.observations, progress.step)
                acted = clock()
                outcome = envs.step(choices, into)
                acting, stepping = acting + acted - started, stepping + clock() - acted
                progress.step += self._n_envs
                if metrics := learn(outcome, progress.step):
                    for key, value in metrics.items():
                        learned[key].append(value)
            self._phases.seconds["acting"] += acting
            self._phases.seconds["environment"] += stepping
        if stopped:
            raise Stopped

    def _scores(self) -> Row:
        step, is_last = self._progress.step, self._progress.step >= self._config.steps
        is_due, row = is_last or step >= self._next_save(), {}
        with self._phases.timing("evaluation"):
            if self._evaluation_asked or (is_due and self._config.evaluation.every):
                row = self._judge.evaluate(self.agent, step)
            elif is_due:
                self._judge.save(self.agent, step)
            if is_last:
                for each in self._judge.store.drop_damaged():
                    self._warn(f"the checkpoint of step {each.step:,} was damaged, and has been dropped")
                row |= self._judge.choose_best()
        return row

    def _write_row(self, report: Report) -> None:
        """If the run is stopped on the way, nothing is written, and all is done again when it goes on."""
        progress, step = self._progress, self._progress.step
        with self._phases.timing("writing"):
            row: Row = {**self._envs.episodes.metrics()}
            row |= {key: statistics.fmean(each) for key, each in progress.learned.items()}
            try:
                row |= self._scores()
            except (Stopped, KeyboardInterrupt):
                raise
            except Exception:
                self._metrics.write(step, row | self._phases.metrics(step))
                raise
            if self._is_newly_solved():
                progress.solved_step = step
                self._show(solved_step=step)
            row |= self._phases.metrics(step)
            self._metrics.write(step, row)
            progress.row_step = step
            progress.learned.clear()
            if self._evaluation_asked:
                self._record(self._evaluation_asked, [])
                self._evaluation_asked = None
                self._save_state()
            report(step, row)

    def _obey(self, stopping: bool = False) -> None:
        """Carries out the waiting commands, up to one that has to wait for something else."""
        before, waiting = self._orders.done, self._orders.waiting()
        for command in waiting:
            if command.kind == "evaluate" and self._progress.row_step < self._config.steps:
                self._evaluation_asked = command
                break
            # It is the supervisor who stops a run, and the step at which it does is the one to record.
            if command.kind in ("pause", "cancel") and command is waiting[-1] and not stopping:
                break
            self._record(command, self._carry_out(command))
        if self._orders.done != before and not stopping:
            self._save_state()

    def _carry_out(self, command: Event) -> list[str]:
        step = self._progress.step
        if command.kind == "checkpoint":
            self._judge.keep(self.agent, step)
            self._judge.store.pin(step)
        if command.kind == "extend":
            self._judge.store.pin()
        if command.params or command.steps:
            return self._rebuild(self._orders.apply_to(self._recorded, command))
        return []

    def _record(self, command: Event, warnings: list[str]) -> None:
        self._orders.record(command, self._progress.step, warnings)
        self._watch.log(f"step {self._progress.step:,}: {command.label}")


def train(
    folder: Path,
    config: RunConfig,
    should_stop: Callable[[], bool] = lambda: False,
    report: Report = lambda step, row: None,
    watch: Watch | None = None,
) -> None:
    """Trains one run in its folder, from its checkpoint if it has one.

    Raises `Stopped`, after saving, once `should_stop()` is true.
    """
    with ExitStack() as resources:
        Training(folder, config, resources, should_stop, watch).run(report)
