"""Keeping open pages up to date, at one cost however many are open.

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
QUIET_SECONDS = 2.0
"""A log grows without any change to the index, so a feed may ask to be rendered this often regardless."""
_KEEP_ALIVE_SECONDS = 15.0


@dataclass(frozen=True)
class WatchedUrl:
    render: Callable[[], Awaitable[bytes]]
    changes_quietly: bool = False


@dataclass(eq=False)
class _Feed:
    source: WatchedUrl
    watchers: set[asyncio.Event] = field(default_factory=set)
    message: bytes = b""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def update(self, only_if_new: bool = False) -> None:
        async with self.lock:
            if only_if_new and self.message:
                return
            try:
                message = await self.source.render()
            except Exception:
                log.exception("a live view could not be rendered")
                return
        if message != self.message:
            self.message = message
            for watcher in self.watchers:
                watcher.set()


class PageUpdates:
    def __init__(self) -> None:
        self._feeds: dict[Hashable, _Feed] = {}
        self._changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._closed = False

    def notify(self, change: object) -> None:
        """From any thread."""
        if (task := self._task) and not self._changed.is_set():
            with suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(self._changed.set)

    def close(self) -> None:
        self._closed = True
        for feed in self._feeds.values():
            for watcher in feed.watchers:
                watcher.set()

    async def _follow(self) -> None:
        while self._feeds and not self._closed:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), QUIET_SECONDS)
            changed, started = self._changed.is_set(), time.monotonic()
            self._changed.clear()
            for feed in list(self._feeds.values()):
                if feed.watchers and (changed or feed.source.changes_quietly):
                    await feed.update()
            # Rendering never takes more than half of the time, however much is watched.
            await asyncio.sleep(max(PAUSE_SECONDS, time.monotonic() - started))
        self._task = None

    async def stream(self, sources: Mapping[Hashable, WatchedUrl]) -> AsyncIterator[bytes]:
        """Each source's message now, and again when it changes. A slow reader just skips to the latest."""
        woken = asyncio.Event()
        feeds = {key: self._feeds.setdefault(key, _Feed(source)) for key, source in sources.items()}
        sent = dict.fromkeys(feeds.values(), b"")
        for feed in sent:
            feed.watchers.add(woken)
        self._task = self._task or asyncio.create_task(self._follow())
        try:
            yield b"retry: 1000\n\n"
            while not self._closed:
                woken.clear()
                for feed in sent:
                    if not feed.message:
                        await feed.update(only_if_new=True)
                    if feed.message is not sent[feed]:
                        sent[feed] = feed.message
                        yield feed.message
                try:
                    async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                        await woken.wait()
                except TimeoutError:
                    yield b": still here\n\n"
        finally:
            for key, feed in feeds.items():
                feed.watchers.discard(woken)
                if not feed.watchers:
                    del self._feeds[key]
