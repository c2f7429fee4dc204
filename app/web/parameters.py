"""Query parameters that several routes take."""

from typing import Annotated, Literal, NamedTuple

import msgspec
from fastapi import Depends, Header, Query
from pydantic import BeforeValidator, StringConstraints

from rlboard.app.analytics.aggregate import Baselines
from rlboard.app.analytics.curves import Axis, View
from rlboard.app.analytics.listing import RunFilter
from rlboard.app.analytics.scores import DEFAULT_WINDOW, Score
from rlboard.app.analytics.standings import Scoring
from rlboard.app.readers.formats.table import MAX_STEP
from rlboard.errors import InvalidInput
from rlboard.rundir.status import State

# An empty field of a form, or `?budget=`, means that none was given.
BLANK_IS_NONE = BeforeValidator(lambda value: None if value == "" else value)

Text = Annotated[str | None, BLANK_IS_NONE]
Step = Annotated[Annotated[int, Query(ge=-MAX_STEP, le=MAX_STEP)] | None, BLANK_IS_NONE]
Smoothing = Annotated[float, Query(ge=0, lt=1, description="The weight of the past in a moving average.")]
IdempotencyKey = Annotated[str | None, Header(max_length=255)]
Offset = Annotated[int, Query(ge=0, le=10**9)]


async def _scoring(
    score: Score = "final",
    budget: Annotated[Annotated[int, Query(ge=1, le=MAX_STEP)] | None, BLANK_IS_NONE] = None,
    window: Annotated[int, Query(ge=1, le=10**6)] = DEFAULT_WINDOW,
) -> Scoring:
    return Scoring(score, budget, window)


async def _run_filter(
    env: Text = None,
    algorithm: Text = None,
    model: Text = None,
    state: Annotated[State | None, BLANK_IS_NONE] = None,
    group: Text = None,
    tag: Text = None,
    q: Text = None,
    sweep: Text = None,
    where: Annotated[
        list[Annotated[str, StringConstraints(max_length=2000)]] | None,
        Query(max_length=50, description="A condition such as `learning_rate>=0.001`. All must hold."),
    ] = None,
) -> RunFilter:
    return RunFilter(env, algorithm, model, state, group, tag, q, sweep, tuple(filter(None, where or ())))


async def _view(
    key: Text = None,
    points: Annotated[int, Query(ge=1, le=10_000)] = 500,
    start: Step = None,
    end: Step = None,
    smoothing: Smoothing = 0.0,
    x: Annotated[
        Axis, Query(description="With `time`, points are placed by `seconds`, as are `start` and `end`.")
    ] = "steps",
) -> View:
    return View(key, points, start, end, smoothing, x)


class Look(NamedTuple):
    """How a page draws its charts."""

    x: Axis
    y: Literal["linear", "log"]
    smoothing: float


async def _look(
    x: Axis = "steps", y: Literal["linear", "log"] = "linear", smoothing: Smoothing = 0.0
) -> Look:
    return Look(x, y, smoothing)


def parse_ids(text: str, field: str, most: int) -> list[str]:
    """Between commas, each once."""
    ids = list(dict.fromkeys(filter(None, text.split(","))))
    if len(ids) > most:
        raise InvalidInput(field, f"at most {most} at a time, got {len(ids)}")
    return ids


def parse_baselines(text: str | None) -> Baselines:
    """`{"ENV": [the score for 0, the score for 1]}`. A single number is the score for 1, with 0 for 0."""
    try:
        given = msgspec.json.decode(text or "{}", type=dict[str, float | tuple[float, float]])
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise InvalidInput(
            "baselines", f'should be JSON such as {{"CartPole-v1": [22, 500]}}: {error}'
        ) from error
    return {env: pair if isinstance(pair, tuple) else (0.0, pair) for env, pair in given.items()}


ViewQuery = Annotated[View, Depends(_view)]
ScoringQuery = Annotated[Scoring, Depends(_scoring)]
FilterQuery = Annotated[RunFilter, Depends(_run_filter)]
LookQuery = Annotated[Look, Depends(_look)]
