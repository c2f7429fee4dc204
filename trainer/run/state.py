"""All that a run holds in memory: made from its spec or its checkpoint, saved, and made anew on a change."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from rlboard.env_factory.make import build_env
from rlboard.env_factory.properties import players_of
from rlboard.errors import RlboardError, summarise
from rlboard.rundir.attempts import rewind
from rlboard.rundir.checkpoints import drop_states
from rlboard.rundir.commands import Event, latest_code, present_config
from rlboard.rundir.disk import NO_ROOM, is_out_of_space
from rlboard.rundir.metrics import MetricsWriter
from rlboard.rundir.status import status_or_none, update_status
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import UNTRUSTED
from rlboard.spec.models import MODELS
from rlboard.spec.params import OnPolicyParams
from rlboard.spec.run import RunConfig
from rlboard.trainer import liveness
from rlboard.trainer.agent import Agent, params_of
from rlboard.trainer.backends import device_name
from rlboard.trainer.checkpoints import capture
from rlboard.trainer.checkpoints.full import LoadedCheckpoint, write_full_checkpoint
from rlboard.trainer.envs.self_play import SelfPlayEnvs
from rlboard.trainer.envs.serial import SerialEnvs
from rlboard.trainer.evaluation import Evaluator
from rlboard.trainer.run.best_weights import BestWeights
from rlboard.trainer.run.live_commands import LiveCommands
from rlboard.trainer.run.param_schedule import ParamSchedule, with_own_randomness
from rlboard.trainer.run.resume import SaveClock, find_checkpoint, from_weights_alone
from rlboard.trainer.run.timings import Timings
from rlboard.trainer.seeding import (
    Stream,
    global_state,
    own_random_state,
    resumed_seed,
    seed_run,
    set_global_state,
    stream_seed,
)
from rlboard.usercode.data_files import check_data

_EPISODES_CUT = "its episodes cannot be restored, so those under way begin again with each segment"
_NOT_SAVED = f"{NO_ROOM}, so a full checkpoint could not be saved; an interruption would cost more"


@dataclass(frozen=True)
class WorkerHooks:
    """Whoever watches over the run."""

    log: Callable[[str], None] = lambda message: None
    fence: Callable[[], None] = lambda: None
    """Called before files are replaced. It raises if the run has been given to another worker."""
    interruption: str | None = None
    """What ended the attempt before this one."""
    stop_cancels: bool = False
    """Whether a stop ends the run for good, as Ctrl-C does in the foreground."""


@dataclass
class Progress:
    STATE_FIELDS: ClassVar = ("step", "row_step", "solved_step", "learned")

    step: int = 0
    row_step: int = 0
    """Of the last row of metrics. What has fallen due since then is still to be done."""
    solved_step: int | None = None
    learned: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def next(self, interval: int) -> int:
        return (self.row_step // interval + 1) * interval


class RunState:
    def __init__(
        self,
        folder: Path,
        config: RunConfig,
        resources: ExitStack,
        check_stop: Callable[[], None],
        hooks: WorkerHooks,
    ) -> None:
        """`check_stop` is called at each step of evaluation, which it may end by raising."""
        self._folder, self._hooks = folder, hooks
        self.submitted_code = config.code
        config = config.model_copy(update={"code": latest_code(folder, config.code)})
        check_data(config.code)
        self._recorded, self.orders = config, LiveCommands(folder, self._hooks.fence)
        with liveness.long_transfer():
            saved, warnings = find_checkpoint(folder)
        whole, step = (saved.state, saved.metadata.step) if saved else (None, 0)
        self.orders.go_back(step, whole["commands_done"] if whole else None if step else 0)
        params = params_of(config)
        self.n_envs = params.n_envs
        self.stages = ParamSchedule(folder, config, whole.get("stage", 0) if whole else step - self.n_envs)
        self.config = present_config(config, self.orders.carried_out(), self.stages.followed())

        seed_run(stream_seed(config.seed, Stream.NETWORKS))
        envs = []
        for _ in range(self.n_envs):
            liveness.beat()
            envs.append(resources.enter_context(closing(build_env(EnvSpec.of(config), UNTRUSTED))))
        together = SelfPlayEnvs if players_of(envs[0]) else SerialEnvs
        self.envs: SerialEnvs | SelfPlayEnvs = together(
            envs,
            stream_seed(config.seed, Stream.TRAINING),
            frames=MODELS[config.model].takes_images,
            rescaled=isinstance(params, OnPolicyParams) and bool(params.rescale_actions),
        )
        self.envs.is_slow = config.resources.env_seconds is not None
        self.agent = self._new_agent()
        self.progress, self.phases, self.clock = Progress(step, step), Timings(), SaveClock()
        evaluator = Evaluator(config, check_stop, self.envs.episodes.longest)
        self.evaluator = resources.enter_context(closing(evaluator))
        self.judge = BestWeights(folder, config.evaluation, self.evaluator, self.phases, self._hooks.fence)
        self._warnings = list(self.agent.warnings)

        if saved and step:
            warnings += self._restore(saved)
        self._rewind(saved, warnings)
        self.metrics = resources.enter_context(closing(MetricsWriter(folder)))
        if saved and step:
            self.clock.wait()
        else:
            # So that a run which is interrupted at once starts afresh, and not from some early weights.
            self.save()

    def _new_agent(self) -> Agent:
        return Agent(self.config, self.envs.coder, len(self.envs.observations))

    def _parts(self) -> dict[str, Any]:
        return {"progress": self.progress, "phases": self.phases, "evaluator": self.evaluator}

    def _restore(self, saved: LoadedCheckpoint) -> list[str]:
        whole, step, warnings = saved.state, saved.metadata.step, []
        try:
            with liveness.long_transfer():
                lack = self.agent.load_state(saved.tensors, whole and whole["agent"])
        except (LookupError, RuntimeError, TypeError, ValueError) as error:
            cause = f"the checkpoint of step {step:,} does not fit the run as it now is ({summarise(error)})"
            raise RlboardError(f"{cause}; has its environment or algorithm been changed?") from error
        if whole is None:
            self.envs.start_afresh(resumed_seed(self.config.seed, step))
            return [from_weights_alone(step, "there was no sound full checkpoint")]
        if lack:
            warnings.append(from_weights_alone(step, lack))
        warnings += self._resume_episodes(whole["envs"], step)
        capture.restore(self._parts(), whole["parts"], self.agent.device)
        set_global_state(whole["globals"], self.agent.device)
        return warnings

    def _resume_episodes(self, saved: dict[str, Any], step: int) -> list[str]:
        if self.envs.resume(saved, resumed_seed(self.config.seed, step)):
            return []
        if self.stages.interval:
            self._warnings += [_EPISODES_CUT] * (_EPISODES_CUT not in self._warnings)
            return []
        return [f"at step {step:,} the episodes under way could not be restored, and began again"]

    def _rewind(self, saved: LoadedCheckpoint | None, warnings: list[str]) -> None:
        progress, agent, cause = self.progress, self.agent, self._hooks.interruption
        self._hooks.fence()
        with liveness.long_transfer():
            row = rewind(self._folder, self.judge.store, progress.step, progress.row_step)
        drop_states(self._folder, after=progress.step if saved and saved.state else -1)
        if saved and saved.state is None:
            progress.row_step = row.get("step", 0)
            self.phases.go_on_from(row)
            self.envs.episodes.count = row.get("episodes", 0)
            if (status := status_or_none(self._folder)) and (status.solved_step or 0) <= progress.step:
                progress.solved_step = status.solved_step
        if progress.step:
            self.judge.keep(agent, progress.step)
        self.show(device=device_name(agent.device), backend=agent.backend, solved_step=progress.solved_step)
        if cause or warnings:
            self.orders.record_recovery(progress.step, cause, warnings)
        for line in [f"going on from step {progress.step:,}"] * bool(progress.step) + warnings:
            self._hooks.log(line)

    def show(self, **changes: Any) -> None:
        self._hooks.fence()
        update_status(self._folder, warnings=self._warnings, **changes)

    def warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.append(warning)
            self._hooks.log(warning)
            self.show()

    def forget_scores(self) -> None:
        """For when the run goes on with other code, since what it has achieved was on another task."""
        self.judge.store.forget_scores()
        self.envs.episodes.forget_scores()
        self.progress.solved_step, self.evaluator.cut_short = None, False
        self.show(solved_step=None)

    def save(self, is_last: bool = False, is_needed: bool = False) -> None:
        """The one before is kept too while the run trains, in case this one gets damaged."""
        with self.phases.timing("writing"), self.clock.saving(), liveness.long_transfer():
            whole = {
                "agent": self.agent.state(),
                "envs": self.envs.state(),
                "parts": capture.capture(self._parts()),
                "globals": global_state(self.agent.device),
                "commands_done": self.orders.done,
                "stage": self.stages.done,
            }
            self.metrics.sync()
            self._hooks.fence()
            try:
                metadata = self.agent.metadata(self.progress.step)
                write_full_checkpoint(
                    self._folder, metadata, self.agent.weights(), whole, keep=1 if is_last else 2
                )
            except OSError as error:
                if is_needed or not is_out_of_space(error):
                    raise
                # What is small may still fit. An older state would take the run back if it were extended.
                if is_last:
                    drop_states(self._folder)
                self.warn(_NOT_SAVED)
                return
        if _NOT_SAVED in self._warnings:
            self._warnings.remove(_NOT_SAVED)
            self.show()

    def rebuild(self, command: Event | None = None, donor: LoadedCheckpoint | None = None) -> list[str]:
        """Builds the agent anew, so that whatever an algorithm derives from its parameters follows them.

        Those follow the stages and commands so far, and `command`, which is yet to be recorded.
        With a `donor`, the run takes its place: its experience too, which fits its weights.
        """
        step, old = self.progress.step, self.agent
        with own_random_state(0), liveness.long_transfer():
            commands = self.orders.carried_out() + ([command] if command else [])
            self.config = present_config(self._recorded, commands, self.stages.followed())
            self.agent = self._new_agent()
            if donor and donor.state:
                lack = self.agent.load_state(
                    donor.tensors, with_own_randomness(donor.state["agent"], old.state())
                )
                count = self.envs.episodes.count
                self._resume_episodes(donor.state["envs"], step)
                self.envs.episodes.count = count
            else:
                lack = self.agent.load_state(old.weights(), old.state())
        return [from_weights_alone(step, lack)] if lack and step else []
