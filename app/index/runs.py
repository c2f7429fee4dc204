"""A run as the API shows it, and the one table of its fields."""

from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from rlboard.app.readers.description import SCRIPT, Abilities, NamedScore, abilities_of
from rlboard.naming.conventions import Unit
from rlboard.queries import SCORES
from rlboard.rundir.commands import Event
from rlboard.rundir.status import State
from rlboard.spec.measures import BY_RETURN, Criterion
from rlboard.usercode.record import Code


@dataclass(frozen=True, slots=True)
class BestCheckpoint:
    """A run's best checkpoint."""

    step: int
    eval_return: float | None
    validation_return: float | None
    test_return: float | None
    cut_return: float | None = None
    """The return of its evaluation so far, where an episode was cut off before it ended."""
    eval_means: dict[str, float] = field(default_factory=dict)
    validation_means: dict[str, float] = field(default_factory=dict)
    test_means: dict[str, float] = field(default_factory=dict)
    """Each of these has the round's `success_rate` and `info/KEY`, where the environment gives them."""


@dataclass(frozen=True, slots=True)
class Generalisation:
    """The best weights' mean return on the training environment and on the held-out one."""

    train: float
    test: float
    gap: float


class Column(NamedTuple):
    """How a field of a run shows outside the API."""

    title: str = ""
    """A field with a title can be filtered and sorted on, and the runs page offers it as a column."""
    sql: str = ""
    """A field with an SQL type is a column of the SQL console's `runs`."""
    is_number: bool = False


_TEXT, _WHOLE, _TIME = "VARCHAR", "BIGINT", "TIMESTAMPTZ"
_SCORES = "STRUCT(" + ", ".join(f'"{score}" DOUBLE' for score in SCORES) + ")"


