"""What a kind of experiment gives the controller: a record, and a pure `advance` from progress to a move.

`advance` may be called at any time, any number of times and by any supervisor, and its result may be thrown
away. So its decisions rest on no file, clock or unseeded random number. It names runs by their positions in
`record.runs`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal

from rlboard.queries import Scoring
from rlboard.rundir.episodes import EpisodeRecord
from rlboard.rundir.experiments import ExperimentRecord, RecordT
from rlboard.rundir.population import MemberPlan, SegmentResult
from rlboard.rundir.status import StopReason
from rlboard.spec.run import RunConfig

RunState = Literal["queued", "running", "paused", "held", "finished", "failed", "cancelled", "deleted"]
"""`held` is a member of a population that has ended a segment, and waits for the others."""
ENDED: tuple[RunState, ...] = ("finished", "failed", "cancelled", "deleted")


@dataclass(frozen=True)
class Watch:
    """What an experiment wants to know of one run, besides its state."""

    scoring: Scoring | None = None
    """How to score it once it has finished. With no `rank_by`, it is scored on its own choice of metric."""
    curve: bool = False
    """Whether to read the scored metric's curve once it has ended."""
    episodes: bool = False
    """Whether to read its test episodes once it has finished."""
    each_return: bool = False
    """Whether to score it on both `eval_return` and `train_return`, of which one is yet to be chosen."""


@dataclass(frozen=True)
class RunProgress:
    """How far one of an experiment's runs has come."""

    state: RunState
    score: float | None = None
    """Its score, as on a board. None unless it has finished, has the metric, and has not diverged."""
    diverged: bool = False
    """Whether its metric stopped being finite. A board counts such a run as failed."""
    by_return: Mapping[str, tuple[float | None, bool]] = field(default_factory=dict)
    """If `Watch.each_return`: `score` and `diverged` on each of the returns that it has logged."""
    cut_return: float | None = None
    """If an episode of its last evaluation did not end, so that this has no score: the return so far."""
    stop_reason: StopReason | None = None
    """The rule of its spec's `stop` that finished it early."""
    curve: Sequence[tuple[int, float]] = ()
    """The step and value of each point. A value may be NaN."""
    episodes: Sequence[EpisodeRecord] | None = None
    """The test episodes of its best weights, or of a baseline."""
    segment: SegmentResult | None = None
    """The segment that a `held` member has ended."""

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED


@dataclass(frozen=True)
class Templates:
    """All that an experiment's later runs are made from. It is fixed at submission, and kept private."""

    configs: Mapping[str, RunConfig] = field(default_factory=dict)
    """Resolved configs by name, with their credentials, their copied code and their initial weights."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """Any other JSON that the kind needs, such as a base spec and the facts of its environment."""

    def run(self, template: str, /, **changes: Any) -> RunConfig:
        """A new run's config: a template, with other values for some fields such as `seed`."""
        return self.configs[template].model_copy(update=changes)


@dataclass(frozen=True)
class Handover:
    """A held member's copying of another's full checkpoint, at the end of the segment that ends at `step`."""

    step: int
    member: int
    donor: int


@dataclass(frozen=True)
class NewExperiment:
    """An open experiment with no runs yet. Its templates may use the code and weights of its parent's."""

    record: ExperimentRecord
    templates: Templates


@dataclass(frozen=True)
class Move(Generic[RecordT]):
    """The result of `advance`. All of it happens, or none. `Move(record)` changes nothing."""

    record: RecordT
    """The new record. The controller appends the ids of the added runs to its `runs`."""
    add: Sequence[RunConfig] = ()
    """Runs to queue. Each has the `code` and the `initial_weights` of one of the templates."""
    handovers: Sequence[Handover] = ()
    release: Mapping[int, MemberPlan] = field(default_factory=dict)
    """Held members to queue again, each with what it is told."""
    start: Sequence[NewExperiment] = ()
    """Experiments that follow from this one, as a study follows a tuning."""


@dataclass(frozen=True)
class Kind(Generic[RecordT]):
    """A kind of experiment. `kinds.py` names each."""

    record: type[RecordT]
    advance: Callable[[RecordT, Sequence[RunProgress], Templates], Move[RecordT]]
    """Takes the progress of each of `record.runs`, in order, and must not change its arguments."""
    watch: Callable[[RecordT, int], Watch]
    """What to read of the run at a position. `Watch()` spares reading one whose score has been recorded."""
