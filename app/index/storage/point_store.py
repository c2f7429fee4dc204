"""Every point of every run: recent ones in memory, and older ones in Parquet segments read by DuckDB.

Segments never change once written. So, unlike a DuckDB file, they lock nobody out: the command line reads a
server's cache while the server goes on adding to it.
"""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from rlboard.app.index.storage.segments import COLUMNS, Buffer, CacheDamaged, Segments, new_path
from rlboard.app.readers.protocol import Series

SEGMENT_POINTS = 1 << 19
CACHED_POINTS = 1 << 21
"""Series that were read lately stay in memory, up to about 50 MB, because live charts ask again and again."""


class StoreManifest(msgspec.Struct):
    """Where a store's points are on disk. A store can be opened again from it."""

    next_id: int = 0
    counts: dict[int, int] = {}
    """The number of points in each series that is still in use."""
    segments: dict[str, list[int]] = {}
    """The ids of the series in each segment, by its path."""
    recent: str | None = None
    """The file with the points that do not yet fill a segment."""
    checksums: dict[str, int] = {}
    """The checksum of each file, by its path."""

    def is_mostly_stale(self) -> bool:
        """Whether to rebuild the index, as replaced and deleted runs leave their points in the segments."""
        return (len(self.segments) - 4) * SEGMENT_POINTS > 3 * sum(self.counts.values())

    def files(self) -> list[str]:
        return [*self.segments, *([self.recent] if self.recent else [])]


def _new_buffer() -> Buffer:
    return {name: np.empty(SEGMENT_POINTS, dtype) for name, dtype in COLUMNS.items()}


def _in_order(series: Series) -> Series:
    """Sort a series by step, and then by time.

    Points are stored as they were read. Some writers' steps go back, and several workers may log one step.
    """
    step, time = series.step, series.time
    goes_back = (step[1:] < step[:-1]) | ((step[1:] == step[:-1]) & (time[1:] < time[:-1]))
    return series.select(np.lexsort((time, step))) if goes_back.any() else series


