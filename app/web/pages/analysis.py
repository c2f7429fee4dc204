"""The pages that aggregate over environments and run SQL."""

import json
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from rlboard.app.analytics.aggregate import By, Normalize, aggregate
from rlboard.app.analytics.console import Limits
from rlboard.app.analytics.console_tables import RUN_COLUMNS
from rlboard.app.readers.plain import to_number
from rlboard.app.web.api.console import answer_query
from rlboard.app.web.context import Scanned
from rlboard.app.web.pages.drawing import COLOURS, scale_for
from rlboard.app.web.parameters import ScoringQuery, Text, parse_baselines
from rlboard.app.web.rendering import render
from rlboard.errors import InvalidInput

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


@router.get("/aggregate")
def aggregate_page(
    request: Request,
    context: Scanned,
    scoring: ScoringQuery,
    by: By = "algorithm",
    normalize: Normalize = "minmax",
    env: Annotated[list[str] | None, Query()] = None,
) -> HTMLResponse:
    index = context.workspace.index
    with index.lock:
        envs = sorted(filter(None, index.groups.by_env))
    typed = {
        name: [request.query_params.get(f"{end}:{name}", "") for end in ("low", "high")] for name in envs
    }
    result, problem, baselines = None, None, None
    try:
        if normalize == "baselines":
            baselines = json.dumps(
                {name: [to_number(low or 0), to_number(high)] for name, (low, high) in typed.items() if high}
            )
        result = aggregate(index, scoring, by, normalize, parse_baselines(baselines), env or ())
    except InvalidInput as error:
        problem = str(error).partition("; give")[0]
    rows = result.rows if result else []
    return render(
        request,
        "aggregate.html",
        envs=envs,
        chosen=env or envs,
        typed=typed,
        result=result,
        problem=problem,
        scale=scale_for([(row.iqm, row.iqm_low, row.iqm_high) for row in rows]),
        profiles=[{"label": row.label, **vars(row.profile)} for row in rows[:COLOURS]],
        scoring=scoring,
        settings={"by": by, "normalize": normalize, "baselines": baselines, "env": env, **scoring._asdict()},
    )


@router.get("/sql")
async def sql_page(request: Request, context: Scanned, query: Text = None) -> HTMLResponse:
    answer, problem = None, None
    try:
        answer = await answer_query(context, query) if query else None
    except InvalidInput as error:
        problem = error.problems[0][1]
    return await run_in_threadpool(
        render,
        request,
        "sql.html",
        sql=query or next(iter(EXAMPLES.values())),
        answer=answer,
        problem=problem,
        rows_shown=_ROWS_SHOWN,
        examples=EXAMPLES,
        run_columns=list(RUN_COLUMNS),
        limits=Limits(),
    )
