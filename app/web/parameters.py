"""Query parameters that several routes take."""

from typing import Annotated

from fastapi import Depends, Query
from pydantic import BeforeValidator

from rlboard.app.analytics.listing import RunFilter
from rlboard.app.analytics.scores import DEFAULT_WINDOW, Score
from rlboard.app.analytics.standings import Scoring
from rlboard.app.readers.table import MAX_STEP
from rlboard.rundir.status import State

# An empty field of a form, or `?budget=`, means that none was given.
BLANK_IS_NONE = BeforeValidator(lambda value: None if value == "" else value)

Text = Annotated[str | None, BLANK_IS_NONE]
Step = Annotated[Annotated[int, Query(ge=-MAX_STEP, le=MAX_STEP)] | None, BLANK_IS_NONE]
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
) -> RunFilter:
    return RunFilter(env, algorithm, model, state, group, tag, q)


ScoringQuery = Annotated[Scoring, Depends(_scoring)]
FilterQuery = Annotated[RunFilter, Depends(_run_filter)]
