"""Keeping the index in step with the run folders: which folders need reading, and who may read one when.

Files are parsed outside the index's lock, by one thread at a time for each folder. Only the result is
published under the lock, so that a large file holds up no request but those for its own runs.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from rlboard.app.index.cache import Cache
from rlboard.app.index.ingest.discovery import DiscoveredFolder, FolderFinder
from rlboard.app.index.ingest.folder_state import FolderState
from rlboard.app.index.ingest.parallel_scan import TrackProgress, helpers_worth_starting, read_in_parallel
from rlboard.app.index.ingest.read_new_metrics import SeriesChanges
from rlboard.app.index.published_runs import IndexedFolder, PublishedRuns
from rlboard.app.index.storage.segments import CacheDamaged
from rlboard.app.readers.protocol import Keys

T = TypeVar("T")
log = logging.getLogger("rlboard")

LIVE_SECONDS = 60.0
"""A run counts as live, and is checked most often, for this long after its files last changed."""
_MOST_BYTES_FOR_A_REQUEST = 8 << 20


class Updater:
    """Reads new and changed folders into the point store, and hands the results to `PublishedRuns`.

    It is thread-safe. `lock` is the index's, which guards the attributes here and the published runs.
    """

    def __init__(
        self, lock: threading.Condition, finder: FolderFinder, cache: Cache, published: PublishedRuns
    ) -> None:
        self._lock, self._finder, self._cache, self._published = lock, finder, cache, published
        self._search_lock = threading.Lock()
        self.is_polled = False
        """Whether a `Poller` keeps the index up to date."""
        cached, self.points = cache.load()
        self._cached = {state.path: state for state in cached}
        """The states of folders that were read earlier, and that no search has found yet."""
        self.folders: dict[str, IndexedFolder] = {}
        """The folders that hold runs, by path."""
        self._folder_ids: set[str] = set()
        self._changed_at: dict[IndexedFolder, float] = {}
        self._is_unsaved = False

    def search(self) -> tuple[list[DiscoveredFolder], list[str]]:
        """Search the roots, and remove the folders that are gone.

        Returns the folders that are new or have other files, and the paths of those whose description or
        chosen columns may have changed.
        """
        with self._search_lock:
            known = self._idle_folders()
            discovered = {found.path: found for found in self._finder.search()}
        changed = []
        for folder in known:
            state = folder.state
            found = discovered.get(state.path)
            if found is None:
                with self._reading(folder), self._lock:
                    self._remove(folder)
            elif (found.reader, found.survey) == (state.reader, state.survey):
                del discovered[state.path]
                has_other_keys = state.keys != self._keys_for(folder)
                if has_other_keys or state.is_provisional or state.has_new_description():
                    changed.append(state.path)
        return list(discovered.values()), changed

    def with_new_data(self) -> list[str]:
        """The paths of the folders whose metrics have changed, or in which a run has gone quiet."""
        idle = self._idle_folders()
        return [folder.state.path for folder in idle if folder.state.has_new_data() or self._is_quiet(folder)]

    def live_and_changed(self) -> list[str]:
        """The paths of the live folders that have changed again."""
        with self._lock:
            since = time.monotonic() - LIVE_SECONDS
            self._changed_at = {folder: at for folder, at in self._changed_at.items() if at > since}
            live = [folder.state for folder in self._changed_at if not folder.is_being_read]
        return [state.path for state in live if state.has_new_data() or state.has_new_description()]

    def update(self, new: Iterable[DiscoveredFolder] = (), changed_paths: Iterable[str] = ()) -> None:
        """Read the folders that one of the three checks above has named."""
        for path in changed_paths:
            if folder := self.folders.get(path):
                self._update(folder, trust_new_data=True)
        for found in new:
            self._update(self._add(found), found)

    def refresh(self, folder: IndexedFolder) -> None:
        """Read a folder for a request. A large addition to another tool's files is left to the poller."""
        state = folder.state
        has_same_keys = state.keys == self._keys_for(folder)
        may_wait = self.is_polled and has_same_keys and not state.description.own_format
        if not (may_wait and state.unread_bytes() > _MOST_BYTES_FOR_A_REQUEST):
            self._update(folder)

    def scan(self, progress: TrackProgress) -> None:
        """Bring every folder up to date, with helper processes if there is much to read."""
        new, changed = self.search()
        unread = [found for found in new if found.path not in self._cached and found.path not in self.folders]
        states = [found.blank_state() for found in unread]
        # Whatever is not read here is read, or reported, one folder at a time below.
        with suppress(OSError, CacheDamaged):
            self._read_in_parallel([state for state in states if state.can_be_stored()], progress)
        self.update(progress(new), dict.fromkeys(changed + self.with_new_data()))
        with self._lock:
            for state in self._cached.values():
                self.points.drop(state.stored_series())
            self._cached = {}

    def save(self) -> None:
        """Write the cache if anything has changed, once no folder is being read."""

        def write_cache() -> None:
            states = [folder.state for folder in self.folders.values()]
            self._cache.save([*states, *self._cached.values()], self.points)

        with self._lock:
            self._lock.wait_for(lambda: not any(folder.is_being_read for folder in self.folders.values()))
            if self._is_unsaved:
                self.with_repair(write_cache)
                self._is_unsaved = False

    def with_repair(self, action: Callable[[], T]) -> T:
        """Call `action` under the lock. If the cache proves damaged, rebuild the index and call it again."""
        with self._lock:
            try:
                return action()
            except CacheDamaged as error:
                self._repair(error)
            return action()

    def _repair(self, error: CacheDamaged) -> None:
        """Read every folder into a new store. The old one stays open, as other threads may be using it."""
        log.warning("the cache is damaged or gone (%s); reading the run folders again", error)
        self.points, self._cached = self._cache.empty_store(), {}
        for folder in list(self.folders.values()):
            folder.state = folder.state.blank()
            self._read(folder)

    def _read_in_parallel(self, states: list[FolderState], progress: TrackProgress) -> None:
        """Read folders with helper processes, if that pays, and keep the results as if they were cached."""
        if not (helper_count := helpers_worth_starting(states)):
            return
        points = self.points
        read, manifests = read_in_parallel(states, points, helper_count, progress)
        with self._lock:
            # Another thread may have repaired the cache meanwhile, which starts a new store.
            if points is self.points:
                for manifest in manifests:
                    points.adopt(manifest)
                points.interleave_ids(1)
                self._cached = self._cached | {state.path: state for state in read}
                self._is_unsaved = True

    def _idle_folders(self) -> list[IndexedFolder]:
        with self._lock:
            return [folder for folder in self.folders.values() if not folder.is_being_read]

    def _keys_for(self, folder: IndexedFolder) -> Keys:
        return self._finder.choices.by_run.get(folder.id, Keys())

    def _is_quiet(self, folder: IndexedFolder) -> bool:
        """Whether one of the folder's runs counted as training, and has now been silent for too long."""
        if not self._published.writing:
            return False
        with self._lock:
            return bool(self._published.gone_quiet(folder))

    @contextmanager
    def _reading(self, folder: IndexedFolder) -> Iterator[None]:
        """Reserve a folder for this thread, after waiting until no other is reading it."""
        with self._lock:
            self._lock.wait_for(lambda: not folder.is_being_read)
            folder.is_being_read = True
        try:
            yield
        finally:
            with self._lock:
                folder.is_being_read = False
                self._lock.notify_all()

    def _add(self, found: DiscoveredFolder) -> IndexedFolder:
        """Start to follow a folder, unless it is followed already."""
        with self._lock:
            if found.path not in self.folders:
                possible_ids = self._finder.possible_ids(found)
                folder_id = next(id_ for id_ in possible_ids if id_ not in self._folder_ids)
                state = self._cached.pop(found.path, None) or found.blank_state()
                self.folders[found.path] = IndexedFolder(folder_id, found.root, state)
                self._folder_ids.add(folder_id)
            return self.folders[found.path]

    def _remove(self, folder: IndexedFolder) -> None:
        """Stop following a folder, and withdraw its runs. The caller holds the lock."""
        if self.folders.get(folder.state.path) is not folder:
            return
        del self.folders[folder.state.path]
        self._folder_ids.remove(folder.id)
        self._changed_at.pop(folder, None)
        self.points.drop(folder.state.stored_series())
        self._is_unsaved = True
        for run_id in folder.run_ids:
            self._published.withdraw(run_id)
        folder.run_ids = []

    def _update(
        self, folder: IndexedFolder, found: DiscoveredFolder | None = None, trust_new_data: bool = False
    ) -> None:
        """Reserve a folder and read it. If the cache proves damaged, rebuild the index."""
        with self._reading(folder):
            points = self.points
            try:
                self._read(folder, found, trust_new_data)
            except CacheDamaged as error:
                with self._lock:
                    if points is self.points:
                        self._repair(error)

    def _read(
        self, folder: IndexedFolder, found: DiscoveredFolder | None = None, trust_new_data: bool = False
    ) -> None:
        """Read what is new in a folder without the lock, and then publish its runs under the lock."""
        with self._lock:
            points, known = self.points, folder.state
            if self.folders.get(known.path) is not folder:
                return
        changes = SeriesChanges()
        listed = found or known
        state = known.carried_over(listed.reader, listed.survey, self._keys_for(folder), changes)
        has_changed = state.update(points, changes, known.description.own_format, trust_new_data)
        is_unpublished = bool(state.runs) and not folder.run_ids
        if not (has_changed or is_unpublished or self._is_quiet(folder)):
            return
        descriptions = {name: state.describe_run(metrics) for name, metrics in state.runs.items()}
        with self._lock:
            # Another thread may have repaired the cache meanwhile, and read this folder into a new store.
            if points is not self.points:
                return
            folder.state = state
            self._is_unsaved |= has_changed
            if state.is_gone():
                self._remove(folder)
            else:
                if folder.run_ids or state.is_provisional:
                    self._changed_at[folder] = time.monotonic()
                self._published.publish(folder, descriptions, changes, points)
            points.drop(changes.unused)
