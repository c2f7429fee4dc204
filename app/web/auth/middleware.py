"""What every request passes first: the checks of its host, its origin, and its token or its user."""

import logging
import os
import re
from functools import partial
from typing import Any, cast

import anyio
from fastapi import HTTPException, Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from rlboard.app.web.auth.permissions import ROLE, SESSION, AuthConfig, Role
from rlboard.app.web.error_responses import API_PREFIX, error_response
from rlboard.app.web.request_limits import END_OF_BODY, STREAM_PATHS, client_host, route_path
from rlboard.spec.validation import quote

log = logging.getLogger("rlboard")

# Plotly and Swagger write styles into the page. No script runs but those served from here.
_POLICY = (
    "default-src 'self'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?", re.ASCII)
_SAFE_METHODS = ("GET", "HEAD")
_OPEN = re.compile(r"/(healthz|login|logout|static/.*)")
_FORWARDING = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via")
_PEER = "rlboard.peer"
_SESSION_CHECK_SECONDS = 0.5


_Authority = tuple[str, str | None]


def _split(authority: str) -> _Authority | None:
    found = _AUTHORITY.fullmatch(authority.lower())
    return found and (found[1] or found[2].removesuffix("."), None if found[3] in ("80", "443") else found[3])


class AuthMiddleware:
    def __init__(self, app: ASGIApp, access: AuthConfig) -> None:
        self._app, self._access = app, access
        proxies = os.environ.get("FORWARDED_ALLOW_IPS", "127.0.0.1,::1")
        self._check_as_forwarded = cast(ASGIApp, ProxyHeadersMiddleware(cast(Any, self._check), proxies))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A page's live view is rendered by a request of our own, in the name of one that was let in.
        if scope["type"] != "http" or ROLE in scope:
            await self._app(scope, receive, send)
            return
        # Noted first, since a proxy's headers replace the client with whatever they name.
        scope[_PEER] = scope.get("client")
        await self._check_as_forwarded(scope, receive, send)

    async def _check(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope)
        app: ASGIApp = self._app
        try:
            self._check_source(request)
            scope[ROLE] = await self._admit(request)
            if SESSION in scope and route_path(scope) in STREAM_PATHS:
                app = self._stream_until_logout
        except HTTPException as refusal:
            # A browser's first visit has no token, which is not worth a line.
            if refusal.status_code != 401 or "authorization" in request.headers:
                client = client_host(request)
                log.warning(
                    "refused %s %s from %s: %s", request.method, quote(scope["path"]), client, refusal.detail
                )
            app = error_response(request, refusal)
        await app(scope, receive, send_with_headers)

    async def _stream_until_logout(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_open = partial(self._access.sessions.is_open, scope[SESSION])
        is_streaming = False

        async def send_while_open(message: Message) -> None:
            nonlocal is_streaming
            if not message.get("more_body") or is_open():
                is_streaming = message["type"] == "http.response.start" or message.get("more_body", False)
                await send(message)

        async def stop_at_logout() -> None:
            while not is_streaming or is_open():
                await anyio.sleep(_SESSION_CHECK_SECONDS)
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(stop_at_logout)
            await self._app(scope, receive, send_while_open)
            tasks.cancel_scope.cancel()
        if is_streaming:
            await send(END_OF_BODY)

    def _check_source(self, request: Request) -> None:
        headers = request.headers
        host = _split(headers.get("host", "localhost"))
        if host is None or not self._access.serves(host[0]):
            advice = "start the server with --allow-host NAME, or with RLBOARD_TOKEN set"
            raise HTTPException(403, f"Host: {quote(headers['host'])} is not this server's name; {advice}")
        site, origin = headers.get("sec-fetch-site"), headers.get("origin")
        if site == "same-origin":
            return
        if origin is not None:
            source = _split(origin.partition("://")[2])
            if source != host and (site or not self._is_through_proxy(source, host)):
                raise HTTPException(403, f"Origin: a page at {quote(origin)} may not use this server")
        # Images and scripts are fetched with no Origin. A link that somebody follows is let through.
        elif site in ("cross-site", "same-site") and not (
            request.method in _SAFE_METHODS and headers.get("sec-fetch-dest") == "document"
        ):
            raise HTTPException(403, "Origin: a page elsewhere may not use this server")

    def _is_through_proxy(self, source: _Authority | None, host: _Authority) -> bool:
        """A proxy may replace the Host or drop its port. Where it has not, another port is another site."""
        return bool(source and source[0] in self._access.hosts and not (source[0] == host[0] and host[1]))

    async def _is_from_owner(self, request: Request) -> bool:
        """The owner's or root's proxy passes on anybody's requests, so it needs `--allow-host`."""
        peers = self._access.peers
        if peers is None or (not self._access.hosts and any(name in request.headers for name in _FORWARDING)):
            return False
        is_owner = partial(peers.is_owner, request.scope[_PEER], request.scope.get("server"))
        return await anyio.to_thread.run_sync(is_owner) if peers.is_slow else is_owner()

    async def _admit(self, request: Request) -> Role | None:
        access, path = self._access, route_path(request.scope)
        if not access.tokens:
            return "full"
        # Another scheme, such as Basic, is a proxy's business.
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        is_bearer = scheme.lower() == "bearer"
        role = access.role_of_token(token.strip()) if is_bearer else None
        if not is_bearer and (login := access.login_of(request.cookies.get(access.cookie, ""))):
            role, request.scope[SESSION] = login
        if role is None and await self._is_from_owner(request):
            return "full"
        if _OPEN.fullmatch(path):
            return role
        if role is None:
            cause = "the token is wrong" if is_bearer else "a token is required, as 'Bearer TOKEN'"
            if access.peers:
                cause += "; only the user who started the server needs none, and not through a proxy"
            raise HTTPException(401, f"Authorization: {cause}", {"WWW-Authenticate": "Bearer"})
        if role == "read" and request.method not in _SAFE_METHODS and path != f"{API_PREFIX}/sql":
            raise HTTPException(403, "Authorization: this token may only read")
        return role
