"""`HEAD` and conditional requests, for every route, as RFC 9110 has them."""

import hashlib
import re

import anyio
from fastapi import HTTPException, Request, Response
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rlboard.app.web.error_responses import API_PREFIX, error_response
from rlboard.app.web.request_limits import END_OF_BODY, route_path

_ENTITY_TAG = re.compile(r'(?:W/)?"[^"]*"')


async def _start_of_answer(app: ASGIApp, scope: Scope, receive: Receive) -> Message:
    """The status and headers. A stream is stopped there, since it may never end."""
    starts: list[Message] = []
    with anyio.CancelScope() as answering:

        async def keep_start(message: Message) -> None:
            if message["type"] == "http.response.start":
                starts.append(message)
            elif message.get("more_body"):
                answering.cancel()
                await anyio.lowlevel.checkpoint()

        await app(scope, receive, keep_start)
    return starts[0]


class HeadMiddleware:
    """Answers `HEAD` with the status and headers that `GET` would have."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "HEAD":
            await self._app(scope, receive, send)
            return
        as_get = {**scope, "method": "GET"}
        start = await _start_of_answer(self._app, as_get, receive)
        # The monitor counts the request under the route that it has found.
        scope.update(as_get, method="HEAD")
        await send(start)
        await send(END_OF_BODY)


class ETagMiddleware:
    """Gives an `ETag` to each answer of the API that is not streamed, and has none."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (
            scope["type"] != "http"
            or scope["method"] != "GET"
            or not route_path(scope).startswith(API_PREFIX)
        ):
            await self._app(scope, receive, send)
            return
        held: list[Message] = []

        async def tag(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 200:
                headers = Headers(raw=message["headers"])
                if "content-length" in headers and "etag" not in headers:
                    held.append(message)
                    return
            if held:
                start = held.pop()
                if not message.get("more_body"):
                    digest = hashlib.sha256(message.get("body", b"")).hexdigest()[:32]
                    MutableHeaders(scope=start)["ETag"] = f'"{digest}"'
                await send(start)
            await send(message)

        await self._app(scope, receive, tag)


def _matches(condition: str, answer: Message, weakly: bool) -> bool:
    if not 200 <= answer["status"] < 300:
        return False
    if condition.strip() == "*":
        return True
    current, wanted = Headers(raw=answer["headers"]).get("etag", ""), _ENTITY_TAG.findall(condition)
    if weakly:
        return current.removeprefix("W/") in [each.removeprefix("W/") for each in wanted]
    return current in wanted and not current.startswith("W/")


def _refusal(request: Request, answer: Message) -> Response | None:
    """`answer` is the start of what `GET` gives for the request's path."""
    if_match, if_none_match = (
        ",".join(request.headers.getlist(name)) for name in ("if-match", "if-none-match")
    )
    tag = Headers(raw=answer["headers"]).get("etag")
    if if_match and not _matches(if_match, answer, weakly=False):
        cause = f"it has changed, and its ETag is now {tag}" if tag else "there is no ETag at this address"
        return error_response(request, HTTPException(412, f"If-Match: {cause}"))
    if if_none_match and _matches(if_none_match, answer, weakly=True):
        if request.method != "GET":
            return error_response(request, HTTPException(412, "If-None-Match: it matches what is there"))
        headers = Headers(raw=answer["headers"])
        return Response(
            None, 304, {name: headers[name] for name in ("etag", "cache-control") if name in headers}
        )
    return None


class PreconditionMiddleware:
    """`If-Match` and `If-None-Match`, against the `ETag` that `GET` gives for the same address."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._changing = anyio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope) if scope["type"] == "http" else Headers()
        if "if-match" not in headers and "if-none-match" not in headers:
            await self._app(scope, receive, send)
        elif scope["method"] == "GET":
            await self._read(scope, receive, send)
        else:
            # One at a time, so that of two changes that rest on one ETag, only the first is made.
            async with self._changing:
                await self._change(scope, receive, send)

    async def _read(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        with anyio.CancelScope() as answering:

            async def send_if_met(message: Message) -> None:
                nonlocal refusal
                if message["type"] == "http.response.start" and 200 <= message["status"] < 300:
                    refusal = _refusal(Request(scope), message)
                if refusal is None:
                    await send(message)
                elif message.get("more_body"):
                    answering.cancel()
                    await anyio.lowlevel.checkpoint()

            await self._app(scope, receive, send_if_met)
        if refusal:
            await refusal(scope, receive, send)

    async def _change(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def no_request_body() -> Message:
            await anyio.sleep_forever()
            raise AssertionError

        host = [(name, value) for name, value in scope["headers"] if name == b"host"]
        as_get = {**scope, "method": "GET", "query_string": b"", "headers": host}
        current = await _start_of_answer(self._app, as_get, no_request_body)
        # What is not there gets the route's own answer.
        refusal = None if current["status"] == 404 else _refusal(Request(scope), current)
        await (refusal or self._app)(scope, receive, send)
