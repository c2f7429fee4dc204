"""Query parameters and headers that several routes take, as FastAPI dependencies."""

import dataclasses
import inspect
from typing import Annotated, Any, Literal

from fastapi import Depends, Header, Query
from pydantic import BeforeValidator, Field

from rlboard.app.analytics.curves.curves import MOST_POINTS, Axis, CurveOptions
from rlboard.app.readers.formats.limits import MAX_STEP
from rlboard.errors import InvalidInput
from rlboard.projects import tidy_project
from rlboard.queries import Options, RunQuery, Scoring
from rlboard.spec.run import KeyChoice
from rlboard.spec.validation import WHOLE

# An empty field of a form, or `?budget=`, means that none was given.
BLANK_IS_NONE = BeforeValidator(lambda value: None if value == "" else value)

Text = Annotated[str | None, BLANK_IS_NONE]
ProjectQuery = Annotated[
    str | None,
    BeforeValidator(lambda name: tidy_project(name or "") or None),
    Query(description="Only this project, or with - whatever is in no project."),
]
Step = Annotated[Annotated[int, Query(ge=-MAX_STEP, le=MAX_STEP)] | None, BLANK_IS_NONE]
Smoothing = Annotated[float, Query(ge=0, lt=1, description="The weight of the past in a moving average.")]
IdempotencyKey = Annotated[str | None, Header(max_length=255)]
Offset = Annotated[int, Query(ge=0, le=10**9)]


def _as_parameter(field: dataclasses.Field[Any]) -> inspect.Parameter:
    """Turn a field of `RunQuery` or `Scoring` into a query parameter. A tuple becomes a repeatable one."""
    metadata = field.metadata
    query = Query(description=metadata["description"])
    if field.default == ():
        annotation, default = Annotated[list[str] | None, query], None
    else:
        value_type: Any = field.type
        if "least" in metadata:
            value_type = Annotated[int, Field(ge=metadata["least"], le=metadata["most"]), WHOLE]
        annotation, default = Annotated[value_type | None, BLANK_IS_NONE, query], field.default
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def from_query_string(model: type[Options], *without: str) -> Any:
    """Return a dependency that builds `model` from one query parameter a field, except `without`."""

    async def parse(**values: Any) -> Options:
        return model.of(values)

    fields = [field for field in dataclasses.fields(model) if field.name not in without]
    parse.__signature__ = inspect.Signature(list(map(_as_parameter, fields)))  # type: ignore[attr-defined]
    return Depends(parse)


async def _curve_keys(
    key: Annotated[
        list[str] | None, Query(description="The metric. In a figure, repeat it for a panel each.")
    ] = None,
) -> list[str]:
    return list(dict.fromkeys(filter(None, key or ())))


CurveKeysQuery = Annotated[list[str], Depends(_curve_keys)]


async def _curve_options(
    keys: CurveKeysQuery,
    points: Annotated[int | None, Query(ge=1, le=MOST_POINTS, description="500 by default.")] = None,
    start: Step = None,
    end: Step = None,
    smoothing: Smoothing = 0.0,
    x: Annotated[
        Axis, Query(description="With `time`, points get `seconds`; `start` and `end` are seconds too.")
    ] = "steps",
    neighbours: Annotated[
        bool, Query(description="Adds the nearest point before `start`, and the nearest after `end`.")
    ] = False,
    every_point: Annotated[bool, Query(description="No downsampling. Only for runs, as CSV.")] = False,
) -> CurveOptions:
    if every_point and points:
        raise InvalidInput("points", "cannot go with every_point")
    points = points or CurveOptions().points
    return CurveOptions(keys[0] if keys else None, points, start, end, smoothing, x, neighbours, every_point)


@dataclasses.dataclass(frozen=True)
class ChartAxes:
    """How a page draws its charts: steps or time on x, the scale of y, and the smoothing."""

    x: Axis = "steps"
    y: Literal["linear", "log"] = "linear"
    smoothing: Smoothing = 0.0


async def _key_choice(
    step_key: str | None = None,
    return_key: str | None = None,
    seed_key: str | None = None,
    config_key: Annotated[list[str] | None, Query(description="Repeated, or joined by commas.")] = None,
    env_key: str | None = None,
    env_name: str | None = None,
) -> KeyChoice:
    config = ",".join(dict.fromkeys(filter(None, config_key))) if config_key else None
    keys = step_key, return_key, seed_key, config, env_key, env_name
    return KeyChoice.parse(dict(zip(KeyChoice.model_fields, keys, strict=True)))


def parse_ids(text: str, field: str, most: int) -> list[str]:
    """Split comma-separated ids and drop duplicates. `field` names the parameter in errors."""
    ids = list(dict.fromkeys(filter(None, text.split(","))))
    if len(ids) > most:
        raise InvalidInput(field, f"at most {most} at a time, got {len(ids)}")
    return ids


CurveQuery = Annotated[CurveOptions, Depends(_curve_options)]
ScoringQuery = Annotated[Scoring, from_query_string(Scoring)]
FilterQuery = Annotated[RunQuery, from_query_string(RunQuery)]
AcrossEnvsQuery = Annotated[RunQuery, from_query_string(RunQuery, "env", "no_env")]
InSweepQuery = Annotated[RunQuery, from_query_string(RunQuery, "env", "no_env", "sweep", "fresh")]
KeyChoiceQuery = Annotated[KeyChoice, Depends(_key_choice)]
AxesQuery = Annotated[ChartAxes, Depends()]
