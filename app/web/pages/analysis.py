"""The pages that aggregate over environments and run SQL."""

import json
from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from rlboard.app.analytics.aggregate.aggregate import Normalize, aggregate
from rlboard.app.analytics.aggregate.competitors import AggregateBy
from rlboard.app.console.service import QueryLimits
from rlboard.app.index.runs import SQL_TYPES
from rlboard.app.web.api.console import answer_query
from rlboard.app.web.context import Scanned
from rlboard.app.web.pages.drawing import COLOURS, scale_for
from rlboard.app.web.pages.filters import filter_values
from rlboard.app.web.parameters import (
    BLANK_IS_NONE,
    AcrossEnvsQuery,
    FilterQuery,
    ScoringQuery,
    Text,
    parse_baselines,
)
from rlboard.app.web.rendering import render
from rlboard.errors import InvalidInput
from rlboard.numeric import to_number
from rlboard.spec.validation import unknown

router = APIRouter()

_ROWS_SHOWN = 1000

EXAMPLES = {
    "Runs by final return": (
        "SELECT name, env, seed, state, scores.final\nFROM runs\nORDER BY scores.final DESC\nLIMIT 20"
    ),
    "Mean for each learning rate": (
        "SELECT env, algorithm, params.learning_rate::DOUBLE AS learning_rate,\n"
        "       count(*) AS runs, avg(scores.final) AS mean\nFROM runs\nGROUP BY ALL\nORDER BY env, mean DESC"
    ),
    "Steps to reach a return": (
        "SELECT run_id, min(step) AS step\nFROM metrics\nWHERE key = 'eval_return' AND value >= 475\n"
        "GROUP BY run_id\nORDER BY step"
    ),
    "Best reward for each model": (
        "SELECT env_name, model_type, max(reward) AS best\n"
        "FROM experiments JOIN training_history USING (experiment_name)\nGROUP BY ALL\nORDER BY ALL"
    ),
}


def _baseline_problems(typed: dict[str, list[str]], envs: list[str]) -> Iterator[str]:
    for name, (low, high) in typed.items():
        if name not in envs:
            yield f"A baseline is for an {unknown('environment', name, envs)}."
        elif low and not high:
            yield f"{name} has a score for 0, and needs one for 1."


@router.get("/aggregate")
def aggregate_page(
    request: Request,
    context: Scanned,
    query: AcrossEnvsQuery,
    scoring: ScoringQuery,
    by: AggregateBy = "algorithm",
    normalize: Annotated[Normalize | None, BLANK_IS_NONE] = None,
    env: Annotated[list[str] | None, Query()] = None,
) -> HTMLResponse:
    snapshot = context.workspace.index.snapshot()
    envs = sorted(filter(None, snapshot.envs))
    asked = request.query_params
    named = [name.partition(":")[2] for name in asked if name.startswith(("low:", "high:"))]
    typed = {name: [asked.get(f"{end}:{name}", "") for end in ("low", "high")] for name in (*envs, *named)}
    given = {name: [to_number(low or 0), to_number(high)] for name, (low, high) in typed.items() if high}
    usual_normalize: Normalize = "baselines" if any(map(any, typed.values())) else "minmax"
    normalize = normalize or usual_normalize
    # What was typed stays in the form while another way to normalise is tried.
    baselines = json.dumps(given) if normalize == "baselines" else None
    result, problem = None, " ".join(_baseline_problems(typed, envs)) if baselines else None
    try:
        if not problem:
            result = aggregate(snapshot, query, scoring, by, normalize, parse_baselines(baselines), env or ())
    except InvalidInput as error:
        problem = str(error).partition("; give")[0]
    rows = result.rows if result else []
    choices = {"by": by, "normalize": normalize, "baselines": baselines, "env": env}
    return render(
        request,
        "aggregate.html",
        envs=envs,
        chosen=env or [],
        typed=typed,
        usual_normalize=usual_normalize,
        result=result,
        problem=problem,
        scale=scale_for([(row.iqm, row.iqm_low, row.iqm_high) for row in rows]),
        profiles=[{"label": row.label, **vars(row.profile)} for row in rows[:COLOURS] if row.profile],
        **filter_values(snapshot.runs.values(), query, scoring),
        settings=choices | query.given() | scoring.given(),
    )


@router.get("/sql")
async def sql_page(
    request: Request, context: Scanned, wanted: FilterQuery, scoring: ScoringQuery, query: Text = None
) -> HTMLResponse:
    answer, problem = None, None
    try:
        answer = await answer_query(context, query, wanted, scoring) if query else None
    except InvalidInput as error:
        problem = error.problems[0][1]
    return await run_in_threadpool(
        render,
        request,
        "sql.html",
        sql=query or next(iter(EXAMPLES.values())),
        answer=answer,
        filters=wanted.given() | scoring.given(),
        problem=problem,
        rows_shown=_ROWS_SHOWN,
        examples=EXAMPLES,
        run_columns=list(SQL_TYPES),
        limits=QueryLimits(),
    )
