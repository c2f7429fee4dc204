"""What every request passes first: the checks of its host, its origin and its token."""

import logging
import re

from fastapi import HTTPException, Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rlboard.app.web.access import ROLE, Access, Role
from rlboard.app.web.failures import API_PREFIX, respond
from rlboard.app.web.guards import client_of, route_path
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


_Authority = tuple[str, str | None]


def _split(authority: str) -> _Authority | None:
    found = _AUTHORITY.fullmatch(authority.lower())
    return found and (found[1] or found[2].removesuffix("."), None if found[3] in ("80", "443") else found[3])


class Gate:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A page's live view is rendered by a request of our own, in the name of one that was let in.
        if scope["type"] != "http" or ROLE in scope:
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request, app = Request(scope), self._app
        try:
            self._check_source(request)
            scope[ROLE] = self._admit(request)
        except HTTPException as refusal:
            # A browser's first visit has no token, which is not worth a line.
            if refusal.status_code != 401 or "authorization" in request.headers:
                client = client_of(request)
                log.warning(
                    "refused %s %s from %s: %s", request.method, quote(scope["path"]), client, refusal.detail
                )
            app = respond(request, refusal)
        await app(scope, receive, send_with_headers)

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

    def _admit(self, request: Request) -> Role | None:
        access, path = self._access, route_path(request.scope)
        if not access.tokens:
            return "full"
        # Another scheme, such as Basic, is a proxy's business.
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        is_bearer = scheme.lower() == "bearer"
        role = (
            access.role_of_token(token.strip())
            if is_bearer
            else access.role_of_session(request.cookies.get(access.cookie, ""))
        )
        if _OPEN.fullmatch(path):
            return role
        if role is None:
            cause = "the token is wrong" if is_bearer else "a token is required, as 'Bearer TOKEN'"
            raise HTTPException(401, f"Authorization: {cause}", {"WWW-Authenticate": "Bearer"})
        if role == "read" and request.method not in _SAFE_METHODS and path != f"{API_PREFIX}/sql":
            raise HTTPException(403, "Authorization: this token may only read")
        return role
