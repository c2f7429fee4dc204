"""Keeps open pages up to date, at the same cost however many are open.

A page subscribes to the URLs that it shows: itself, and its charts' curves. After a change, each URL
that anybody watches is rendered once, and the same bytes go to all who watch it, if they differ.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

log = logging.getLogger("rlboard")

PAUSE_SECONDS = 0.4
POLL_SECONDS = 2.0
_KEEP_ALIVE_SECONDS = 15.0


@dataclass(eq=False)
class WatchedUrl:
    """A URL that pages subscribe to, with its latest rendering as a server-sent `message`."""

    render: Callable[[], Awaitable[bytes]]
    is_polled: bool = False
    """Whether to render it every `POLL_SECONDS` too. A log grows without any change to the index."""
    watchers: set[asyncio.Event] = field(default_factory=set)
    message: bytes = b""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def update(self, only_if_new: bool = False) -> None:
        """Render the URL, and wake its watchers if the result has changed."""
        async with self.lock:
            if only_if_new and self.message:
                return
            try:
                message = await self.render()
            except Exception:
                log.exception("a live view could not be rendered")
                return
        if message != self.message:
            self.message = message
            for watcher in self.watchers:
                watcher.set()


class PageUpdates:
    """Renders the watched URLs after each change, and streams them to their subscribers."""

    def __init__(self) -> None:
        self._watched: dict[Hashable, WatchedUrl] = {}
        self._changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._closed = False

    def notify(self, change: object) -> None:
        """Note that something has changed. Safe to call from any thread."""
        if (task := self._task) and not self._changed.is_set():
            with suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(self._changed.set)

    def close(self) -> None:
        """End every stream."""
        self._closed = True
        for url in self._watched.values():
            for watcher in url.watchers:
                watcher.set()

    async def _render_changes(self) -> None:
        while self._watched and not self._closed:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), POLL_SECONDS)
            changed, started = self._changed.is_set(), time.monotonic()
            self._changed.clear()
            for url in list(self._watched.values()):
                if url.watchers and (changed or url.is_polled):
                    await url.update()
            # Rendering never takes more than half of the time, however much is watched.
            await asyncio.sleep(max(PAUSE_SECONDS, time.monotonic() - started))
        self._task = None

    async def stream(self, urls: Mapping[Hashable, WatchedUrl]) -> AsyncIterator[bytes]:
        """Yield each URL's message now, and again when it changes. A slow reader skips to the latest.

        Subscribers that use the same key share one rendering.
        """
        woken = asyncio.Event()
        watched = {key: self._watched.setdefault(key, url) for key, url in urls.items()}
        sent = dict.fromkeys(watched.values(), b"")
        for url in sent:
            url.watchers.add(woken)
        self._task = self._task or asyncio.create_task(self._render_changes())
        try:
            yield b"retry: 1000\n\n"
            while not self._closed:
                woken.clear()
                for url in sent:
                    if not url.message:
                        await url.update(only_if_new=True)
                    if url.message is not sent[url]:
                        sent[url] = url.message
                        yield url.message
                try:
                    async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                        await woken.wait()
                except TimeoutError:
                    yield b": still here\n\n"
        finally:
            for key, url in watched.items():
                url.watchers.discard(woken)
                if not url.watchers:
                    del self._watched[key]
