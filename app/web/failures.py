"""Errors as responses: JSON for the API, and a page elsewhere."""

import errno
import json
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from rlboard.app.web.guards import TOO_LARGE
from rlboard.app.web.rendering import render
from rlboard.errors import InvalidInput, NotFound, RlboardError, WrongState
from rlboard.spec.validation import invalid_input

API_PREFIX = "/api/v1"


class Problem(BaseModel):
    field: str
    cause: str


class Failure(BaseModel):
    detail: str
    problems: list[Problem] = []


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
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


def _classify(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException():
            return error.status_code, TOO_LARGE if error.status_code == 413 else error.detail
        case InvalidInput():
            return 422, str(error)
        case NotFound():
            return 404, str(error)
        case WrongState():
            return 409, str(error)
        case OperationalError():
            return 503, f"the database is not answering: {error.orig}"
        case OSError():
            status = 507 if error.errno in (errno.ENOSPC, errno.EDQUOT) else 503
            return status, f"the data folder cannot be used: {error}"
    return 503, str(error)


def _respond(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = _from_validation(error)
    status, detail = _classify(error)
    detail = detail.encode(errors="replace").decode()
    headers: Mapping[str, str] | None = getattr(error, "headers", None)
    if API_PREFIX not in request.url.path and "text/html" in request.headers.get("accept", ""):
        return render(request, "error.html", status, code=status, detail=detail)
    problems = [{"field": field, "cause": cause} for field, cause in getattr(error, "problems", ())]
    body = {"detail": detail, "problems": problems}
    return Response(json.dumps(body), status, headers, "application/json")


def handle_failures(app: FastAPI) -> None:
    for kind in (RlboardError, RequestValidationError, HTTPException, OperationalError, OSError):
        app.add_exception_handler(kind, _respond)
