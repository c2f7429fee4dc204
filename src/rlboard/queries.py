"""Which runs to look at, and how to score them.

The routes' parameters, the commands' options and the pages' links are all derived from these two classes,
so a field that is added here works everywhere.
"""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import msgspec

from rlboard.errors import InvalidInput
from rlboard.projects import tidy_project
from rlboard.rundir.status import State
from rlboard.spec.evaluations import split_metric
from rlboard.spec.measures import RETURN, measure_of_metric
from rlboard.spec.validation import unknown

Score = Literal["final", "max", "mean", "auc", "window", "test"]
Goal = Literal["max", "min"]
Normalize = Literal["minmax", "baselines", "none"]
SCORES: tuple[Score, ...] = get_args(Score)
DEFAULT_WINDOW = 10
PlayedOn = bool | str
"""Where a score was got: in training (False), in the test (True), or in the evaluation of this name."""

_MOST_CONDITIONS, _LONGEST_CONDITION = 50, 2000


def is_tested(metric: str) -> bool:
    """Whether the score `test` can go with this metric."""
    return measure_of_metric(metric) is not None and not metric.startswith("train_")


def _option(default: Any, description: str, **bounds: int) -> Any:
    return dataclasses.field(default=default, metadata={"description": description, **bounds})


@dataclass(frozen=True, kw_only=True)
class Options:
    """The base of the two sets of options."""

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Make one from a request's or a command's values. None and "" mean that a value was not given."""
        given = {name: value for name, value in values.items() if value not in (None, "")}
        lists = {name: tuple(filter(None, value)) for name, value in given.items() if isinstance(value, list)}
        return cls(**given | lists)

    def given(self) -> dict[str, Any]:
        """The fields that are not at their defaults, as a link or a request would name them."""
        fields = dataclasses.fields(self)
        return {
            field.name: value for field in fields if (value := getattr(self, field.name)) != field.default
        }


@dataclass(frozen=True, kw_only=True)
class RunQuery(Options):
    """Which runs to look at. A run must meet every condition. Runs are selected first, and then grouped."""

    project: str | None = _option(None, "Only runs of this project, or with - those in no project.")
    env: str | None = _option(None, "Only runs of this environment.")
    no_env: bool = _option(False, "Only runs that do not say their environment.")
    task: str | None = _option(None, "Only runs of the task with this id.")
    algorithm: str | None = _option(None, "Only runs of this algorithm.")
    model: str | None = _option(None, "Only runs with this model.")
    state: State | None = _option(None, "Only runs in this state.")
    group: str | None = _option(None, "Only the seeds of the configuration with this id.")
    sweep: str | None = _option(None, "Only this sweep's runs; with fresh, those that confirm it.")
    study: str | None = _option(None, "Only the runs of the study with this id.")
    tag: str | None = _option(None, "Only runs with this tag.")
    q: str | None = _option(
        None, "Words that must all occur in the id, name, environment, algorithm, tags or notes."
    )
    where: tuple[str, ...] = _option((), "A condition such as learning_rate>=0.001; repeatable.")
    fresh: bool = _option(False, "Only runs that confirm a result on fresh seeds. Rankings keep them apart.")

    def __post_init__(self) -> None:
        if self.project is not None:
            object.__setattr__(self, "project", tidy_project(self.project) or None)
        if self.env and self.no_env:
            raise InvalidInput("no_env", "cannot go with env")
        if len(self.where) > _MOST_CONDITIONS or any(len(text) > _LONGEST_CONDITION for text in self.where):
            limit = f"{_MOST_CONDITIONS} conditions of {_LONGEST_CONDITION:,} characters"
            raise InvalidInput("where", f"takes at most {limit}")

    def filters(self) -> dict[str, Any]:
        """The fields that are given, apart from `project`, which says where to look and not what for."""
        return {name: value for name, value in self.given().items() if name != "project"}


@dataclass(frozen=True, kw_only=True)
class Scoring(Options):
    """How one run's curve becomes one number, and whether a higher or a lower one is better."""

    score: Score = _option("final", "How a curve becomes one number.")
    rank_by: str | None = _option(None, "The metric to score. By default, the runs' own choice or a return.")
    goal: Goal | None = _option(
        None, "Whether the highest or the lowest score is best. By default, the runs' own choice or max."
    )
    budget: int | None = _option(None, "Compare at this many steps.", least=1, most=2**53)
    window: int = _option(DEFAULT_WINDOW, "Values in a window, for the score window.", least=1, most=10**6)

    def __post_init__(self) -> None:
        if self.window != DEFAULT_WINDOW and self.score != "window":
            raise InvalidInput("window", f"goes with the score window, not with {self.score}")
        if self.score == "test" and self.rank_by and not is_tested(self.rank_by):
            takes = "the return, success_rate or info/KEY, after eval_ or test_"
            raise InvalidInput("rank_by", f"cannot go with the score test, which takes {takes}")
        if self.is_test and self.score not in ("final", "test"):
            raise InvalidInput("score", f"{self.score} cannot go with {self.rank_by}, of which a run has one")

    @property
    def score_name(self) -> Score:
        """Which of a run's `scores` is meant."""
        return "test" if self.is_test else self.score

    @property
    def is_test(self) -> bool:
        return self.score == "test" or self.rank_by == f"test_{self.measure}"

    @property
    def played_on(self) -> PlayedOn:
        """What decides the task that a run is ranked in. A name that no evaluation has is as False."""
        parts = split_metric(self.rank_by)
        return parts[0] if parts else self.is_test

    @property
    def measure(self) -> str:
        """What a test is ranked on: `return`, `success_rate` or `info/KEY`."""
        return measure_of_metric(self.rank_by) or RETURN

    @property
    def test_metric(self) -> str:
        """The metric that the score `test` is the value of."""
        return f"test_{self.measure}"

    @property
    def direction(self) -> Goal:
        """The goal, which is `max` if neither the request nor the runs name one."""
        return self.goal or "max"

    @property
    def sign(self) -> int:
        """1 or -1, so that a score times this is higher where it is better."""
        return 1 if self.direction == "max" else -1


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    """A keyword's value in its field's type. Routes and commands have their own parsers for that."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if field.default == () and isinstance(value, str):
        value = [value]
    try:
        converted = msgspec.convert(value, field.type, strict=False)
    except msgspec.ValidationError as error:
        choices = [name for kind in get_args(field.type) for name in get_args(kind) or [kind]]
        if names := [name for name in choices if isinstance(name, str)]:
            raise InvalidInput(field.name, unknown(field.name, str(value), names)) from None
        raise InvalidInput(field.name, str(error).lower()) from None
    least, most = field.metadata.get("least"), field.metadata.get("most")
    if least is not None and not least <= converted <= most:
        raise InvalidInput(field.name, f"should be from {least} to {most:,}, got {value!r}")
    return converted


def parse_keywords(
    keywords: Mapping[str, Any], others: Collection[str] = ()
) -> tuple[RunQuery, Scoring, dict[str, Any]]:
    """Split a function's keywords into filters, scoring, and those among `others`. Any other is refused."""
    filters = {field.name: field for field in dataclasses.fields(RunQuery)}
    scoring = {field.name: field for field in dataclasses.fields(Scoring)}
    for name in keywords:
        if name not in (known := [*filters, *scoring, *others]):
            raise InvalidInput(name, unknown("option", name, known))
    given = {name: value for name, value in keywords.items() if value is not None}

    def values_of(fields: Mapping[str, dataclasses.Field[Any]]) -> dict[str, Any]:
        return {name: _checked(fields[name], given[name]) for name in given if name in fields}

    rest = {name: given[name] for name in others if name in given}
    return RunQuery.of(values_of(filters)), Scoring.of(values_of(scoring)), rest


def default_normalize(has_baselines: bool) -> Normalize:
    """How an aggregate scales its scores when the request does not say."""
    return "baselines" if has_baselines else "minmax"
