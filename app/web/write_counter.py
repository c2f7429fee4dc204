"""Knowing whether a request that changes something is being worked on."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send


class WriteCounter:
    """Counts them, but not while they only wait for a client to send its body."""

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
