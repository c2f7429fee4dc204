"""Routes of the SQL console."""

from fastapi import APIRouter, Response

from rlboard.app.console.service import QueryLimits, QueryResult
from rlboard.app.web.context import Context, ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.export import FormatQuery
from rlboard.app.web.parameters import FilterQuery, ScoringQuery
from rlboard.queries import RunQuery, Scoring
from rlboard.spec.validation import Checked
from rlboard.tables.csv_text import stream_rows
from rlboard.tables.records import query_table

router = APIRouter(prefix="/sql", tags=["results"], responses=error_docs(429))


class SqlRequest(Checked):
    """A query for the SQL console."""

    query: str
    """One SELECT over the views runs, metrics, experiments and training_history."""


async def execute_sql(context: Context, sql: str, filters: RunQuery, scoring: Scoring) -> QueryResult:
    """Run a query over the runs that match, once its turn in the queue comes."""

    def execute() -> QueryResult:
        return context.workspace.console.query(sql, QueryLimits(), context.runs.find(filters, scoring))

    return await context.sql_queue.run(execute)


@router.get("", response_model=QueryResult)
async def link_to_query(
    query: str, context: ScannedContext, filters: FilterQuery, scoring: ScoringQuery, export: FormatQuery
) -> Response:
    """Run a SQL query, as `POST /sql` does, but from a link. `X-Truncated` says if rows were cut off."""
    result = await execute_sql(context, query, filters, scoring)
    name = "query-first-rows" if result.truncated else "query"
    response = export.respond(
        result,
        name,
        lambda: stream_rows(result.columns, result.rows),
        lambda: [query_table(result.columns, result.rows, result.truncated)],
    )
    response.headers["X-Truncated"] = str(result.truncated).lower()
    return response


@router.post("", response_model=QueryResult)
async def run_query(
    body: SqlRequest,
    context: ScannedContext,
    filters: FilterQuery,
    scoring: ScoringQuery,
    export: FormatQuery,
) -> Response:
    """Run one read-only SQL query over the runs that the filters select.

    The query has no access to files or the network, and has limits on time, memory and rows.
    """
    return await link_to_query(body.query, context, filters, scoring, export)
