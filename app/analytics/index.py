"""The incremental index: every run folder's description, summary and points, kept in step with its files."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from rlboard.app.analytics.cache import Cache
from rlboard.app.analytics.entry import Entry
from rlboard.app.analytics.folders import FolderFinder, Found
from rlboard.app.analytics.helpers import helpers_worth_starting, start_helpers, unclaimed
from rlboard.app.analytics.points import CacheDamaged
from rlboard.app.analytics.runs import Groups, Run
from rlboard.app.readers.protocol import EMPTY_SERIES, Description, Series
from rlboard.errors import NotFound
from rlboard.spec.validation import quote

T = TypeVar("T")
log = logging.getLogger("rlboard")

LIVE_SECONDS = 60.0
"""A run counts as live, and is checked most often, for this long after its files last changed."""


@dataclass(frozen=True)
class Change:
    before: Run | None
    after: Run | None
    points: dict[str, Series] = field(default_factory=dict)
    replaced: bool = False


def _blank(found: Found) -> Entry:
    return Entry(found.path, found.reader, Description(source=found.reader, name=""))


class Index:
    """Thread-safe. Hold `lock` while reading `groups`."""

    def __init__(
        self,
        own: Path | None,
        others: Sequence[Path] = (),
        cache: Path | None = None,
        own_cache: bool = False,
    ) -> None:
        self.lock = threading.RLock()
        self.groups = Groups()
        self.listeners: list[Callable[[Change], None]] = []
        self._finder = FolderFinder(own, others)
        self._cache = Cache(cache, own_cache)
        cached, self._points = self._cache.load()
        self._cached = {entry.path: entry for entry in cached}
        self._entries: dict[str, Entry] = {}
        self._ids: dict[str, str] = {}
        self._runs: dict[str, Run] = {}
        self._annotations: dict[str, dict[str, Any]] = {}
        self._changed_at: dict[str, float] = {}
        self._unsaved = False

    def runs(self) -> list[Run]:
        with self.lock:
            return list(self._runs.values())

    def run(self, run_id: str) -> Run:
        if run := self._runs.get(run_id):
            return run
        raise NotFound(f"there is no run {quote(run_id)}")

    def folder(self, run_id: str) -> Path:
        with self.lock:
            return Path(self._entries[self.run(run_id).id].path)

    def series(self, wanted: Sequence[tuple[str, str]]) -> list[Series]:
        """One for each pair of run id and key; an empty one where there is no such run or key."""

        def read() -> list[Series]:
            numbers = [
                entry.number(key) if (entry := self._entries.get(id_)) else None for id_, key in wanted
            ]
            found = iter(self._points.read([number for number in numbers if number is not None]))
            return [EMPTY_SERIES if number is None else next(found) for number in numbers]

        return self._repairing(read)

    def export(self, run_ids: Iterable[str], folder: Path) -> tuple[list[str], dict[str, dict[str, int]]]:
        """Parquet files with every point, one of them new in `folder`; and each run's series in them."""

        def export() -> tuple[list[str], dict[str, dict[str, int]]]:
            numbers = {id_: entry.numbers() for id_ in run_ids if (entry := self._entries.get(id_))}
            return self._points.export(folder), numbers

        return self._repairing(export)

    def annotate(self, annotations: dict[str, dict[str, Any]]) -> None:
        """Names, tags and notes to show in place of a folder's own."""
        with self.lock:
            self._annotations |= annotations
            for run_id in annotations.keys() & self._entries.keys():
                self._publish(run_id)

    def refresh(self, run_id: str) -> None:
        """Brings one run up to date now, also one that has only just been made in the data folder."""
        with self.lock:
            if run_id in self._entries:
                self._repairing(lambda: self._update(run_id))
            elif found := self._finder.own_run(run_id):
                self._add(found)

    def search(self) -> tuple[list[Found], list[str]]:
        """Folders that are new, and runs of which anything may have changed. Call it from one thread only."""
        known = self._snapshot()
        found = {each.path: each for each in self._finder.search()}
        changed = [
            run_id
            for run_id, entry in known
            if entry.path not in found or entry.description.state == "running" or entry.has_new_description()
        ]
        return [each for path, each in found.items() if path not in self._ids], changed

    def with_new_data(self) -> list[str]:
        return [run_id for run_id, entry in self._snapshot() if entry.has_new_data()]

    def live_and_changed(self) -> list[str]:
        with self.lock:
            since = time.monotonic() - LIVE_SECONDS
            self._changed_at = {run_id: at for run_id, at in self._changed_at.items() if at > since}
            live = [(run_id, self._entries[run_id]) for run_id in self._changed_at]
        return [run_id for run_id, entry in live if entry.has_new_data() or entry.has_new_description()]

    def take_in(self, new: Iterable[Found] = (), changed: Iterable[str] = ()) -> None:
        # Changes first, so that a folder that has gone gives up its id before another asks for it.
        for run_id in changed:
            self.refresh(run_id)
        for found in new:
            self._add(found)

    def scan(self, track: Callable[[list[Any]], Iterable[Any]] = iter) -> None:
        """Brings everything up to date. `track` wraps long lists of work, to show progress or stop early."""
        new, changed = self.search()
        unread = [
            entry
            for found in new
            if found.path not in self._cached and (entry := _blank(found)).can_be_stored()
        ]
        if helpers := helpers_worth_starting(unread):
            # Whatever is not read here is read, or reported, one folder at a time below.
            with suppress(OSError, CacheDamaged):
                self._read_with_helpers(unread, helpers, track)
        self.take_in(track(new), changed + self.with_new_data())
        with self.lock:
            for entry in self._cached.values():
                self._points.drop(entry.series.values())
            self._cached = {}

    def save(self) -> None:
        with self.lock:
            if self._unsaved:
                self._repairing(
                    lambda: self._cache.save([*self._entries.values(), *self._cached.values()], self._points)
                )
                self._unsaved = False

    def close(self) -> None:
        with self.lock:
            self._points.close()
            self._cache.close()

    def _read_with_helpers(
        self, entries: list[Entry], count: int, track: Callable[[list[Entry]], Iterable[Entry]]
    ) -> None:
        with ExitStack() as stack:
            with self.lock:
                points = self._points
                helpers = stack.enter_context(start_helpers(entries, points, count))
            for entry in unclaimed(track(entries), helpers.folder):
                with self.lock:
                    # A repair of the cache, for another thread, starts a new store.
                    if points is not self._points:
                        return
                    entry.describe()
                    entry.read(points)
                    self._cached[entry.path], self._unsaved = entry, True
            deliveries = list(helpers.deliveries())
        with self.lock:
            if points is self._points:
                for delivery in deliveries:
                    points.adopt(delivery.points)
                    self._cached |= {entry.path: entry for entry in delivery.entries}
                    self._unsaved = True
                points.share_numbers(1)

    def _snapshot(self) -> list[tuple[str, Entry]]:
        with self.lock:
            return list(self._entries.items())

    def _add(self, found: Found) -> None:
        with self.lock:
            if found.path in self._ids:
                return
            run_id = next(each for each in self._finder.possible_ids(found) if each not in self._entries)
            self._ids[found.path] = run_id
            self._entries[run_id] = self._cached.pop(found.path, _blank(found))
            self._repairing(lambda: self._update(run_id))

    def _update(self, run_id: str) -> None:
        entry = self._entries.get(run_id)
        if entry is None:
            return
        # The description first: if it says finished, every point is already in the file.
        stale = entry.description.state == "running" or entry.has_new_description()
        described = stale and entry.describe()
        grew, batch = entry.has_new_data(), None
        if grew:
            try:
                batch = entry.read(self._points)
            except OSError as error:
                log.warning("%s could not be indexed: %s", entry.path, error)
                self._points.drop(entry.series.values())
                entry = self._entries[run_id] = Entry(entry.path, entry.reader, entry.description)
                entry.read_error = f"it could not be indexed: {error}"
        if entry.data_stamps and not any(entry.data_stamps):
            self._remove(run_id)
        elif described or grew or run_id not in self._runs:
            self._unsaved |= described or grew
            if run_id in self._runs or entry.description.state == "running":
                self._changed_at[run_id] = time.monotonic()
            self._publish(run_id, batch.series if batch else {}, bool(batch and batch.restart))

    def _publish(self, run_id: str, points: dict[str, Series] | None = None, replaced: bool = False) -> None:
        entry, before = self._entries[run_id], self._runs.get(run_id)
        run = self._runs[run_id] = entry.to_run(run_id, self._annotations.get(run_id, {}))
        if before and before.group != run.group:
            self.groups.remove(before)
        self.groups.put(run, entry.summary)
        self._announce(Change(before, run, points or {}, replaced))

    def _remove(self, run_id: str) -> None:
        entry = self._entries.pop(run_id)
        del self._ids[entry.path]
        self._changed_at.pop(run_id, None)
        self._points.drop(entry.series.values())
        self._unsaved = True
        if before := self._runs.pop(run_id, None):
            self.groups.remove(before)
            self._announce(Change(before, None))

    def _announce(self, change: Change) -> None:
        for listener in self.listeners:
            listener(change)

    def _repairing(self, action: Callable[[], T]) -> T:
        with self.lock:
            try:
                return action()
            except CacheDamaged as error:
                log.warning("the cache is damaged or gone (%s); reading the run folders again", error)
            self._points.close()
            self._points, self._cached = self._cache.empty_store(), {}
            for run_id, entry in self._snapshot():
                self._entries[run_id] = Entry(entry.path, entry.reader, entry.description)
                self._update(run_id)
            return action()