class PointStore:
    """Append-only series of points, each with an integer id. It is thread-safe."""

    def __init__(self, folder: Path, manifest: StoreManifest | None = None) -> None:
        manifest = manifest or StoreManifest()
        self.folder, self._lock = folder, threading.Lock()
        self._next_id, self._stride = manifest.next_id, 1
        self._counts = manifest.counts
        self._segments = Segments(manifest.checksums)
        self._segments_of: dict[int, list[str]] = {}
        for path, series_ids in manifest.segments.items():
            self._note_segment(path, series_ids)
        self._recent, self._spare = _new_buffer(), _new_buffer()
        self._size = 0
        self._writer = ThreadPoolExecutor(1, "segments")
        self._writing: tuple[str, Future[None]] | None = None
        self._in_recent: set[int] = set()
        self._recent_file = manifest.recent
        self._cached: OrderedDict[int, list[Series]] = OrderedDict()
        self._cached_points = 0
        self._unsorted: set[int] = set()
        """The cached series whose order has not been checked since they grew."""
        if manifest.recent:
            columns = self._segments.read([manifest.recent])
            self._size = len(columns["series"])
            for name, values in columns.items():
                self._recent[name][: self._size] = values
            self._in_recent = set(np.unique(columns["series"]).tolist())

    def close(self) -> None:
        with self._lock:
            self._writer.shutdown()
            self._segments.close()

    def create(self) -> int:
        """Make an empty series, and return its id."""
        with self._lock:
            series_id, self._next_id = self._next_id, self._next_id + self._stride
            self._counts[series_id] = 0
            self._cached[series_id] = []
            return series_id

    def count(self, series_id: int) -> int:
        return self._counts[series_id]

    def interleave_ids(self, store_count: int) -> int:
        """Leave room between the ids of new series for those of other stores. Returns the next id."""
        with self._lock:
            self._stride = store_count
            return self._next_id

    def adopt(self, other: StoreManifest) -> None:
        """Take over the series and segments of a helper's store."""
        with self._lock:
            self._next_id = max(self._next_id, other.next_id)
            self._counts |= other.counts
            self._segments.checksums |= other.checksums
            for path, series_ids in other.segments.items():
                self._note_segment(path, series_ids)

    def drop(self, series_ids: Iterable[int]) -> None:
        with self._lock:
            for series_id in series_ids:
                self._evict(series_id)
                del self._counts[series_id]
                self._segments_of.pop(series_id, None)

    def append(self, series_id: int, points: Series) -> None:
        with self._lock:
            done, total = 0, len(points.step)
            while done < total:
                if self._size == SEGMENT_POINTS:
                    self._start_segment()
                count = min(total - done, SEGMENT_POINTS - self._size)
                slots, position = slice(self._size, self._size + count), self._counts[series_id] + done
                self._recent["series"][slots] = series_id
                self._recent["position"][slots] = np.arange(position, position + count, dtype=np.int32)
                for name, values in zip(Series._fields, points, strict=True):
                    self._recent[name][slots] = values[done : done + count]
                self._size += count
                self._in_recent.add(series_id)
                self._recent_file = None
                done += count
            self._counts[series_id] += total
            if series_id in self._cached:
                self._cached[series_id].append(points)
                self._unsorted.add(series_id)
                self._cached_points += total
                self._trim_cache()

    def read(self, series_ids: Sequence[int]) -> list[Series]:
        """Read some series, each in order of step. Raises `KeyError` for one that has been dropped.

        Series that are not cached are fetched without the lock, so that a long one holds up no other.
        """
        with self._lock:
            found = {
                series_id: self._from_cache(series_id)
                for series_id in series_ids
                if series_id in self._cached
            }
            if not (missing := sorted(set(series_ids) - found.keys())):
                return [found[series_id] for series_id in series_ids]
            locations = self._locate(missing)
        fetched = _fetch(locations, self._segments)
        with self._lock:
            for series_id, series in zip(missing, fetched, strict=True):
                if series_id not in self._cached and self._counts.get(series_id) == len(series.step):
                    self._cached[series_id] = [series]
                    self._cached_points += len(series.step)
            self._trim_cache()
        found |= zip(missing, fetched, strict=True)
        return [found[series_id] for series_id in series_ids]

    def _from_cache(self, series_id: int) -> Series:
        self._cached.move_to_end(series_id)
        pieces = self._cached[series_id]
        if len(pieces) > 1:
            pieces[:] = [Series._make(map(np.concatenate, zip(*pieces, strict=True)))]
        if series_id in self._unsorted:
            self._unsorted.remove(series_id)
            pieces[0] = _in_order(pieces[0])
        return pieces[0]

    def clear_cache(self) -> None:
        with self._lock:
            self._cached.clear()
            self._unsorted.clear()
            self._cached_points = 0

    def flush(self, all_in_segments: bool = False) -> StoreManifest:
        """Write the recent points to disk as well, and return where everything is."""
        with self._lock:
            if all_in_segments and self._size:
                self._note_segment(self._write_recent(self.folder), self._in_recent)
                self._size, self._in_recent = 0, set()
            self._finish_segment()
            if self._size and not (self._recent_file and Path(self._recent_file).exists()):
                self._recent_file = self._write_recent(self.folder)
            segments: dict[str, list[int]] = {}
            for series_id, paths in self._segments_of.items():
                for path in paths:
                    segments.setdefault(path, []).append(series_id)
            manifest = StoreManifest(self._next_id, dict(self._counts), segments, self._recent_file)
            manifest.checksums = {path: self._segments.checksums[path] for path in manifest.files()}
            return manifest

    def export(self, folder: Path) -> list[str]:
        """The paths of every segment, and of a new file in `folder` with the recent points."""
        with self._lock:
            self._finish_segment()
            paths = sorted({path for own in self._segments_of.values() for path in own})
            self._segments.check(paths)
            recent = self._write_recent(folder)
            del self._segments.checksums[recent]
            return [*paths, recent]

    def _note_segment(self, path: str, series_ids: Iterable[int]) -> None:
        for series_id in series_ids:
            if series_id in self._counts:
                self._segments_of.setdefault(series_id, []).append(path)

    def _evict(self, series_id: int) -> None:
        self._unsorted.discard(series_id)
        self._cached_points -= sum(len(piece.step) for piece in self._cached.pop(series_id, ()))

    def _trim_cache(self) -> None:
        # The last one stays even if it alone is over the limit, or a huge live run is fetched each time.
        while self._cached_points > CACHED_POINTS and len(self._cached) > 1:
            self._evict(next(iter(self._cached)))

    def _start_segment(self) -> None:
        """Swap the buffers. The full one is written on another core, while this one goes on parsing."""
        self._finish_segment()
        self._recent, self._spare = self._spare, self._recent
        path = new_path(self.folder)
        self._writing = path, self._writer.submit(self._segments.write, self._spare, SEGMENT_POINTS, path)
        self._note_segment(path, self._in_recent)
        self._size, self._in_recent = 0, set()

    def _finish_segment(self) -> None:
        """Wait for the segment that is being written.

        After a failure, such as a full disk, the points stay in their buffer and each call tries again.
        """
        if self._writing:
            path, written = self._writing
            if written.exception():
                self._segments.write(self._spare, SEGMENT_POINTS, path)
            self._writing = None

    def _write_recent(self, folder: Path) -> str:
        path = new_path(folder)
        self._segments.write(self._recent, self._size, path)
        return path

    def _locate(self, series_ids: list[int]) -> "_Locations":
        counts = [self._counts[series_id] for series_id in series_ids]
        if paths := {path for series_id in series_ids for path in self._segments_of.get(series_id, ())}:
            self._finish_segment()
        recent = None
        if not self._in_recent.isdisjoint(series_ids):
            rows = np.flatnonzero(np.isin(self._recent["series"][: self._size], series_ids))
            recent = {name: values[rows] for name, values in self._recent.items()}
        return _Locations(series_ids, counts, sorted(paths), recent)


