"""The middleware that checks every request's `Host`, `Origin` and credentials, and adds security headers."""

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
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?", re.ASCII)
_SAFE_METHODS = ("GET", "HEAD")
_PUBLIC_PATHS = re.compile(r"/(healthz|login|logout|static/.*)")
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via")
_PEER = "rlboard.peer"
_SESSION_CHECK_SECONDS = 0.5


_Authority = tuple[str, str | None]


def _split_authority(authority: str) -> _Authority | None:
    """Split `host:port`, or return None if it is malformed. A default port becomes None."""
    if not (match := _AUTHORITY.fullmatch(authority.lower())):
        return None
    ipv6, name, port = match.groups()
    return ipv6 or name.removesuffix("."), None if port in ("80", "443") else port


class AuthMiddleware:
    """Refuses a request, or stores its role in the scope under `ROLE` and passes it on."""

    def __init__(self, app: ASGIApp, access: AuthConfig) -> None:
        self._app, self._access = app, access
        proxies = os.environ.get("FORWARDED_ALLOW_IPS", "127.0.0.1,::1")
        self._check_as_forwarded = cast(ASGIApp, ProxyHeadersMiddleware(cast(Any, self._check), proxies))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Live pages are rendered by internal requests, which inherit the subscriber's role.
        if scope["type"] != "http" or ROLE in scope:
            await self._app(scope, receive, send)
            return
        # Save the socket's real peer, since proxy headers overwrite `client` with whatever they claim.
        scope[_PEER] = scope.get("client")
        await self._check_as_forwarded(scope, receive, send)

    async def _check(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        request = Request(scope)
        app: ASGIApp = self._app
        try:
            self._check_host_and_origin(request)
            scope[ROLE] = await self._authenticate(request)
            if SESSION in scope and route_path(scope) in STREAM_PATHS:
                app = self._stream_until_logout
        except HTTPException as refusal:
            # A browser's first visit has no token, which is not worth a log line.
            if refusal.status_code != 401 or "authorization" in request.headers:
                client = client_host(request)
                log.warning(
                    "refused %s %s from %s: %s", request.method, quote(scope["path"]), client, refusal.detail
                )
            app = error_response(request, refusal)
        await app(scope, receive, send_with_headers)

    async def _stream_until_logout(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve an event stream, and end it when its session logs out."""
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

    def _check_host_and_origin(self, request: Request) -> None:
        """Raise 403 for an unknown `Host` (DNS rebinding) or a request from another site (CSRF)."""
        headers = request.headers
        host = _split_authority(headers.get("host", "localhost"))
        if host is None or not self._access.serves(host[0]):
            advice = "start the server with --allow-host NAME, or with RLBOARD_TOKEN set"
            raise HTTPException(403, f"Host: {quote(headers['host'])} is not this server's name; {advice}")
        site, origin = headers.get("sec-fetch-site"), headers.get("origin")
        if site == "same-origin":
            return
        if origin is not None:
            source = _split_authority(origin.partition("://")[2])
            if source != host and (site or not self._is_through_proxy(source, host)):
                raise HTTPException(403, f"Origin: a page at {quote(origin)} may not use this server")
        # Images and scripts are fetched with no Origin. A link that somebody follows is let through.
        elif site in ("cross-site", "same-site") and not (
            request.method in _SAFE_METHODS and headers.get("sec-fetch-dest") == "document"
        ):
            raise HTTPException(403, "Origin: a page elsewhere may not use this server")

    def _is_through_proxy(self, source: _Authority | None, host: _Authority) -> bool:
        """Return whether a proxy explains why `Origin` differs from `Host`.

        A proxy may replace the host or drop its port. If it has done neither, another port is another site.
        """
        return bool(source and source[0] in self._access.hosts and not (source[0] == host[0] and host[1]))

    async def _is_from_owner(self, request: Request) -> bool:
        """Return whether the caller is the server's own user, or root.

        That user's proxy forwards anybody's requests, so a forwarded request counts only with `--allow-host`.
        """
        peers = self._access.peers
        is_forwarded = any(name in request.headers for name in _PROXY_HEADERS)
        if peers is None or (is_forwarded and not self._access.hosts):
            return False
        is_owner = partial(peers.is_owner, request.scope[_PEER], request.scope.get("server"))
        return await anyio.to_thread.run_sync(is_owner) if peers.is_slow else is_owner()

    async def _authenticate(self, request: Request) -> Role | None:
        """Return the caller's role, or raise 401 or 403. An anonymous request for a public path gets None."""
        access, path = self._access, route_path(request.scope)
        if not access.tokens:
            return "full"
        # Another scheme, such as Basic, is meant for a proxy.
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        is_bearer = scheme.lower() == "bearer"
        role = access.role_of_token(token.strip()) if is_bearer else None
        if not is_bearer and (login := access.login_of(request.cookies.get(access.cookie, ""))):
            role, request.scope[SESSION] = login
        if role is None and await self._is_from_owner(request):
            return "full"
        if _PUBLIC_PATHS.fullmatch(path):
            return role
        if role is None:
            cause = "the token is wrong" if is_bearer else "a token is required, as 'Bearer TOKEN'"
            if access.peers:
                cause += "; only the user who started the server needs none, and not through a proxy"
            raise HTTPException(401, f"Authorization: {cause}", {"WWW-Authenticate": "Bearer"})
        if role == "read" and request.method not in _SAFE_METHODS and path != f"{API_PREFIX}/sql":
            raise HTTPException(403, "Authorization: this token may only read")
        return role
