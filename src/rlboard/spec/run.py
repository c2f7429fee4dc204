"""A run as it is asked for (`RunSpec`) and as it is recorded, with every value filled in (`RunConfig`)."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from rlboard.errors import InvalidInput
from rlboard.projects import project_name
from rlboard.spec.measures import LONGEST_INFO_KEY, MOST_INFO_KEYS, Aggregation, Criterion, key_of_metric
from rlboard.spec.resources import Needs, Resources
from rlboard.spec.validation import WHOLE, Checked, Number, Whole
from rlboard.spec.wrappers import MAX_WRAPPERS, Wrapper
from rlboard.usercode.record import Code

MAX_ENV_PROCESSES = 64
MAX_SEEDS = 1000
MAX_STEPS = 10**12
MAX_STAGES = 1000
MAX_TAGS = 50


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("should not hold a NUL character")
    return text


Backend = Literal["auto", "numba", "torch"]
Seed = Annotated[int, Field(ge=0, le=2**32 - 1), WHOLE]
Steps = Annotated[int, Field(ge=1, le=MAX_STEPS), WHOLE]
Interval = Annotated[int, Field(ge=0, le=MAX_STEPS), WHOLE]
Name = Annotated[str, Field(max_length=200), AfterValidator(_without_nul)]
Notes = Annotated[str, Field(max_length=20_000), AfterValidator(_without_nul)]
Tag = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_without_nul)]
Tags = Annotated[list[Tag], Field(max_length=MAX_TAGS)]
Project = Annotated[str | None, AfterValidator(project_name)]
InfoKey = Annotated[str, Field(min_length=1, max_length=LONGEST_INFO_KEY)]


class Evaluation(Checked):
    """When and how a run is evaluated, and how its best weights are chosen and tested."""

    every: Interval | None = None
    """Steps between evaluations; 0 for none. The default is a twentieth of the run."""
    episodes: Whole = Field(10, ge=1, le=10_000)
    """Episodes in each evaluation."""
    validation_episodes: Whole = Field(30, ge=1, le=10_000)
    """Fresh episodes on which the top three checkpoints are scored again at the end."""
    test_episodes: Whole = Field(100, ge=0, le=10_000)
    """Episodes on which the best weights are scored once; 0 for none."""
    test_env_kwargs: dict[str, Any] | None = None
    """Overrides `env_kwargs` in the test, as for held-out levels. The generalisation gap is reported."""
    test_options: list[dict[str, Any]] | None = Field(None, min_length=1, max_length=10_000)
    """A JSON list of `options` for `reset`. The test plays each once, to cover a held-out set exactly."""
    rank_by: Name | None = None
    """The metric that chooses the best weights: `eval_return`, `eval_success_rate` or `eval_info/KEY`."""
    goal: Literal["max", "min"] | None = None
    """Whether the highest value of `rank_by` is best, which is the default, or the lowest."""
    opponent: Name | None = None
    """Whom a turn-based game is scored against: `random` legal play, or a rule as `module:function`."""

    @field_validator("opponent")
    @classmethod
    def _random_is_the_default(cls, opponent: str | None) -> str | None:
        if opponent is not None and opponent != "random" and ":" not in opponent:
            raise ValueError("should be random, or module:function for a rule of your own")
        return None if opponent == "random" else opponent

    @field_validator("rank_by")
    @classmethod
    def _is_evaluated(cls, metric: str | None) -> str | None:
        if metric == "eval_info/is_success":
            return "eval_success_rate"
        if metric in (None, "eval_return") or (str(metric).startswith("eval_") and key_of_metric(metric)):
            return metric
        raise ValueError("should be eval_return, eval_success_rate, or eval_info/KEY for a key of info")

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.rank_by or "eval_return", self.goal or "max")


class Stop(Checked):
    """Rules that end a run before its last step. The first that is met does."""

    at_score: Number | None = None
    """Stop when an evaluation is this good or better, on `evaluation.rank_by` and `goal`."""
    patience: Whole | None = Field(None, ge=1, le=10**6)
    """Stop after this many evaluations in a row with none better than the best before them."""
    max_seconds: Number | None = Field(None, gt=0, le=10**9)
    """Stop after this much training and evaluation. Waiting, validation and the test do not count."""


class InitialWeights(BaseModel):
    """The weights that a run starts from. Its folder has a copy of them."""

    model_config = ConfigDict(frozen=True)

    sha256: str
    step: int
    """The steps that they had been trained for, in the run that saved them."""
    run: str | None = None
    file: str | None = None


class Stage(Checked):
    """One entry of a run's schedule: a change of parameters at a given step."""

    step: Steps
    params: dict[str, Any] = Field(min_length=1)
    """The parameters' values from that step on."""


