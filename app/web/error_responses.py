"""Turns exceptions into responses: JSON for the API, and an HTML page for a browser."""

import json
import logging
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from sqlalchemy.exc import DatabaseError
from starlette.exceptions import HTTPException

from rlboard.app.db.engine import cause_of
from rlboard.app.web.rendering import render
from rlboard.app.web.request_limits import RETRY_LATER, TOO_LARGE, route_path
from rlboard.errors import InvalidInput, NotFound, RlboardError, TooBusy, WrongState
from rlboard.rundir.disk import NO_ROOM, is_out_of_space
from rlboard.spec.validation import invalid_input

API_PREFIX = "/api/v1"

log = logging.getLogger("rlboard")


class Problem(BaseModel):
    """One invalid field of a request, and what is wrong with it."""

    field: str
    cause: str


class Failure(BaseModel):
    """The body of every error response."""

    detail: str
    problems: list[Problem] = []


def error_docs(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe these error statuses for a route's OpenAPI `responses`."""
    return {status: {"model": Failure} for status in statuses}


def _from_validation(failure: RequestValidationError) -> InvalidInput:
    first = failure.errors()[0]
    if first["type"] == "json_invalid":
        return InvalidInput(
            "body", f"is not valid JSON: {first['ctx']['error']} at character {first['loc'][-1]}"
        )
    if isinstance(first.get("input"), bytes):
        return InvalidInput("Content-Type", "should be application/json")
    return invalid_input({**error, "loc": error["loc"][1:] or error["loc"]} for error in failure.errors())


def _status_and_detail(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException():
            return error.status_code, TOO_LARGE if error.status_code == 413 else error.detail
        case InvalidInput():
            return 422, str(error)
        case NotFound():
            return 404, str(error)
        case WrongState():
            return 409, str(error)
        case TooBusy():
            return 429, str(error)
        case DatabaseError():
            if getattr(error.orig, "sqlite_errorname", None) == "SQLITE_FULL":
                return 507, f"{NO_ROOM}, so nothing was changed"
            if error.connection_invalidated:
                return 503, "the connection to the database was lost, so this may or may not have been done"
            return 503, f"the database cannot be used, so nothing was changed: {cause_of(error)}"
        case OSError() if is_out_of_space(error):
            return 507, f"{NO_ROOM}, so nothing was changed"
        case OSError():
            return 503, f"the data folder cannot be used: {error}"
    return 503, str(error)


def _error_page(request: Request, status: int, detail: str) -> Response:
    if status != 401:
        return render(request, "error.html", status, code=status, detail=detail)
    url = quote(route_path(request.scope), errors="replace")
    if query := request.scope["query_string"].decode("latin-1"):
        url += f"?{query}"
    return render(request, "login.html", 401, then=url, wrong=False)


def error_response(request: Request, error: Exception) -> Response:
    """Build the response for an exception, and log it if the server is at fault."""
    if isinstance(error, RequestValidationError):
        error = _from_validation(error)
    elif isinstance(error, HTTPException) and isinstance(error.__cause__, ValueError | RecursionError):
        # FastAPI's 400 for a body that is not UTF-8, is nested too deep, or has a number that is too long.
        error = InvalidInput("body", f"is not valid JSON: {error.__cause__}")
    status, detail = _status_and_detail(error)
    detail = detail.encode(errors="replace").decode()
    path = route_path(request.scope)
    headers = getattr(error, "headers", RETRY_LATER if status in (429, 503) else None)
    if status >= 500:
        log.warning("%s %s: %s", request.method, quote(path, errors="replace"), detail)
    if not path.startswith(API_PREFIX) and "text/html" in request.headers.get("accept", ""):
        return _error_page(request, status, detail)
    problems = [{"field": field, "cause": cause} for field, cause in getattr(error, "problems", ())]
    body = {"detail": detail, "problems": problems}
    return Response(json.dumps(body), status, headers, "application/json")


def add_error_handlers(app: FastAPI) -> None:
    for kind in (RlboardError, RequestValidationError, HTTPException, DatabaseError, OSError):
        app.add_exception_handler(kind, error_response)
