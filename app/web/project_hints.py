"""Adds a hint to every answer of the API for a project that no run is in, since its name may be misspelt."""

import json
from urllib.parse import quote

from starlette.datastructures import MutableHeaders, QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rlboard.app.analytics.projects import unknown_project_hint
from rlboard.app.index.index import Index
from rlboard.app.web.error_responses import API_PREFIX
from rlboard.app.web.request_limits import route_path
from rlboard.projects import tidy_project

WARNING_HEADER = "X-Warning"


def as_header(text: str) -> str:
    """Percent-encode whatever a header cannot hold."""
    return quote(text, safe=" !\"#$&'()*+,/:;<=>?@[]", errors="replace")


def _with_hint(body: bytes, hint: str) -> bytes:
    answer = json.loads(body)
    if "detail" in answer:
        answer["detail"] = f"{answer['detail']}; {hint}"
    else:
        answer["warnings"] = [hint, *answer.get("warnings", ())]
    return json.dumps(answer).encode()


class ProjectHintMiddleware:
    """Puts the hint in `X-Warning`, and in the `warnings` or the `detail` of JSON."""

    def __init__(self, app: ASGIApp, index: Index) -> None:
        self._app, self._index = app, index

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_api = scope["type"] == "http" and route_path(scope).startswith(API_PREFIX)
        chosen = tidy_project(QueryParams(scope["query_string"]).get("project", "")) if is_api else ""
        if not chosen:
            await self._app(scope, receive, send)
            return
        held: list[tuple[Message, str]] = []

        async def send_with_hint(message: Message) -> None:
            # Only now, since the route has waited for the first scan.
            is_start = message["type"] == "http.response.start"
            if is_start and (hint := unknown_project_hint(chosen, self._index.project_names)):
                hint, headers = f"project: {hint}", MutableHeaders(scope=message)
                headers[WARNING_HEADER] = as_header(hint)
                if headers.get("content-type") == "application/json" and "content-length" in headers:
                    held.append((message, hint))
                    return
            if held:
                start, hint = held.pop()
                message = {**message, "body": _with_hint(message["body"], hint)}
                MutableHeaders(scope=start)["content-length"] = str(len(message["body"]))
                await send(start)
            await send(message)

        await self._app(scope, receive, send_with_hint)
