"""The `/live` route, which open pages subscribe to. Programs use `/api/v1/events` instead."""

import asyncio
import re
from collections.abc import Hashable
from typing import Annotated, Any
from urllib.parse import parse_qs

import msgspec
from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse

from rlboard.app.web.auth.permissions import ROLE, SESSION
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.live.page_updates import WatchedUrl
from rlboard.app.web.request_limits import root_path
from rlboard.errors import InvalidInput
from rlboard.spec.validation import quote

router = APIRouter()

_WATCHABLE = re.compile(
    r"(/|/(runs|sweeps|studies)(/[\w.-]+)?|/compare|/folders|/api/v1/curves)(\?[!-~]*)?", re.ASCII
)
_MOST_URLS = 64


def _is_watchable(url: str) -> bool:
    """Return whether a URL may be subscribed to. A download may not, since it can be of any size."""
    formats = parse_qs(url.partition("?")[2]).get("format", ())
    return bool(_WATCHABLE.fullmatch(url)) and set(formats) <= {"json"}


def _watched_url(request: Request, url: str) -> WatchedUrl:
    """Return a URL that renders itself by an internal request, with the subscriber's role."""
    path, _, query = url.partition("?")
    # Build the scope that the subscriber's own request for this URL would have.
    inherited = ("type", "asgi", "http_version", "method", "scheme", "server", "client", "root_path")
    scope = {key: request.scope[key] for key in (*inherited, ROLE, SESSION) if key in request.scope} | {
        "path": root_path(request.scope) + path,
        "query_string": query.encode(),
        "headers": [(b"accept", b"text/html"), (b"host", request.headers.get("host", "").encode("latin-1"))],
    }

    async def render() -> bytes:
        sent: list[Any] = []

        # A streamed response listens for a disconnect, so `receive` must block after the request.
        received: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        received.put_nowait({"type": "http.request"})

        async def send(message: Any) -> None:
            sent.append(message)

        await request.app(dict(scope), received.get, send)
        status, body = sent[0]["status"], b"".join(message["body"] for message in sent[1:])
        content = msgspec.Raw(body) if path.startswith("/api/") else body.decode()
        return b"data: " + msgspec.json.encode({"url": url, "status": status, "body": content}) + b"\n\n"

    return WatchedUrl(render, is_polled=path.startswith(("/runs/", "/sweeps", "/studies", "/folders")))


@router.get("/live")
async def live(
    request: Request, context: ScannedContext, url: Annotated[list[str], Query(max_length=_MOST_URLS)]
) -> StreamingResponse:
    """Stream the content of each `url`, now and whenever it changes."""
    if refused := [target for target in url if not _is_watchable(target)]:
        raise InvalidInput("url", f"{quote(refused[0])} cannot be watched")
    viewer = str(request.base_url), request.scope[ROLE], SESSION in request.scope
    watched: dict[Hashable, WatchedUrl] = {(viewer, target): _watched_url(request, target) for target in url}
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(
        context.page_updates.stream(watched), headers=headers, media_type="text/event-stream"
    )