class Membership(BaseModel):
    """A run's place in a sweep."""

    model_config = ConfigDict(frozen=True)

    id: str
    member: int
    interval: int | None = None
    """In a population, the steps between selections. The member waits for the others at each."""
    search: dict[str, Any] = {}
    """In a population, the method and its settings."""
    pruning_bars: list[float | None] = []
    """In a sweep that prunes, the evaluation that the run must have reached by each of `PRUNING_SHARES`."""


class RunSpec(Checked):
    """A request to train one run, or one for each of several seeds."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"env": "CartPole-v1", "algorithm": "ppo", "seeds": [0, 1, 2]}]}
    )

    env: str = Field(max_length=200)
    """The id of a Gymnasium or PettingZoo environment, or `module:Class` or `module:function`."""
    algorithm: str = Field(max_length=200)
    steps: Steps | None = None
    """Environment steps to train for. The default is the preset's, or 100,000."""
    seed: Seed | None = None
    seeds: list[Seed] | None = Field(None, min_length=1, max_length=MAX_SEEDS)
    """One run is trained for each of these seeds."""
    model: str = Field("mlp", max_length=200)
    params: dict[str, Any] = {}
    """Overrides the algorithm's defaults and the preset."""
    schedule: list[Stage] = Field([], max_length=MAX_STAGES)
    """Changes of parameters at given steps, in order."""
    preset: bool = True
    """Start from the tuned parameters for this environment, if there are any."""
    env_kwargs: dict[str, Any] = {}
    """Plain values for making the environment, which may be the paths of data files."""
    wrappers: list[Wrapper] = Field([], max_length=MAX_WRAPPERS)
    """Wrappers to put around the environment, in order, so that the first is the innermost."""
    env_processes: Whole = Field(1, ge=1, le=MAX_ENV_PROCESSES)
    """Step the `n_envs` copies in this many processes, for a slow simulator. The results stay the same."""
    evaluation: Evaluation = Field(default_factory=lambda: Evaluation.parse({}))
    info: dict[InfoKey, Aggregation] = Field({}, max_length=MOST_INFO_KEYS)
    """How a key of `info` becomes an episode's value: `sum`, `mean`, `min` or `max`. By default, `last`."""
    stop: Stop | None = None
    """Rules that end the run early, as `finished`."""
    init_from: Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_without_nul)] | None = (
        None
    )
    """A run, whose best weights start this one. On the command line, also a weights file."""
    log_every: Steps | None = None
    """Steps between rows of metrics. The default is a two-hundredth of the run, and 1,000 at most."""
    name: Name | None = None
    project: Project = None
    """A name that keeps work apart. It is no part of the configuration."""
    tags: Tags = []
    device: str = Field("auto", max_length=20)
    """`auto`, `cpu`, `cuda` or `cuda:N`."""
    backend: Backend = "auto"
    """`auto` is `numba` for a built-in algorithm with `mlp` or memory on the CPU, and otherwise `torch`."""
    resources: Resources = Field(default_factory=lambda: Resources.parse({}))

    @property
    def opponent(self) -> str | None:
        return self.evaluation.opponent

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int] | None) -> list[int] | None:
        if seeds and len(set(seeds)) < len(seeds):
            raise ValueError("should not repeat a seed, which would give the same run twice")
        return seeds

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        if re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", device):
            return device
        raise ValueError("should be auto, cpu, cuda or cuda:N")

    @model_validator(mode="after")
    def _one_way_to_seed(self) -> Self:
        if self.seed is not None and self.seeds is not None:
            raise InvalidInput("seed", "give either seed or seeds, not both")
        return self


