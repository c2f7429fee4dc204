"""Limits on requests: the size of a body, the number of open streams, and concurrent SQL queries."""

from collections.abc import Callable
from typing import TypeVar

import anyio
from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

T = TypeVar("T")

QUERIES_AT_ONCE = 2
QUERIES_WAITING = 8
MAX_BODY_BYTES = 1 << 20
TOO_LARGE = f"body: is larger than the limit of {MAX_BODY_BYTES >> 20} MB"
RETRY_LATER = {"Retry-After": "5"}
STREAM_PATHS = ("/api/v1/events", "/live")
END_OF_BODY = {"type": "http.response.body", "body": b""}


def root_path(scope: Scope) -> str:
    """Return the prefix under which a proxy serves the application, or an empty string."""
    return str(scope.get("root_path", ""))


def route_path(scope: Scope) -> str:
    """Return the request's path without the proxy's prefix."""
    return str(scope["path"].removeprefix(root_path(scope)))


def client_host(request: Request) -> str:
    return request.client.host if request.client else "a client"


def _refusal(status: int, detail: str, headers: dict[str, str] | None = None) -> ASGIApp:
    return JSONResponse({"detail": detail, "problems": []}, status, headers)


class StreamLimit:
    """Middleware that caps open event streams. Each holds a connection, and a process has only so many."""

    def __init__(self, limit: int) -> None:
        self._limit, self.open = limit, 0

    def __call__(self, app: ASGIApp) -> ASGIApp:
        async def limited(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] != "http" or route_path(scope) not in STREAM_PATHS:
                await app(scope, receive, send)
            elif self.open >= self._limit:
                detail = f"streams: {self._limit:,} are open, which is the limit (RLBOARD_MAX_STREAMS)"
                await _refusal(429, detail, RETRY_LATER)(scope, receive, send)
            else:
                self.open += 1
                try:
                    await app(scope, receive, send)
                finally:
                    self.open -= 1

        return limited


class BodyLimitMiddleware(RequestBodyLimitMiddleware):
    """Starlette's body limit, but a `Content-Length` that is too large is refused in JSON."""

    def __init__(self, app: ASGIApp) -> None:
        super().__init__(app, MAX_BODY_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        length = Headers(scope=scope).get("content-length", "") if scope["type"] == "http" else ""
        if length.isdecimal() and int(length) > MAX_BODY_BYTES:
            await _refusal(413, TOO_LARGE)(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)


class SqlQueue:
    """Runs users' SQL a few queries at a time. Waiting holds none of the threads that serve requests."""

    def __init__(self) -> None:
        self._limiter = anyio.CapacityLimiter(QUERIES_AT_ONCE)
        self._admitted = 0

    async def run(self, query: Callable[[], T]) -> T:
        if self._admitted >= QUERIES_AT_ONCE + QUERIES_WAITING:
            detail = f"query: too many are waiting, and the limit is {QUERIES_WAITING}; try again shortly"
            raise HTTPException(429, detail, RETRY_LATER)
        self._admitted += 1
        try:
            return await anyio.to_thread.run_sync(query, limiter=self._limiter)
        finally:
            self._admitted -= 1
