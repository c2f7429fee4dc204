"""The SQL page, on which users query their runs."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from rlboard.app.console.service import QueryLimits
from rlboard.app.index.runs import SQL_TYPES
from rlboard.app.web.api.sql import execute_sql
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.parameters import FilterQuery, ScoringQuery, Text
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


@router.get("/sql")
async def sql_page(
    request: Request, context: ScannedContext, filters: FilterQuery, scoring: ScoringQuery, query: Text = None
) -> HTMLResponse:
    """Show the query form and, if there is a `query`, its result or its error."""
    answer, problem = None, None
    try:
        answer = await execute_sql(context, query, filters, scoring) if query else None
    except InvalidInput as error:
        problem = error.problems[0][1]
    return await run_in_threadpool(
        render,
        request,
        "sql.html",
        sql=query or next(iter(EXAMPLES.values())),
        answer=answer,
        filters=filters.given() | scoring.given(),
        problem=problem,
        rows_shown=_ROWS_SHOWN,
        examples=EXAMPLES,
        run_columns=list(SQL_TYPES),
        limits=QueryLimits(),
    )
