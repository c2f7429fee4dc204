"""The incremental index: every run's description, summary and points, kept in step with its files.

Files are parsed outside the index's lock, by one thread at a time for each folder. Only the result is put in
place under the lock, so that a large file holds up no request but those for its own runs.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rlboard.app.index.cache import Cache
from rlboard.app.index.grouping.members import CodeMerges, members_of
from rlboard.app.index.ingest.discovery import DiscoveredFolder, FolderFinder, id_in_folder
from rlboard.app.index.ingest.folder_state import FolderState
from rlboard.app.index.ingest.key_choices import KeyChoices
from rlboard.app.index.ingest.parallel_scan import helpers_worth_starting, read_anew, start_helpers, unclaimed
from rlboard.app.index.ingest.read_new_metrics import SeriesChanges
from rlboard.app.index.ingest.run_metrics import RunMetrics
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot, SnapshotBuilder
from rlboard.app.index.storage.point_store import PointStore
from rlboard.app.index.storage.segments import CacheDamaged
from rlboard.app.readers.description import Description
from rlboard.app.readers.protocol import EMPTY_SERIES, Keys, Series
from rlboard.errors import NotFound
from rlboard.spec.validation import quote

T = TypeVar("T")
log = logging.getLogger("rlboard")

LIVE_SECONDS = 60.0
"""A run counts as live, and is checked most often, for this long after its files last changed."""
_MOST_BYTES_FOR_A_REQUEST = 8 << 20


@dataclass(frozen=True)
class RunChange:
    before: Run | None
    after: Run | None
    points: dict[str, Series] = field(default_factory=dict)
    replaced: bool = False


@dataclass(eq=False)
class _Folder:
    id: str
    """Also that of its run, if it has only one."""
    root: str
    entry: FolderState
    run_ids: list[str] = field(default_factory=list)
    is_being_read: bool = False


class _Published(NamedTuple):
    folder: _Folder
    log: RunMetrics
    about: Description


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
        self._lock = threading.Condition()
        self._catalogue = SnapshotBuilder(self.series)
        self.listeners: list[Callable[[RunChange], None]] = []
        self.is_followed = False
        """Whether a thread of its own keeps it up to date."""
        self._searching = threading.Lock()
        self.choices = KeyChoices(keys or Keys())
        self.finder = FolderFinder(own, others, self.choices)
        self._cache = Cache(cache, own_cache)
        cached, self._points = self._cache.load()
        self._cached = {entry.path: entry for entry in cached}
        self._folders: dict[str, _Folder] = {}
        """By path."""
        self._folder_ids: set[str] = set()
        self._published: dict[str, _Published] = {}
        """By run id."""
        self._runs = self._catalogue.runs
        self._merges: CodeMerges = {}
        self._writing: set[str] = set()
        self._annotations: dict[str, dict[str, Any]] = {}
        self._changed_at: dict[_Folder, float] = {}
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

    def _published_run(self, run_id: str) -> _Published:
        with self._lock:
            return self._published[self.run(run_id).id]

    def folder(self, run_id: str) -> Path:
        return Path(self._published_run(run_id).folder.entry.path)

    def root(self, run_id: str) -> Path:
        """The watched folder, or the data folder's `runs`, that a run was found under."""
        return Path(self._published_run(run_id).folder.root)

    def files(self, run_id: str) -> list[Path]:
        """Those that the run's results are read from."""
        folder, log, _ = self._published_run(run_id)
        return [Path(folder.entry.path, name) for name in log.files]

    def roots(self) -> list[tuple[Run, str]]:
        """Every run, with its root."""
        with self._lock:
            return [(run, self._published[run.id].folder.root) for run in self._runs.values()]

    def folder_states(self) -> dict[str, FolderState]:
        """What is known of each folder, by the id under which a choice of columns is kept for its runs."""
        with self._lock:
            return {folder.id: folder.entry for folder in self._folders.values()}

    def is_run(self, path: str) -> bool:
        return path in self._folders

    def keys_of(self, run_id: str) -> Keys:
        """The user's choice of columns that holds for a run."""
        return self._published_run(run_id).log.keys

    def scope_of(self, run_id: str) -> str:
        """The id under which a choice of columns is kept for a run, and for any others in its folder."""
        return self._published_run(run_id).folder.id

    def series(self, wanted: Sequence[tuple[str, str]]) -> list[Series]:
        """One for each pair of run id and key; an empty one where there is no such run or key."""

        def locate() -> tuple[PointStore, list[int | None]]:
            with self._lock:
                return self._points, [self._numbers(run_id).get(key) for run_id, key in wanted]

        def read() -> list[Series]:
            points, numbers = locate()
            found = iter(points.read([number for number in numbers if number is not None]))
            return [EMPTY_SERIES if number is None else next(found) for number in numbers]

        try:
            return read()
        except (KeyError, CacheDamaged):
            # A series was replaced meanwhile, which cannot happen under the lock; or the cache needs repair.
            return self._repairing(read)

    def export(self, run_ids: Iterable[str], folder: Path) -> tuple[list[str], dict[str, dict[str, int]]]:
        """Parquet files with every point, one of them new in `folder`; and each run's series in them."""
        return self._repairing(
            lambda: (self._points.export(folder), {run_id: self._numbers(run_id) for run_id in run_ids})
        )

    def _numbers(self, run_id: str) -> dict[str, int]:
        return self._published[run_id].log.numbers if run_id in self._published else {}

    def annotate(self, annotations: dict[str, dict[str, Any]]) -> None:
        """Names, tags and notes to show in place of a folder's own."""
        with self._lock:
            self._annotations |= annotations
            heirs = (each.run_ids[:1] for each in self._folders.values() if each.id in annotations)
            unknown = annotations.keys() - self._published.keys()
            for run_id in {*annotations, *(chain.from_iterable(heirs) if unknown else ())} - unknown:
                self._repairing(partial(self._put, run_id))

    def merge_code(self, merges: CodeMerges) -> None:
        """Regroups the runs whose versions of code the user has merged, or split again."""
        with self._lock:
            changed = {(kind, name) for (kind, name, _), _ in merges.items() ^ self._merges.items()}
            self._merges = merges
            for run in self.runs():
                if ("env", run.env) in changed or ("algorithm", run.algorithm) in changed:
                    self._repairing(partial(self._put, run.id))

    def refresh(self, run_id: str) -> None:
        """Brings one run up to date now, also one that has only just been made in the data folder."""
        if published := self._published.get(run_id):
            if not self._is_left_to_the_follower(published.folder):
                self._update(published.folder)
        elif found := self.finder.own_run(run_id):
            self._add(found)

    def _is_left_to_the_follower(self, folder: _Folder) -> bool:
        """When much has been added to another tool's files, a request gets the run as it was until then."""
        entry = folder.entry
        if not self.is_followed or entry.description.own_format or entry.keys != self._keys_for(folder):
            return False
        return entry.unread_bytes() > _MOST_BYTES_FOR_A_REQUEST

    def search(self) -> tuple[list[DiscoveredFolder], list[str]]:
        """Folders that are new or have other files, and those of which anything else may have changed."""
        with self._searching:
            known = self._idle_folders()
            found = {each.path: each for each in self.finder.search()}
        changed = []
        for folder in known:
            entry = folder.entry
            now = found.get(entry.path)
            if now is None:
                with self._reading(folder), self._lock:
                    self._remove(folder)
            elif (now.reader, now.survey) == (entry.reader, entry.survey):
                del found[entry.path]
                if (
                    entry.keys != self._keys_for(folder)
                    or entry.is_provisional
                    or entry.has_new_description()
                ):
                    changed.append(entry.path)
        return list(found.values()), changed

    def with_new_data(self) -> list[str]:
        return [
            folder.entry.path
            for folder in self._idle_folders()
            if folder.entry.has_new_data() or self._gone_quiet(folder)
        ]

    def live_and_changed(self) -> list[str]:
        with self._lock:
            since = time.monotonic() - LIVE_SECONDS
            self._changed_at = {folder: at for folder, at in self._changed_at.items() if at > since}
            live = [folder.entry for folder in self._changed_at if not folder.is_being_read]
        return [entry.path for entry in live if entry.has_new_data() or entry.has_new_description()]

    def take_in(self, new: Iterable[DiscoveredFolder] = (), changed: Iterable[str] = ()) -> None:
        """`changed` are the paths of folders."""
        for path in changed:
            if folder := self._folders.get(path):
                self._update(folder, growth_is_life=True)
        for found in new:
            self._add(found)

    def rescan_folders(self) -> None:
        self.take_in(*self.search())

    def scan(self, track: Callable[[list[Any]], Iterable[Any]] = iter) -> None:
        """Brings everything up to date. `track` wraps long lists of work, to show progress or stop early."""
        new, changed = self.search()
        entries = (FolderState(each.path, each.reader, each.survey) for each in new)
        unread = [
            each
            for each in entries
            if each.path not in self._cached and each.path not in self._folders and each.can_be_stored()
        ]
        if helpers := helpers_worth_starting(unread):
            # Whatever is not read here is read, or reported, one folder at a time below.
            with suppress(OSError, CacheDamaged):
                self._read_with_helpers(unread, helpers, track)
        self.take_in(track(new), dict.fromkeys(changed + self.with_new_data()))
        with self._lock:
            for entry in self._cached.values():
                self._points.drop(entry.stored_series())
            self._cached = {}

    def save(self) -> None:
        def save() -> None:
            entries = [folder.entry for folder in self._folders.values()]
            self._cache.save([*entries, *self._cached.values()], self._points)

        with self._lock:
            self._lock.wait_for(lambda: not any(folder.is_being_read for folder in self._folders.values()))
            if self._unsaved:
                self._repairing(save)
                self._unsaved = False

    def close(self) -> None:
        with self._lock:
            self._points.close()
            self._cache.close()

    def _read_with_helpers(
        self,
        entries: list[FolderState],
        count: int,
        track: Callable[[list[FolderState]], Iterable[FolderState]],
    ) -> None:
        points, read = self._points, []
        with start_helpers(entries, points, count) as helpers:
            for entry in unclaimed(track(entries), helpers.folder):
                read_anew(entry, points)
                read.append(entry)
            deliveries = list(helpers.deliveries())
        with self._lock:
            # A repair of the cache, for another thread, starts a new store.
            if points is self._points:
                for delivery in deliveries:
                    points.adopt(delivery.points)
                    read += delivery.entries
                self._cached, self._unsaved = self._cached | {entry.path: entry for entry in read}, True
                points.share_numbers(1)

    def _idle_folders(self) -> list[_Folder]:
        with self._lock:
            return [folder for folder in self._folders.values() if not folder.is_being_read]

    def _keys_for(self, folder: _Folder) -> Keys:
        return self.choices.by_run.get(folder.id, Keys())

    @contextmanager
    def _reading(self, folder: _Folder) -> Iterator[None]:
        """Waits until no other thread is reading the folder."""
        with self._lock:
            self._lock.wait_for(lambda: not folder.is_being_read)
            folder.is_being_read = True
        try:
            yield
        finally:
            with self._lock:
                folder.is_being_read = False
                self._lock.notify_all()

    def _add(self, found: DiscoveredFolder) -> None:
        with self._lock:
            if (folder := self._folders.get(found.path)) is None:
                folder_id = next(
                    each for each in self.finder.possible_ids(found) if each not in self._folder_ids
                )
                entry = self._cached.pop(found.path, None) or FolderState(
                    found.path, found.reader, found.survey
                )
                folder = self._folders[found.path] = _Folder(folder_id, found.root, entry)
                self._folder_ids.add(folder_id)
        self._update(folder, found)

    def _update(
        self, folder: _Folder, found: DiscoveredFolder | None = None, growth_is_life: bool = False
    ) -> None:
        with self._reading(folder):
            points = self._points
            try:
                self._read(folder, found, growth_is_life)
            except CacheDamaged as error:
                with self._lock:
                    if points is self._points:
                        self._repair(error)

    def _read(
        self, folder: _Folder, found: DiscoveredFolder | None = None, growth_is_life: bool = False
    ) -> None:
        """With `growth_is_life`, a run that has just written is not asked whether its process lives."""
        with self._lock:
            points, known, growth = self._points, folder.entry, SeriesChanges()
            if self._folders.get(known.path) is not folder:
                return
        reader, survey = (found.reader, found.survey) if found else (known.reader, known.survey)
        entry, keys, was_own = known, self._keys_for(folder), known.description.own_format
        if (reader, survey, keys) != (known.reader, known.survey, known.keys):
            entry = known.carried_over(FolderState(known.path, reader, survey, keys), growth)
        is_new = entry.last_description is None
        # The description first: if it says finished, every point is already in the file.
        may_show_life = growth_is_life and entry.description.state != "unknown"
        in_doubt = entry.is_provisional and not (may_show_life and entry.has_new_data())
        described = (in_doubt or entry.has_new_description()) and entry.describe()
        if entry.description.own_format != was_own:
            # rlboard's own files are read by other rules.
            entry.forget_tracks(growth)
        if grew := is_new or entry.has_new_data() or (described and reader == "sb3"):
            entry = _read_or_report(entry, points, growth)
        is_unpublished = bool(entry.runs) and not folder.run_ids
        if not (described or grew or is_unpublished or self._gone_quiet(folder)):
            return
        abouts = {name: entry.describe_run(each) for name, each in entry.runs.items()}
        with self._lock:
            # A repair of the cache, for another thread, has read the folder into a new store.
            if points is not self._points:
                return
            folder.entry = entry
            self._unsaved |= described or grew
            if entry.is_gone():
                self._remove(folder)
            else:
                self._publish(folder, abouts, growth)
            points.drop(growth.unused)

    def _publish(self, folder: _Folder, abouts: dict[str, Description], growth: SeriesChanges) -> None:
        if folder.run_ids or folder.entry.is_provisional:
            self._changed_at[folder] = time.monotonic()
        names = {id_in_folder(folder.id, name): name for name in abouts}
        earlier_ids, folder.run_ids = folder.run_ids, list(names)
        for run_id in set(earlier_ids) - names.keys():
            self._withdraw(run_id)
        quiet, unused = self._gone_quiet(folder), set(growth.unused)
        for run_id, name in names.items():
            before = self._published.get(run_id)
            now = self._published[run_id] = _Published(folder, folder.entry.runs[name], abouts[name])
            grown = {
                key: growth.newest[each] for key, each in now.log.numbers.items() if each in growth.newest
            }
            if grown or now != before or run_id in quiet:
                replaced = before is not None and not unused.isdisjoint(before.log.numbers.values())
                self._put(run_id, grown, replaced)

    def _put(self, run_id: str, points: dict[str, Series] | None = None, replaced: bool = False) -> None:
        (folder, run_log, about), before = self._published[run_id], self._runs.get(run_id)
        (self._writing.add if time.time() < run_log.writing_until else self._writing.discard)(run_id)
        edits = self._annotations.get(run_id)
        if edits is None and folder.id not in self._published and run_id == folder.run_ids[0]:
            # What was said of a folder's one run stays with the first, once the folder has several.
            edits = self._annotations.get(folder.id)
        members = members_of(
            run_id, folder.entry.path, run_log, about, self._points, edits or {}, self._merges
        )
        self._catalogue.put(run_id, members)
        self._announce(RunChange(before, members[0].run, points or {}, replaced))

    def _gone_quiet(self, folder: _Folder) -> set[str]:
        """Those of its runs that were taken to be training, and have not written for too long."""
        if not self._writing:
            return set()
        with self._lock:
            writing = self._writing.intersection(folder.run_ids)
            return {run_id for run_id in writing if self._published[run_id].log.writing_until <= time.time()}

    def _withdraw(self, run_id: str) -> None:
        del self._published[run_id]
        self._writing.discard(run_id)
        if before := self._runs.get(run_id):
            self._catalogue.put(run_id, [])
            self._announce(RunChange(before, None))

    def _remove(self, folder: _Folder) -> None:
        if self._folders.get(folder.entry.path) is not folder:
            return
        del self._folders[folder.entry.path]
        self._folder_ids.remove(folder.id)
        self._changed_at.pop(folder, None)
        self._points.drop(folder.entry.stored_series())
        self._unsaved = True
        for run_id in folder.run_ids:
            self._withdraw(run_id)
        folder.run_ids = []

    def _announce(self, change: RunChange) -> None:
        for listener in self.listeners:
            listener(change)

    def _repair(self, error: CacheDamaged) -> None:
        """Other threads may still be reading into the old store, so it is left to them, and not closed."""
        log.warning("the cache is damaged or gone (%s); reading the run folders again", error)
        self._points, self._cached = self._cache.empty_store(), {}
        for folder in list(self._folders.values()):
            folder.entry = folder.entry.blank()
            self._read(folder)

    def _repairing(self, action: Callable[[], T]) -> T:
        with self._lock:
            try:
                return action()
            except CacheDamaged as error:
                self._repair(error)
            return action()


def _read_or_report(entry: FolderState, points: PointStore, growth: SeriesChanges) -> FolderState:
    """If the points cannot be stored, a blank entry that says why, and that is read again next time."""
    try:
        entry.read(points, growth)
    except OSError as error:
        log.warning("%s could not be indexed: %s", entry.path, error)
        growth.unused, growth.newest = list({*growth.unused, *entry.stored_series()}), {}
        entry = entry.blank()
        entry.describe()
        entry.assemble(points, growth)
        entry.index_error = f"it could not be indexed: {error}"
    return entry
