"""`RunState`: everything that a run holds in memory while it trains. `resume.py` builds it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from rlboard.rundir.checkpoints import CheckpointStore
from rlboard.rundir.commands import Event, present_config
from rlboard.rundir.metrics import MetricsWriter
from rlboard.rundir.status import StopReason, update_status
from rlboard.spec.measures import key_of_metric
from rlboard.spec.resolve import default_interval
from rlboard.spec.run import RunConfig
from rlboard.trainer import liveness
from rlboard.trainer.agent import Agent
from rlboard.trainer.checkpoints.capture import with_own_generators
from rlboard.trainer.checkpoints.full import LoadedCheckpoint
from rlboard.trainer.envs.batch import EnvBatch
from rlboard.trainer.evaluation import Evaluator
from rlboard.trainer.run.timings import SaveTimer, Timings
from rlboard.trainer.seeding import own_random_state, resumed_seed

if TYPE_CHECKING:
    from rlboard.trainer.run.live_commands import LiveCommands
    from rlboard.trainer.run.param_schedule import ParamSchedule

_WRONG_HINDSIGHT = "use_her is learning from wrong rewards"
_EPISODES_RESTART = "its episodes cannot be restored, so those under way begin again with each segment"


def with_full_length(config: RunConfig, submitted: RunConfig) -> RunConfig:
    """The configuration for the agent, whose schedules and buffers never shrink.

    A run that stopped early may be extended to fewer steps than it was submitted with.
    """
    return config.model_copy(update={"steps": max(config.steps, submitted.steps)})


@dataclass(frozen=True)
class WorkerHooks:
    """What the worker process gives the run that it trains."""

    log: Callable[[str], None] = lambda message: None
    fence: Callable[[], None] = lambda: None
    """Called before files are replaced. It raises if the run has been given to another worker."""
    interruption: str | None = None
    """What ended the attempt before this one."""
    stop_cancels: bool = False
    """Whether a stop ends the run for good, as Ctrl-C does in the foreground."""


@dataclass
class Progress:
    """How far the run has come, and what it has yet to log."""

    LATER_FIELDS: ClassVar = ("best_rank", "best_rank_step", "stop_reason")
    STATE_FIELDS: ClassVar = ("step", "row_step", "solved_step", "learned", *LATER_FIELDS)

    step: int = 0
    row_step: int = 0
    """The step of the last row of metrics. What has fallen due since then is still to be done."""
    solved_step: int | None = None
    learned: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """The algorithm's metrics since the last row."""
    best_rank: list[float] | None = None
    best_rank_step: int = 0
    """The sort key and the step of the best regular evaluation, in a run that has `stop` rules."""
    stop_reason: StopReason | None = None

    def next_multiple(self, interval: int) -> int:
        """The first multiple of `interval` after the last row."""
        return (self.row_step // interval + 1) * interval


@dataclass
class RunState:
    """The parts of a run, which the loop and its helpers share."""

    folder: Path
    hooks: WorkerHooks
    submitted: RunConfig
    """The configuration before any change of parameters or steps."""
    config: RunConfig
    """The configuration now."""
    commands: "LiveCommands"
    schedule: "ParamSchedule"
    envs: EnvBatch
    agent: Agent
    evaluator: Evaluator
    store: CheckpointStore
    progress: Progress
    warnings: list[str] = field(default_factory=list)
    """The warnings in the run's status. A warning about one step goes with an event instead."""
    timings: Timings = field(default_factory=Timings)
    save_timer: SaveTimer = field(default_factory=SaveTimer)
    metrics: MetricsWriter = field(init=False)
    """Opened once the file has been rewound to the checkpoint."""

    def saved_parts(self) -> dict[str, Any]:
        """The small parts that a full checkpoint holds, by their stored names."""
        return {"progress": self.progress, "phases": self.timings, "evaluator": self.evaluator}

    def next_weights_step(self) -> int:
        """The step at which the weights are next saved, and evaluated if evaluation is on."""
        every = self.submitted.evaluation.every or default_interval(self.submitted.steps)
        return min(map(self.progress.next_multiple, (every, self.schedule.interval or every)))

    def write_status(self, **changes: Any) -> None:
        self.hooks.fence()
        update_status(self.folder, warnings=self.warnings, **changes)

    def warn(self, warning: str) -> None:
        """Show a warning in the run's status and log, once."""
        if warning not in self.warnings:
            self.warnings.append(warning)
            self.hooks.log(warning)
            self.write_status()

    def warn_of_wrong_hindsight(self) -> None:
        """Warn once if HER's rewards are not the environment's, which its submission may not have shown."""
        is_warned = any(text.startswith(_WRONG_HINDSIGHT) for text in self.warnings)
        if not is_warned and (cause := self.agent.why_hindsight_misleads()):
            self.warn(f"{_WRONG_HINDSIGHT}: {cause}")

    def warn_of_info(self, has_played: bool) -> None:
        """Keep the warnings about `info` up to date. One about a missing key goes if the key then comes."""
        keys = self.evaluator.info_keys
        wanted = keys.warnings() if has_played or self.envs.episodes.count else []
        ranked = key_of_metric(self.config.evaluation.rank_by)
        if wanted and ranked and ranked not in keys.seen:
            wanted.append("info: for lack of evaluation.rank_by, the best weights are chosen on the return")
        if outdated := [text for text in self.warnings if text.startswith("info: ") and text not in wanted]:
            self.warnings[:] = [text for text in self.warnings if text not in outdated]
            self.write_status()
        for warning in wanted:
            self.warn(warning)

    def restore_episodes(self, saved: dict[str, Any]) -> list[str]:
        """Put the environments back as they were saved. Returns a warning if new episodes began instead."""
        step = self.progress.step
        if self.envs.restore(saved, resumed_seed(self.config.seed, step)):
            return []
        self.agent.cut_episodes()
        if not self.schedule.interval:
            return [f"at step {step:,} the episodes under way could not be restored, and began again"]
        # A member of a population resumes after every segment, and is warned only once.
        if _EPISODES_RESTART not in self.warnings:
            self.warnings.append(_EPISODES_RESTART)
        return []

    def rebuild_agent(self, *new_commands: Event, donor: LoadedCheckpoint | None = None) -> list[str]:
        """Build the agent anew with the run's present parameters, so that all it derives from them follows.

        `new_commands` are being carried out, and are yet to be recorded. The agent keeps its own weights and
        state, or takes a `donor`'s, with the donor's episodes too. Returns warnings about what was lost.
        """
        old = self.agent
        with own_random_state(0), liveness.long_transfer():
            commands = [*self.commands.carried_out(), *new_commands]
            self.config = present_config(self.submitted, commands, self.schedule.followed())
            self.agent = Agent(
                with_full_length(self.config, self.submitted),
                old.coder,
                len(self.envs.observations),
                old.turn_based,
                old.goals,
            )
            if donor and donor.state:
                agent_state = with_own_generators(donor.state["agent"], old.state())
                why_skipped = self.agent.load_state(donor.tensors, agent_state)
                own_count = self.envs.episodes.count
                self.restore_episodes(donor.state["envs"])
                self.envs.episodes.count = own_count
            else:
                why_skipped = self.agent.load_state(old.weights(), old.state())
        return [self.weights_only_warning(why_skipped)] if why_skipped and self.progress.step else []

    def weights_only_warning(self, reason: str) -> str:
        step = self.progress.step
        return (
            f"at step {step:,} it went on from its weights alone, with a new optimiser and replay: {reason}"
        )
