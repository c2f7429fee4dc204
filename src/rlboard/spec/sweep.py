"""The spec of a sweep: its method, the base run, and the search space."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from rlboard.errors import InvalidInput
from rlboard.spec.projects import with_project_in_base
from rlboard.spec.run import Interval, Name, Project, RunSpec, Seed, Steps
from rlboard.spec.study import MAX_VARIANTS, SeedPlan
from rlboard.spec.validation import WHOLE, Checked, Number, Whole

MAX_RUNS = 1000
MAX_POPULATION = 64
MAX_PARALLEL = 64
CLOSING_MAX_SEEDS = 15
POPULATION_METHODS = ("pbt", "pb2")

Method = Literal["grid", "random", "tpe", "pbt", "pb2"]
_Real = Annotated[Number, Field(ge=-1e15, le=1e15)]
_Count = Annotated[int, Field(ge=-(10**15), le=10**15), WHOLE]


class Dimension(Checked):
    """The values that one parameter may take. Give exactly one field. A plain list is a `choice`."""

    uniform: tuple[_Real, _Real] | None = None
    log_uniform: tuple[_Real, _Real] | None = None
    int_uniform: tuple[_Count, _Count] | None = None
    """Whole numbers, both ends included."""
    choice: list[Any] | None = Field(None, min_length=1, max_length=MAX_RUNS)

    @property
    def bounds(self) -> tuple[float, float] | None:
        return self.uniform or self.log_uniform or self.int_uniform

    @field_validator("uniform", "log_uniform", "int_uniform", mode="before")
    @classmethod
    def _two_ends(cls, bounds: Any) -> Any:
        if bounds is not None and not (isinstance(bounds, list | tuple) and len(bounds) == 2):
            raise ValueError("should be two numbers, the lowest and the highest (choice takes any values)")
        return bounds

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError(f"should have one of {', '.join(type(self).model_fields)}")
        if self.bounds and self.bounds[1] - self.bounds[0] <= 1e-9 * max(map(abs, self.bounds)):
            raise ValueError("should have its lower bound first, and under the upper")
        if self.log_uniform and self.log_uniform[0] <= 0:
            raise ValueError("should be above 0, since it is logarithmic")
        if self.choice and any(value in self.choice[:index] for index, value in enumerate(self.choice)):
            raise ValueError("should not repeat a value")
        return self


Space = dict[str, Dimension]

_EXAMPLE: dict[str, Any] = {
    "method": "pb2",
    "base": {"env": "CartPole-v1", "algorithm": "ppo"},
    "space": {"learning_rate": {"log_uniform": [1e-5, 1e-2]}, "n_epochs": {"choice": [2, 4, 10]}},
}


class ClosingStudy(Checked):
    """The study that ends a `tpe` sweep: its top trials against the base as given, on fresh seeds."""

    top: Whole = Field(3, ge=1, le=MAX_VARIANTS - 1)
    """How many of the best trials take part."""
    seeds: SeedPlan = Field(default_factory=lambda: SeedPlan.parse({"max": CLOSING_MAX_SEEDS}))
    """`batch` and `max`, which are 5 and 15 by default, or a number of seeds to train in one batch."""
    margin: Number | None = Field(None, gt=0, le=1e15)
    """The largest difference in score that does not matter."""

    @field_validator("seeds", mode="before", json_schema_input_type=SeedPlan | int)
    @classmethod
    def _as_a_plan(cls, seeds: Any) -> Any:
        if isinstance(seeds, dict):
            return {"max": CLOSING_MAX_SEEDS} | seeds
        try:
            return seeds if isinstance(seeds, SeedPlan) else SeedPlan.parse({"batch": seeds, "max": seeds})
        except InvalidInput as error:
            raise InvalidInput("", error.problems[0][1]) from error


class SweepSpec(Checked):
    """A request to search over parameters, by grid search, random search, TPE, PBT or PB2."""

    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    method: Method
    base: RunSpec
    """What every run has in common. A trial is trained on each of its seeds."""
    space: Space = Field({}, min_length=1, max_length=20)
    """Values by parameter. Trials may also vary `algorithm` and `model`, and in `grid` and `random`, `steps`
    and `env_kwargs.NAME`. For `tpe` it may be left out, and is then the algorithm's default space."""
    trials: Whole | None = Field(None, ge=1, le=MAX_RUNS)
    """The number of configurations to try: by default 10 for `random`, and 30 for `tpe`."""
    parallel: Whole | None = Field(None, ge=1, le=MAX_PARALLEL)
    """For `tpe`: how many trials may train at once after the random ones, 4 by default."""
    prune: bool | None = None
    """For `tpe`: stop trials that are far behind, from a third of their steps on."""
    study: ClosingStudy | Literal[False] | None = None
    """For `tpe`: the size of the study that ends it, or `false` for none."""
    population: Whole | None = Field(None, ge=2, le=MAX_POPULATION)
    """For `pbt` and `pb2`: the number of members, 4 by default."""
    interval: Steps | None = None
    """For `pbt` and `pb2`: steps between selections. The default is an eighth of the run."""
    burn_in: Interval | None = None
    """For `pbt` and `pb2`: nobody copies before this step. The default is a third of the way through."""
    selection: Literal["clear_lead", "truncation"] | None = None
    """For `pbt` and `pb2`: copy only on a `clear_lead` (the default), or in every round, by `truncation`."""
    seed: Seed = 0
    """Seeds the search's own choices, and a population's members."""
    name: Name | None = None
    project: Project = None
    """The project of all its runs. It may be given here or in `base`."""

    @property
    def is_population(self) -> bool:
        return self.method in POPULATION_METHODS

    @field_validator("space", mode="before")
    @classmethod
    def _plain_lists(cls, space: Any) -> Any:
        if not isinstance(space, dict):
            return space
        return {
            name: {"choice": given} if isinstance(given, list) else given for name, given in space.items()
        }

    @field_validator("space")
    @classmethod
    def _named(cls, space: Space) -> Space:
        if space.keys() & {"", "env_kwargs."}:
            raise ValueError("should have a name for each parameter")
        return space

    @field_validator("study", mode="before", json_schema_input_type=ClosingStudy | bool | None)
    @classmethod
    def _sized_or_off(cls, study: Any) -> Any:
        if study is None or study is False or isinstance(study, ClosingStudy):
            return study
        if study is not True and not isinstance(study, dict):
            raise ValueError('should be false, or a JSON object such as {"top": 3, "seeds": 5}')
        return ClosingStudy.parse({} if study is True else study)

    @model_validator(mode="after")
    def _fits_the_method(self) -> Self:
        if not self.space and self.method != "tpe":
            raise InvalidInput("space", "is required; only tpe has a default space")
        methods_by_field = {
            "trials": ("random", "tpe"),
            **dict.fromkeys(("parallel", "prune", "study"), ("tpe",)),
            "population": POPULATION_METHODS,
            "interval": POPULATION_METHODS,
            "burn_in": POPULATION_METHODS,
            "selection": POPULATION_METHODS,
        }
        for field, methods in methods_by_field.items():
            if getattr(self, field) is not None and self.method not in methods:
                raise InvalidInput(field, f"goes with {' or '.join(methods)}, not with {self.method}")
        return self

    @model_validator(mode="before")
    @classmethod
    def _project_goes_to_the_base(cls, given: Any) -> Any:
        return with_project_in_base(given)


class SweepConfirmation(Checked):
    """A request to train a sweep's best configurations again, on fresh seeds."""

    top: Whole = Field(3, ge=1, le=20)
    """How many configurations of a search to repeat. A population has one winner."""
    seeds: Whole = Field(5, ge=1, le=50)
    """How many unused seeds each one gets."""