class _Locations(NamedTuple):
    """Where some series were at one moment, which is all that it takes to fetch them without the lock."""

    series_ids: list[int]
    counts: list[int]
    segments: list[str]
    recent: Buffer | None


def _rows(locations: _Locations, files: Segments) -> Iterator[Buffer]:
    """Read the rows of some series.

    Many points come a segment at a time, since other threads stand still while DuckDB hands them over.
    """
    if locations.recent:
        yield locations.recent
    if sum(locations.counts) > SEGMENT_POINTS:
        yield from (files.read([path], locations.series_ids) for path in locations.segments)
    elif locations.segments:
        yield files.read(locations.segments, locations.series_ids)


def _fetch(locations: _Locations, files: Segments) -> list[Series]:
    starts = np.cumsum([0, *locations.counts])
    whole = {name: np.empty(starts[-1], COLUMNS[name]) for name in Series._fields}
    is_filled = np.zeros(starts[-1], bool)
    fetched = 0
    for rows in _rows(locations, files):
        # Each row says where it belongs, so the order in which DuckDB returns them does not matter.
        slots = starts[np.searchsorted(locations.series_ids, rows["series"])] + rows["position"]
        if len(slots) and not 0 <= slots.min() <= slots.max() < len(is_filled):
            raise CacheDamaged("a segment holds points that it should not")
        is_filled[slots], fetched = True, fetched + len(slots)
        for name, values in whole.items():
            values[slots] = rows[name]
    if not is_filled.all() or fetched != len(is_filled):
        raise CacheDamaged("a segment does not hold the points that it should")
    if len(locations.series_ids) == 1:
        return [_in_order(Series(**whole))]
    # Copies, or one short series that is cached would keep all the others in memory.
    parts_of = (slice(start, stop) for start, stop in pairwise(starts))
    return [_in_order(Series._make(values[part].copy() for values in whole.values())) for part in parts_of]