# This is the one table of a run's fields. A field that a reader's `Description` also has is taken from there.
@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """One training run: its settings, state and scores."""

    id: Annotated[str, Column("Id", _TEXT)]
    name: Annotated[str, Column("Run", _TEXT)]
    env: Annotated[str | None, Column("Environment", _TEXT)]
    algorithm: Annotated[str | None, Column("Algorithm", _TEXT)]
    baseline: Annotated[bool, Column("Baseline", "BOOLEAN")]
    """Whether it scores a fixed policy, which `algorithm` names, and trains nothing."""
    model: Annotated[str | None, Column("Model", _TEXT)]
    seed: Annotated[int | str | None, Column("Seed", _WHOLE, is_number=True)]
    params: Annotated[dict[str, Any], Column(sql="JSON")]
    env_kwargs: Annotated[dict[str, Any], Column(sql="JSON")]
    wrappers: Annotated[list[dict[str, Any]], Column(sql="JSON")]
    evaluation: Annotated[dict[str, Any], Column(sql="JSON")]
    info: Annotated[dict[str, str], Column(sql="JSON")]
    """How some keys of `info` become an episode's value. Any other has its last value."""
    stop: Annotated[dict[str, Any] | None, Column(sql="JSON")]
    stop_reason: Annotated[str | None, Column("Stopped by", _TEXT)]
    """The rule of `stop` that ended it before its last step."""
    parent: Annotated[str | None, Column("Parent", _TEXT)]
    """The id of the run whose best weights it started from. That run may since have been deleted."""
    initial_weights: Annotated[dict[str, Any] | None, Column(sql="JSON")]
    """The weights that it started from: their `sha256` and `step`, and their `run` or `file`."""
    details: dict[str, Any]
    project: Annotated[str | None, Column("Project", _TEXT)] = None
    tags: Annotated[list[str], Column("Tags", "VARCHAR[]")]
    notes: Annotated[str, Column("Notes", _TEXT)] = ""
    group: Annotated[str, Column("Group", _TEXT)]
    """The id of its configuration, which its other seeds share."""
    earlier_groups: list[str]
    """For a run that has been extended, the groups in which it counts up to each earlier end."""
    code: Code
    """The version of your code that it used."""
    versions: dict[str, str]
    """The versions of the packages that it used."""
    confirms: Annotated[str | None, Column(sql=_TEXT)]
    state: Annotated[State, Column("State", _TEXT)]
    """It is `unknown` if its folder does not say."""
    compiling: Annotated[bool, Column(sql="BOOLEAN")]
    """Whether it is running, but waits for its kernels to compile."""
    compile_seconds: Annotated[float, Column(sql="DOUBLE")]
    """How long it has waited for kernels to compile, in all."""
    step: Annotated[int, Column("Steps", _WHOLE, is_number=True)]
    """Its progress, in `step_unit`."""
    steps: Annotated[int | None, Column("Budget", _WHOLE, is_number=True)]
    """Its budget, in `step_unit`."""
    metric: Annotated[str | None, Column("Ranked on", _TEXT)]
    scores: Annotated[dict[str, float | None], Column(sql=_SCORES)]
    """Its value by each way of scoring, such as `final` and `test`."""
    source: Annotated[str, Column("Source", _TEXT)]
    path: Annotated[str, Column(sql=_TEXT)]
    created_at: Annotated[str | None, Column("Created", _TIME)]
    started_at: Annotated[str | None, Column("Started", _TIME)]
    finished_at: Annotated[str | None, Column("Ended", _TIME)]
    pid: Annotated[int | None, Column(sql=_WHOLE)]
    error: Annotated[str | None, Column("Error", _TEXT)]
    """Why it failed."""
    traceback: str | None
    warnings: Annotated[list[str], Column(sql="VARCHAR[]")]
    """What to know when reading it, such as whatever was skipped in its files."""
    oracle_return: Annotated[float | None, Column(sql="DOUBLE")]
    """The return of the environment's oracle, if it has one."""
    pct_oracle: Annotated[float | None, Column("% of oracle", "DOUBLE", is_number=True)]
    """The final score as a percentage of `oracle_return`."""
    solved_step: Annotated[int | None, Column("Solved at", _WHOLE, is_number=True)]
    """When it solved the environment, if that has a threshold."""
    sweep: Annotated[str | None, Column("Sweep", _TEXT)]
    """The id of the sweep that queued it."""
    study: Annotated[str | None, Column("Study", _TEXT)]
    """The id of the study that queued it."""
    node: Annotated[str | None, Column("Node", _TEXT)]
    """The machine that it trained on."""
    member: Annotated[int | None, Column("Member", _WHOLE, is_number=True)]
    """Its position in the sweep's runs."""
    search: dict[str, Any] | None
    """The settings of the search, for a member of a population."""
    schedule: list[dict[str, Any]]
    keys: list[str]
    """The names of its metrics."""
    aliases: dict[str, str]
    step_key: str | None
    best: BestCheckpoint | None
    """Its best checkpoint."""
    generalisation: Annotated[
        Generalisation | None, Column(sql="STRUCT(train DOUBLE, test DOUBLE, gap DOUBLE)")
    ]
    """The result of its held-out test."""
    evaluations: Annotated[list[NamedScore], Column(sql="JSON")]
    """The scores of its best weights on other tasks, one for each name."""
    step_unit: Annotated[Unit, Column("Steps count", _TEXT)]
    """What its steps count: steps of the environment, or only frames, episodes or iterations."""
    events: list[Event]
    """Each command, and each recovery from an interruption."""
    changes: list[str]
    """Its earlier parameters and budgets."""
    device: Annotated[str | None, Column("Device")]
    backend: Annotated[str | None, Column("Backend")]
    """What computed its updates: `numba` or `torch`."""
    env_backend: Annotated[str | None, Column("Environment backend", _TEXT)]
    """What stepped its environment: a compiled `twin`, its own `vector` version, or copies in `python`."""
    why_no_twin: Annotated[str | None, Column(sql=_TEXT)]
    """Set where its environment has a compiled twin, and the run could not use it."""

    def named_score(self, name: str) -> NamedScore | None:
        """Its part in the evaluation of that name, if it has one."""
        return next((score for score in self.evaluations if score.name == name), None)

    @property
    def criterion(self) -> Criterion:
        """What its best weights are chosen on."""
        return Criterion.of(self.evaluation) if self.can.queue else BY_RETURN

    @property
    def is_script(self) -> bool:
        """Whether it is a run of a declared script."""
        return self.source == SCRIPT

    @property
    def can(self) -> Abilities:
        """What rlboard can do with this run, which depends on who wrote it."""
        return abilities_of(self.source)


COLUMNS: dict[str, Column] = {
    name: kind.__metadata__[0] for name, kind in Run.__annotations__.items() if hasattr(kind, "__metadata__")
}
TITLES = {name: column.title for name, column in COLUMNS.items() if column.title}
SQL_TYPES = {name: column.sql for name, column in COLUMNS.items() if column.sql}
NUMBERS = tuple(name for name, column in COLUMNS.items() if column.is_number)
TIMES = tuple(name for name, column in COLUMNS.items() if column.sql == _TIME)
