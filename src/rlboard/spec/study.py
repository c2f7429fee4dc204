"""The spec of a study: its variants, its environments, its seeds and its score."""

import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from rlboard.errors import InvalidInput
from rlboard.spec.projects import with_project_in_base
from rlboard.spec.run import Name, Project, Steps
from rlboard.spec.validation import Checked, Number, Whole, quote

MAX_ENVS = 30
MAX_VARIANTS = 20
MAX_STUDY_SEEDS = 1000
MAX_LOOKS = 100
MAX_STUDY_RUNS = 5000
"""The most runs that a study may come to, if no variant is ever dropped."""
LONGEST_VARIANT_NAME = 100
DEFAULT_BATCH, DEFAULT_MAX_SEEDS = 5, 30

Fields = dict[str, Any]
"""Some of the fields of a run's spec. They are validated once they have been merged."""

_EXAMPLE: dict[str, Any] = {
    "name": "entropy",
    "envs": ["CartPole-v1"],
    "base": {"algorithm": "ppo", "steps": 50000},
    "variants": {"plain": {}, "entropy": {"params": {"ent_coef": 0.01}}},
    "seeds": {"batch": 5, "max": 30},
    "margin": 10,
}
_DEEPEST = 30
_TOO_FEW = "should be at least 2, since one seed shows nothing of how seeds vary"


class SeedPlan(Checked):
    """How many seeds each variant gets between two looks, and in all."""

    batch: Whole = Field(DEFAULT_BATCH, le=MAX_STUDY_SEEDS)
    """The seeds that each live variant trains before the next look."""
    min: Whole | None = Field(None, ge=2, le=MAX_STUDY_SEEDS)
    """The seeds at the first look, by default one batch. More make it likelier that a rare failure shows."""
    max: Whole = Field(DEFAULT_MAX_SEEDS, ge=2, le=MAX_STUDY_SEEDS)
    """The most seeds of one variant. If it is no multiple of `batch`, the last batch is smaller."""

    @field_validator("batch")
    @classmethod
    def _two_or_more(cls, batch: int) -> int:
        if batch < 2:
            raise ValueError(_TOO_FEW)
        return batch

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.max < self.batch:
            raise InvalidInput("max", f"is {self.max}, and should be at least the batch of {self.batch}")
        if self.min is not None and not self.batch <= self.min <= self.max:
            cause = f"is {self.min}, and should be from the batch of {self.batch} to the max of {self.max}"
            raise InvalidInput("min", cause)
        if self.max - (self.min or self.batch) > (MAX_LOOKS - 1) * self.batch:
            cause = f"gives more than {MAX_LOOKS} looks at a batch of {self.batch}; use a larger batch"
            raise InvalidInput("max", cause)
        return self


def _check_depth(value: Any) -> None:
    """Refuse fields that are nested too deeply to be merged or copied."""
    level = [value]
    for _ in range(_DEEPEST):
        nested = (
            one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list)
        )
        level = [inner for values in nested for inner in values]
    if level:
        raise InvalidInput("", f"is nested more than {_DEEPEST} levels deep")


def why_bad_name(name: str) -> str | None:
    """What is wrong with the name of a variant, if anything."""
    if not name.strip():
        return "should have a name"
    if len(name) > LONGEST_VARIANT_NAME:
        return f"should have a name of at most {LONGEST_VARIANT_NAME} characters"
    if name != name.strip():
        return "should have a name with no space at its ends"
    if any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in name):
        return "should have a name with no control character"
    return None


