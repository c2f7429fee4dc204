"""The incremental index: every run folder's description, summary and points, kept in step with its files."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from rlboard.app.analytics.cache import Cache
from rlboard.app.analytics.entry import Entry
from rlboard.app.analytics.folders import FolderFinder, Found
from rlboard.app.analytics.helpers import helpers_worth_starting, start_helpers, unclaimed
from rlboard.app.analytics.members import Merges, members_of
from rlboard.app.analytics.points import CacheDamaged
from rlboard.app.analytics.runs import Run
from rlboard.app.analytics.snapshot import Catalogue, Snapshot
from rlboard.app.analytics.tracks import Growth
from rlboard.app.readers.protocol import EMPTY_SERIES, Keys, Series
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


class Index:
    """Thread-safe. Whatever needs more than one run takes a `snapshot`."""

    def __init__(
        self,
        own: Path | None,
        others: Sequence[Path] = (),
        cache: Path | None = None,
        own_cache: bool = False,
        keys: Keys | None = None,
    ) -> None:
        self._lock = threading.RLock()
        self._catalogue = Catalogue(self.series)
        self.listeners: list[Callable[[Change], None]] = []
        self._searching = threading.Lock()
        self._default_keys = keys or Keys()
        self._chosen_keys: dict[str, Keys] = {}
        self._roots: dict[str, str] = {}
        self.finder = FolderFinder(own, others, self.keys_for)
        self._cache = Cache(cache, own_cache)
        cached, self._points = self._cache.load()
        self._cached = {entry.path: entry for entry in cached}
        self._entries: dict[str, Entry] = {}
        self._ids: dict[str, str] = {}
        self._runs = self._catalogue.runs
        self._merges: Merges = {}
        self._writing: set[str] = set()
        self._annotations: dict[str, dict[str, Any]] = {}
        self._changed_at: dict[str, float] = {}
        self._unsaved = False

    def snapshot(self) -> Snapshot:
        with self._lock:
            return self._catalogue.snapshot()

    def runs(self) -> list[Run]:
        with self._lock:
            return list(self._runs.values())

    def run(self, run_id: str) -> Run:
        if run := self._runs.get(run_id):
            return run
        raise NotFound(f"there is no run {quote(run_id)}")

    def folder(self, run_id: str) -> Path:
        with self._lock:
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
        with self._lock:
            self._annotations |= annotations
            for run_id in annotations.keys() & self._entries.keys():
                self._repairing(partial(self._publish, run_id))

    def merge_code(self, merges: Merges) -> None:
        """Regroups the runs whose versions of code the user has merged, or split again."""
        with self._lock:
            changed = {(kind, name) for (kind, name, _), _ in merges.items() ^ self._merges.items()}
            self._merges = merges
            for run in self.runs():
                if ("env", run.env) in changed or ("algorithm", run.algorithm) in changed:
                    self._repairing(partial(self._publish, run.id))

    def refresh(self, run_id: str) -> None:
        """Brings one run up to date now, also one that has only just been made in the data folder."""
        with self._lock:
            if run_id in self._entries:
                self._repairing(lambda: self._update(run_id))
            elif found := self.finder.own_run(run_id):
                self._add(found)

    def root(self, run_id: str) -> Path:
        """The watched folder, or the data folder's `runs`, that a run was found under."""
        with self._lock:
            return Path(self._roots[self.run(run_id).id])

    def roots(self) -> list[tuple[Run, str]]:
        """Every run, with its root."""
        with self._lock:
            return [(run, self._roots[run.id]) for run in self._runs.values()]

    def is_run(self, path: str) -> bool:
        return path in self._ids

    def keys_for(self, *scopes: str) -> Keys:
        """For the first of these run ids and roots that has a choice; or else those given at the start."""
        choices = [*(self._chosen_keys.get(scope, Keys()) for scope in scopes), self._default_keys]
        return Keys(*(next(filter(None, field), None) for field in zip(*choices, strict=True)))

    def choose_keys(self, chosen: dict[str, Keys]) -> None:
        """By run id or root. A run is read again when it is next refreshed or searched for."""
        with self._lock:
            self._chosen_keys |= chosen

    def search(self) -> tuple[list[Found], list[str]]:
        """Folders that are new or have other files, and runs of which anything else may have changed."""
        with self._searching:
            known = self._all_entries()
            found = {each.path: each for each in self.finder.search()}
        changed = []
        for run_id, entry in known:
            now = found.get(entry.path)
            if now is None:
                with self._lock:
                    if self._entries.get(run_id) is entry:
                        self._remove(run_id)
            elif (now.reader, now.survey) == (entry.reader, entry.survey):
                del found[entry.path]
                other_keys = self._chosen_keys and entry.keys != self.keys_for(run_id, now.root)
                if other_keys or entry.is_provisional or entry.has_new_description():
                    changed.append(run_id)
        return list(found.values()), changed

    def with_new_data(self) -> list[str]:
        return [
            run_id
            for run_id, entry in self._all_entries()
            if entry.has_new_data() or self._has_gone_quiet(run_id, entry)
        ]

    def live_and_changed(self) -> list[str]:
        with self._lock:
            since = time.monotonic() - LIVE_SECONDS
            self._changed_at = {run_id: at for run_id, at in self._changed_at.items() if at > since}
            live = [(run_id, self._entries[run_id]) for run_id in self._changed_at]
        return [run_id for run_id, entry in live if entry.has_new_data() or entry.has_new_description()]

    def take_in(self, new: Iterable[Found] = (), changed: Iterable[str] = ()) -> None:
        for run_id in changed:
            self._repairing(partial(self._update, run_id, growth_is_life=True))
        for found in new:
            self._add(found)

    def scan(self, track: Callable[[list[Any]], Iterable[Any]] = iter) -> None:
        """Brings everything up to date. `track` wraps long lists of work, to show progress or stop early."""
        new, changed = self.search()
        entries = (Entry(each.path, each.reader, each.survey, self.keys_for(each.root)) for each in new)
        unread = [
            each
            for each in entries
            if each.path not in self._cached and each.path not in self._ids and each.can_be_stored()
        ]
        if helpers := helpers_worth_starting(unread):
            # Whatever is not read here is read, or reported, one folder at a time below.
            with suppress(OSError, CacheDamaged):
                self._read_with_helpers(unread, helpers, track)
        self.take_in(track(new), changed + self.with_new_data())
        with self._lock:
            for entry in self._cached.values():
                self._points.drop(entry.stored_series())
            self._cached = {}

    def save(self) -> None:
        with self._lock:
            if self._unsaved:
                self._repairing(
                    lambda: self._cache.save([*self._entries.values(), *self._cached.values()], self._points)
                )
                self._unsaved = False

    def close(self) -> None:
        with self._lock:
            self._points.close()
            self._cache.close()

    def _read_with_helpers(
        self, entries: list[Entry], count: int, track: Callable[[list[Entry]], Iterable[Entry]]
    ) -> None:
        with ExitStack() as stack:
            with self._lock:
                points = self._points
                helpers = stack.enter_context(start_helpers(entries, points, count))
            for entry in unclaimed(track(entries), helpers.folder):
                with self._lock:
                    # A repair of the cache, for another thread, starts a new store.
                    if points is not self._points:
                        return
                    entry.describe()
                    entry.read(points)
                    # Memory that is used again is much faster than new memory.
                    points.forget_remembered()
                    self._cached[entry.path], self._unsaved = entry, True
            deliveries = list(helpers.deliveries())
        with self._lock:
            if points is self._points:
                for delivery in deliveries:
                    points.adopt(delivery.points)
                    self._cached |= {entry.path: entry for entry in delivery.entries}
                    self._unsaved = True
                points.share_numbers(1)

    def _all_entries(self) -> list[tuple[str, Entry]]:
        with self._lock:
            return list(self._entries.items())

    def _add(self, found: Found) -> None:
        with self._lock:
            ids = (each for each in self.finder.possible_ids(found) if each not in self._entries)
            run_id = self._ids[found.path] = self._ids.get(found.path) or next(ids)
            self._roots[run_id] = found.root
            entry = Entry(found.path, found.reader, found.survey, self.keys_for(run_id, found.root))
            known = self._entries.get(run_id) or self._cached.pop(found.path, entry)
            self._entries[run_id] = known.carried_over(entry, self._points)
            self._repairing(lambda: self._update(run_id))

    def _update(self, run_id: str, growth_is_life: bool = False) -> None:
        """With `growth_is_life`, a run that has just written is not asked whether its process lives."""
        entry = self._entries.get(run_id)
        if entry is None:
            return
        if entry.keys != (keys := self.keys_for(run_id, self._roots[run_id])):
            self._points.drop(entry.stored_series())
            entry = self._entries[run_id] = Entry(entry.path, entry.reader, entry.survey, keys)
        is_new = entry.description is None
        # The description first: if it says finished, every point is already in the file.
        in_doubt = entry.is_provisional and (is_new or not (growth_is_life and entry.has_new_data()))
        described = (in_doubt or entry.has_new_description()) and entry.describe()
        grew, growth = is_new or entry.has_new_data(), Growth()
        if grew:
            try:
                growth = entry.read(self._points)
            except OSError as error:
                log.warning("%s could not be indexed: %s", entry.path, error)
                self._points.drop(entry.stored_series())
                entry = self._entries[run_id] = entry.blank()
                entry.describe()
                entry.index_error = f"it could not be indexed: {error}"
        if entry.is_gone():
            self._remove(run_id)
        elif described or grew or run_id not in self._runs or self._has_gone_quiet(run_id, entry):
            self._unsaved |= described or grew
            if run_id in self._runs or entry.is_provisional:
                self._changed_at[run_id] = time.monotonic()
            self._publish(
                run_id, entry.new_points(growth), growth.replaced or (is_new and run_id in self._runs)
            )

    def _publish(self, run_id: str, points: dict[str, Series] | None = None, replaced: bool = False) -> None:
        entry, before = self._entries[run_id], self._runs.get(run_id)
        (self._writing.add if entry.is_writing else self._writing.discard)(run_id)
        members = members_of(run_id, entry, self._points, self._annotations.get(run_id, {}), self._merges)
        self._catalogue.put(run_id, members)
        self._announce(Change(before, members[0].run, points or {}, replaced))

    def _has_gone_quiet(self, run_id: str, entry: Entry) -> bool:
        return run_id in self._writing and not entry.is_writing

    def _remove(self, run_id: str) -> None:
        entry = self._entries.pop(run_id)
        del self._ids[entry.path], self._roots[run_id]
        self._changed_at.pop(run_id, None)
        self._points.drop(entry.stored_series())
        self._unsaved = True
        self._writing.discard(run_id)
        if before := self._runs.get(run_id):
            self._catalogue.put(run_id, [])
            self._announce(Change(before, None))

    def _announce(self, change: Change) -> None:
        for listener in self.listeners:
            listener(change)

    def _repairing(self, action: Callable[[], T]) -> T:
        with self._lock:
            try:
                return action()
            except CacheDamaged as error:
                log.warning("the cache is damaged or gone (%s); reading the run folders again", error)
            self._points.close()
            self._points, self._cached = self._cache.empty_store(), {}
            for run_id, entry in self._all_entries():
                self._entries[run_id] = entry.blank()
                self._update(run_id)
            return action()
