"""The route for a report."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse, Response

from rlboard.app.services.report.report import make_report
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.parameters import FilterQuery, ScoringQuery, Text, parse_ids

router = APIRouter(tags=["results"])

_MOST_CHOSEN = 500
_IS_HTML = {"content": {"text/html": {"schema": {"type": "string"}}}}


@router.get("/report", response_class=Response, responses={200: _IS_HTML, **error_docs(409)})
def get_report(
    context: ScannedContext,
    query: FilterQuery,
    scoring: ScoringQuery,
    runs: Text = None,
    groups: Text = None,
    paths: Annotated[
        bool, Query(description="Keep the names of folders, which are otherwise hidden.")
    ] = False,
) -> HTMLResponse:
    """Get a report as one HTML file, which needs no server, no network and no script.

    It is of the runs that match, or of the comma-separated `runs` or `groups` with their tasks' baselines.
    With `study` and no other filter or score, it gives the study's own verdicts and looks.
    """
    ids = parse_ids(runs or "", "runs", _MOST_CHOSEN), parse_ids(groups or "", "groups", _MOST_CHOSEN)
    page = make_report(context.workspace, query, scoring, *ids, keep_paths=paths)
    return HTMLResponse(page, headers={"Content-Disposition": 'inline; filename="report.html"'})