class StudySpec(Checked):
    """A request to train some variants on batches of seeds, until it is known which is best."""

    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    name: Name | None = None
    project: Project = None
    envs: list[Annotated[str, Field(min_length=1, max_length=200)]] | None = Field(
        None, min_length=1, max_length=MAX_ENVS
    )
    """Each gets its own verdict. It may be left out if `base.env`, or a variant that is a row, names one."""
    base: Fields = {}
    """The fields of a run's spec that the variants have in common, without seeds."""
    variants: dict[str, Fields] | list[Fields]
    """By name: fields to merge over `base`, a `baseline` policy, or the `group` or `run` of a board's row.

    In a list they are named by what tells them apart.
    """
    seeds: SeedPlan = Field(default_factory=lambda: SeedPlan.parse({}))
    """`batch` and `max`, or a number of seeds to train in one batch."""
    margin: float | dict[str, float] | None = None
    """The largest difference in score that does not matter: one number, or one for each environment."""
    score: Literal["final", "max", "mean", "auc", "window", "test"] | None = None
    """How a run becomes one number. The default is `final`, or `test` if a variant is a baseline."""
    rank_by: Name | None = None
    """The metric to score. By default, the variants' own `evaluation.rank_by`, or a return."""
    goal: Literal["max", "min"] | None = None
    window: Whole | None = Field(None, ge=1, le=10**6)
    """Values in a window, for the score `window`."""
    budget: Steps | None = None
    """Score each run as it stood at this many steps."""
    manual: bool = False
    """Wait after each look until the next is asked for. Such a study may have a single variant."""

    @model_validator(mode="before")
    @classmethod
    def _project_is_in_base(cls, spec: Any) -> Any:
        return with_project_in_base(spec)

    @field_validator("envs")
    @classmethod
    def _distinct(cls, envs: list[str] | None) -> list[str] | None:
        for position, env in enumerate(envs or ()):
            if env in (envs or [])[:position]:
                raise InvalidInput("", f"names {quote(env)} twice")
        return envs

    @field_validator("base")
    @classmethod
    def _shallow(cls, base: Fields) -> Fields:
        _check_depth(base)
        return base

    @field_validator("variants", mode="plain", json_schema_input_type=dict[str, Fields] | list[Fields])
    @classmethod
    def _named_objects(cls, variants: Any) -> Any:
        if not isinstance(variants, dict | list):
            raise ValueError("should be a JSON object, from each variant's name to its fields")
        if len(variants) > MAX_VARIANTS:
            raise InvalidInput("", f"has {len(variants):,} entries, and a study may have {MAX_VARIANTS}")
        _check_depth(variants)
        if isinstance(variants, list):
            return variants
        # YAML reads the name in `64: {...}` as a number, and the fields in `plain:` as null.
        named: dict[str, Any] = {
            str(name): {} if fields is None else fields for name, fields in variants.items()
        }
        if len(named) < len(variants):
            raise InvalidInput("", "has two entries of one name")
        return named

    @field_validator("seeds", mode="before", json_schema_input_type=SeedPlan | int)
    @classmethod
    def _one_batch(cls, seeds: Any) -> Any:
        if isinstance(seeds, dict | SeedPlan):
            return seeds
        if isinstance(seeds, list):
            raise ValueError('should be a number of seeds, or {"batch": 5, "max": 30}; the study picks them')
        try:
            return SeedPlan.parse({"batch": seeds, "max": seeds})
        except InvalidInput as error:
            raise InvalidInput("", error.problems[0][1]) from error

    @field_validator("margin", mode="plain", json_schema_input_type=float | dict[str, float] | None)
    @classmethod
    def _above_zero(cls, margin: Any) -> Any:
        if isinstance(margin, dict):
            return {str(env): _Margin.of(value, str(env)) for env, value in margin.items()}
        return None if margin is None else _Margin.of(margin, "")

    def margin_on(self, env: str) -> float | None:
        return self.margin.get(env) if isinstance(self.margin, dict) else self.margin


class _Margin(Checked):
    value: Number = Field(gt=0, le=1e15)

    @classmethod
    def of(cls, value: Any, field: str) -> float:
        try:
            return cls.parse({"value": value}).value
        except InvalidInput as error:
            raise InvalidInput(field, error.problems[0][1]) from error


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Fields:
    """Merge objects key by key, at any depth. Any other value, a list too, replaces the one in `base`."""
    result = dict(base)
    for key, value in changes.items():
        are_objects = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if are_objects else value
    return result