class RunConfig(BaseModel):
    """One run's `config.json`."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    format_version: int = 1
    name: str
    env: str
    algorithm: str
    model: str
    seed: int
    steps: int
    params: dict[str, Any]
    env_kwargs: dict[str, Any]
    evaluation: Evaluation
    log_every: int
    tags: list[str]
    device: str
    backend: Backend = "auto"
    created_at: str
    versions: dict[str, str]
    project: str | None = None
    confirms: str | None = None
    """The group that this run repeats on a fresh seed."""
    confirms_sweep: str | None = None
    """The sweep whose result this run confirms, if it confirms a sweep's."""
    baseline: bool = False
    """Whether it scores a fixed policy, which `algorithm` names, and trains nothing."""
    script: bool = False
    """Whether `algorithm` names a declared script. Its `steps` are 0 if it does not say how many it takes."""
    not_passed: dict[str, int] = {}
    """The `seed` and `steps` that were asked of a script whose command has no place for them."""
    code: Code = Code()
    wrappers: list[Wrapper] = []
    env_processes: int = 1
    schedule: list[Stage] = []
    init_from: str | None = None
    initial_weights: InitialWeights | None = None
    """What `init_from` named when the run was queued."""
    info: dict[str, Aggregation] = {}
    stop: Stop | None = None
    sweep: Membership | None = None
    study: str | None = None
    """The id of the study that queued it."""
    resources: Resources = Field(default_factory=lambda: Resources.parse({}))
    expected_gpu_mb: int | None = None
    """An estimate of the GPU memory that the run takes. None if it would not train on a GPU."""

    @property
    def opponent(self) -> str | None:
        return self.evaluation.opponent

    @property
    def info_rules(self) -> dict[str, Aggregation]:
        """`info`, and the key that the best weights are chosen on: all that the environment should give."""
        ranked = key_of_metric(self.evaluation.rank_by)
        return {ranked: "last", **self.info} if ranked else self.info

    @property
    def needs(self) -> Needs:
        derived: dict[str, Any] = {
            "expected_gpu_mb": self.expected_gpu_mb,
            "env_processes": self.env_processes,
            "script": self.algorithm if self.script else None,
        }
        return Needs(self.device, **self.resources.model_dump() | derived)


class KeyChoice(Checked):
    """Which columns of another tool's files hold the step, the return and so on. An empty one is guessed."""

    step_key: Name | None = None
    """A column, or `row` for the number of each row."""
    return_key: Name | None = None
    seed_key: Name | None = None
    """A column, or `file` for the name of each file. The same goes for `config_key` and `env_key`."""
    config_key: Name | None = None
    """Several columns are joined by commas."""
    env_key: Name | None = None
    env_name: Name | None = None
    """The environment of runs whose files name none. It is a name and not a column."""

    def named_keys(self) -> dict[str, str]:
        """The fields that were given, including empty ones."""
        given = self.model_dump(include=set(KeyChoice.model_fields), exclude_none=True)
        return {field: key.strip() for field, key in given.items()}


class RunPatch(KeyChoice):
    """An edit of a run. Fields that are left out stay as they are."""

    name: Name | None = Field(None, pattern=r"\S")
    tags: Tags | None = None
    notes: Notes | None = None
    project: Project = None
    """The project to move it to. Null, an empty name or `-` is no project."""
    params: dict[str, Any] | None = None
    """For a run that is queued, running, paused or failed: new values of the parameters that may change."""


class Resumption(Checked):
    """A request to resume a run."""

    code: Literal["submitted", "current"] = "submitted"
    """`current` goes on with your code and data as they are now, in place of the copy from submission."""


class Extension(Resumption):
    """A request to train a run for more steps."""

    steps: Steps
    """How many more steps to train for."""


class Confirmation(Checked):
    """A request to train a leaderboard's best configurations again, on fresh seeds."""

    env: str
    top: Whole = Field(3, ge=1, le=20)
    """How many of the leaderboard's configurations to repeat."""
    seeds: Whole = Field(5, ge=1, le=50)
    """How many unused seeds each one gets."""
