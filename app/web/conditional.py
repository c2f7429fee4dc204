"""`HEAD`, `ETag` and conditional requests for every route, following RFC 9110."""

import hashlib
import re
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import anyio
from fastapi import HTTPException, Request, Response
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rlboard.app.web.error_responses import API_PREFIX, error_response
from rlboard.app.web.request_limits import END_OF_BODY, route_path

T = TypeVar("T")

_ENTITY_TAG = re.compile(r'(?:W/)?"[^"]*"')


async def _intercept(
    app: ASGIApp, scope: Scope, receive: Receive, send: Send, inspect: Callable[[Message], T | None]
) -> T | None:
    """Run the app, and give `inspect` the start of its response: the status and headers.

    If `inspect` returns None, the response is sent. Otherwise nothing is sent, and its result is returned.
    A stream is then cancelled, since it may never end.
    """
    result = None
    with anyio.CancelScope() as responding:

        async def send_unless_intercepted(message: Message) -> None:
            nonlocal result
            if message["type"] == "http.response.start":
                result = inspect(message)
            if result is None:
                await send(message)
            elif message.get("more_body"):
                responding.cancel()
                await anyio.lowlevel.checkpoint()

        await app(scope, receive, send_unless_intercepted)
    return result


class HeadMiddleware:
    """Answers `HEAD` with the status and headers that `GET` would have."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "HEAD":
            await self._app(scope, receive, send)
            return
        as_get = {**scope, "method": "GET"}
        if start := await _intercept(self._app, as_get, receive, send, lambda start: start):
            # The request metrics read the matched route from the original scope.
            scope.update(as_get, method="HEAD")
            await send(start)
            await send(END_OF_BODY)


class ETagMiddleware:
    """Adds an `ETag`, the hash of the body, to each API response that has none and is not streamed."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "GET" or not route_path(scope).startswith(API_PREFIX):
            await self._app(scope, receive, send)
            return
        held_start: list[Message] = []

        async def add_etag(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 200:
                headers = Headers(raw=message["headers"])
                if "content-length" in headers and "etag" not in headers:
                    held_start.append(message)
                    return
            if held_start:
                start = held_start.pop()
                if not message.get("more_body"):
                    digest = hashlib.sha256(message.get("body", b"")).hexdigest()[:32]
                    MutableHeaders(scope=start)["ETag"] = f'"{digest}"'
                await send(start)
            await send(message)

        await self._app(scope, receive, add_etag)


def _matches(condition: str, start: Message, weakly: bool) -> bool:
    if not 200 <= start["status"] < 300:
        return False
    if condition.strip() == "*":
        return True
    current, wanted = Headers(raw=start["headers"]).get("etag", ""), _ENTITY_TAG.findall(condition)
    if weakly:
        return current.removeprefix("W/") in [etag.removeprefix("W/") for etag in wanted]
    return current in wanted and not current.startswith("W/")


def _failed_precondition(request: Request, start: Message) -> Response | None:
    """Return the 412 or 304 to send instead, if any. `start` begins the `GET` response for the same URL."""
    is_read = request.method == "GET"
    # A read that fails, or a write to something that is not there, keeps the route's own response.
    if start["status"] == 404 or (is_read and not 200 <= start["status"] < 300):
        return None
    if_match = ",".join(request.headers.getlist("if-match"))
    if_none_match = ",".join(request.headers.getlist("if-none-match"))
    headers = Headers(raw=start["headers"])
    if if_match and not _matches(if_match, start, weakly=False):
        etag = headers.get("etag")
        cause = f"it has changed, and its ETag is now {etag}" if etag else "there is no ETag at this address"
        return error_response(request, HTTPException(412, f"If-Match: {cause}"))
    if if_none_match and _matches(if_none_match, start, weakly=True):
        if not is_read:
            return error_response(request, HTTPException(412, "If-None-Match: it matches the current ETag"))
        kept = {name: headers[name] for name in ("etag", "cache-control") if name in headers}
        return Response(None, 304, kept)
    return None


class PreconditionMiddleware:
    """Checks `If-Match` and `If-None-Match` against the `ETag` that `GET` gives for the same URL."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._write_lock = anyio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope) if scope["type"] == "http" else Headers()
        if "if-match" not in headers and "if-none-match" not in headers:
            await self._app(scope, receive, send)
        elif scope["method"] == "GET":
            check = partial(_failed_precondition, Request(scope))
            if refusal := await _intercept(self._app, scope, receive, send, check):
                await refusal(scope, receive, send)
        else:
            # One at a time, so that of two writes that rely on one ETag, only the first is made.
            async with self._write_lock:
                await self._write(scope, receive, send)

    async def _write(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def no_request_body() -> Message:
            await anyio.sleep_forever()
            raise AssertionError

        host = [(name, value) for name, value in scope["headers"] if name == b"host"]
        as_get = {**scope, "method": "GET", "query_string": b"", "headers": host}
        current = await _intercept(self._app, as_get, no_request_body, send, lambda start: start)
        refusal = _failed_precondition(Request(scope), current) if current else None
        await (refusal or self._app)(scope, receive, send)
