"""Counts the write requests in progress, so that a shutdown can wait for them."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send


class WriteCounter:
    """Middleware that keeps the `count`. A request that is waiting for its client's body is not counted."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self.count = app, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD", "OPTIONS"):
            await self._app(scope, receive, send)
            return

        async def receive_uncounted() -> Message:
            self.count -= 1
            try:
                return await receive()
            finally:
                self.count += 1

        self.count += 1
        try:
            await self._app(scope, receive_uncounted, send)
        finally:
            self.count -= 1
