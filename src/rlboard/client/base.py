"""The requests that all of `Client`'s methods make: encoding, retries, errors, warnings and paging."""

import inspect
import json
import os
import time
import traceback
import uuid
import warnings
from collections.abc import Mapping
from itertools import takewhile
from typing import Any, Self
from urllib.parse import quote, unquote

import httpx

from rlboard.connection import error_from, find_token, full_url, open_api
from rlboard.errors import InvalidInput, RlboardError
from rlboard.polling import Record, RunRef, id_of
from rlboard.project_routes import WITH_PROJECT_IN_SPEC, takes_project
from rlboard.projects import tidy_project, with_default_project

DEFAULT_URL = "http://127.0.0.1:8000"

PAGE_SIZE = 1000
_PACKAGE = os.path.dirname(__file__)
_RETRY_DELAYS = (0.2, 0.5, 1.0)


def path_of(run: RunRef, kind: str = "runs") -> str:
    return f"/{kind}/{quote(id_of(run), safe='') or '-'}"


def without_nones(options: Mapping[str, Any]) -> Record:
    return {name: value for name, value in options.items() if value is not None}


def to_json_value(value: Any) -> Any:
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{value!r} is not a JSON value")


def json_body(name: str, body: Record) -> Record:
    """Encode a request's body, as options for httpx. `name` is the field that an error blames."""
    try:
        # NaN is let through, for the server to name its field. NumPy's values become plain ones.
        return {
            "content": json.dumps(body, default=to_json_value),
            "headers": {"Content-Type": "application/json"},
        }
    except (TypeError, ValueError) as error:
        raise InvalidInput(name, f"should hold only JSON values: {error}") from error


def _depth_of_caller() -> int:
    """The `stacklevel` at which a warning points to the program that called the client."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return sum(
        1 for _ in takewhile(lambda frame: os.path.dirname(frame.f_code.co_filename) == _PACKAGE, frames)
    )


class BaseClient:
    """The HTTP connection to a server, with its token and project."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        timeout: float = 90.0,
        token: str | None = None,
        *,
        project: str | None = None,
    ) -> None:
        """Prepare a client. The token is `RLBOARD_TOKEN` unless one is given.

        With `project`, it submits to that project, and lists, ranks and picks only its runs, unless a call
        names another. Otherwise it sees all projects, and submits to that of `RLBOARD_PROJECT`, if any.
        """
        self.project = tidy_project(project or "") or None
        self.url, self._token = full_url(url), find_token(token)
        self._http = open_api(self.url, self._token, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def _request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send a request, and retry it after a lost connection if repeating it is safe."""
        repeatable = method == "GET" or "Idempotency-Key" in options.get("headers", ())
        if self.project and takes_project(method, path):
            options["params"] = {"project": self.project, **options.get("params", {})}
        delays = list(_RETRY_DELAYS if repeatable else ())
        while True:
            try:
                response = self._http.request(method, path, **options)
                # If the server lost its database, only the same key can tell whether it was done.
                if not (response.status_code == 503 and method == "POST" and delays):
                    break
            except httpx.TransportError as error:
                if not delays:
                    message = f"no answer from {self.url} ({error}); is `rlboard serve` running there?"
                    raise RlboardError(message) from error
            time.sleep(delays.pop(0))
        if not response.is_success:
            raise error_from(response)
        if warning := response.headers.get("X-Warning"):
            warnings.warn(unquote(warning), stacklevel=_depth_of_caller())
        return response

    def _get(self, path: str, **query: Any) -> httpx.Response:
        return self._request("GET", path, params=without_nones(query))

    def _send(self, method: str, path: str, field: str, body: Record, **options: Any) -> Record:
        """Send `body` as JSON, and return the answer. `field` is blamed if the body is not valid JSON."""
        return dict(self._request(method, path, **json_body(field, body), **options).json())

    def _list(self, name: str, limit: int | None = None, **filters: Any) -> list[Record]:
        """Fetch all `runs`, `sweeps` or `studies`, or the first `limit`, a page at a time."""
        found: list[Record] = []
        page_size = min(limit or PAGE_SIZE, PAGE_SIZE)
        while True:
            page = self._get(f"/{name}", **filters, limit=page_size, offset=len(found)).json()
            found += page[name]
            if not page[name] or len(found) >= min(page["total"], limit or page["total"]):
                return found[:limit]

    def _post_idempotent(self, path: str, request: Record, **options: Any) -> Record:
        """POST with an `Idempotency-Key`, so that a retry cannot do the work twice."""
        if path in WITH_PROJECT_IN_SPEC:
            request = with_default_project(request, self.project)
        body = json_body("spec", request)
        body["headers"]["Idempotency-Key"] = str(uuid.uuid4())
        return dict(self._request("POST", path, **body, **options).json())

    def _queue(self, path: str, request: Record, **options: Any) -> list[Record]:
        answer = self._post_idempotent(path, request, **options)
        for warning in answer.get("warnings", ()):
            warnings.warn(warning, stacklevel=3)
        return list(answer["runs"])
