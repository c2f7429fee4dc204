"""Users' SQL."""

from fastapi import APIRouter, Response

from rlboard.app.console.service import QueryLimits, QueryResult
from rlboard.app.web.context import Context, ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.export import FormatQuery
from rlboard.app.web.parameters import FilterQuery, ScoringQuery
from rlboard.queries import RunQuery, Scoring
from rlboard.spec.validation import Checked
from rlboard.tabular import stream_rows

router = APIRouter(prefix="/sql", tags=["results"], responses=error_docs(429))


class SqlRequest(Checked):
    query: str
    """One SELECT over the views runs, metrics, experiments and training_history."""


async def answer_query(context: Context, sql: str, wanted: RunQuery, scoring: Scoring) -> QueryResult:
    def answer() -> QueryResult:
        return context.workspace.console.query(sql, QueryLimits(), context.runs.find(wanted, scoring))

    return await context.sql_queue.run(answer)


@router.get("", response_model=QueryResult)
async def link_to_query(
    query: str, context: ScannedContext, wanted: FilterQuery, scoring: ScoringQuery, export: FormatQuery
) -> Response:
    """The same as the POST, as a link. `X-Truncated` says whether a CSV file is complete."""
    answer = await answer_query(context, query, wanted, scoring)
    name = "query-first-rows" if answer.truncated else "query"
    response = export.respond(answer, name, lambda: stream_rows(answer.columns, answer.rows))
    response.headers["X-Truncated"] = str(answer.truncated).lower()
    return response


@router.post("", response_model=QueryResult)
async def run_query(
    body: SqlRequest, context: ScannedContext, wanted: FilterQuery, scoring: ScoringQuery, export: FormatQuery
) -> Response:
    """Read-only, with no access to files or the network, and limits on time, memory and rows.

    The views hold only the runs that the filters select.
    """
    return await link_to_query(body.query, context, wanted, scoring, export)
