"""Every point of every run, in DuckDB: recent ones in memory, and older ones in Parquet segments.

Segments never change once written. So, unlike a DuckDB file, they lock nobody out: the command line
reads a server's cache while the server goes on adding to it.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import wraps
from itertools import pairwise
from pathlib import Path
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

import msgspec
import numpy as np

from rlboard.app.index.storage.segments import COLUMNS, Buffer, CacheDamaged, Segments, new_path
from rlboard.app.readers.protocol import Series

P = ParamSpec("P")
T = TypeVar("T")

SEGMENT_POINTS = 1 << 19
REMEMBERED_POINTS = 1 << 21
"""Series that were read lately stay in memory, up to about 50 MB, because live charts ask again and again."""


class StoreManifest(msgspec.Struct):
    next_series: int = 0
    counts: dict[int, int] = {}
    """The points in each series that is still in use."""
    segments: dict[str, list[int]] = {}
    """The series in each segment."""
    recent: str | None = None
    checksums: dict[str, int] = {}
    """Of each of its files."""

    def is_mostly_stale(self) -> bool:
        """Replaced and deleted runs leave their points in segments, until the index is built again."""
        return (len(self.segments) - 4) * SEGMENT_POINTS > 3 * sum(self.counts.values())

    def files(self) -> list[str]:
        return [*self.segments, *([self.recent] if self.recent else [])]


def _new_buffer() -> Buffer:
    return {name: np.empty(SEGMENT_POINTS, dtype) for name, dtype in COLUMNS.items()}


def _in_order(series: Series) -> Series:
    """Points are stored as they were logged, and some writers' steps go back."""
    if (series.step[1:] >= series.step[:-1]).all():
        return series
    return series.select(np.lexsort((series.time, series.step)))


def _locked(method: Callable[Concatenate["PointStore", P], T]) -> Callable[Concatenate["PointStore", P], T]:
    @wraps(method)
    def locked(store: "PointStore", /, *args: P.args, **kwargs: P.kwargs) -> T:
        with store.lock:
            return method(store, *args, **kwargs)

    return locked


class PointStore:
    """Series are numbered, and only ever grow. It is thread-safe."""

    def __init__(self, folder: Path, snapshot: StoreManifest | None = None) -> None:
        snapshot = snapshot or StoreManifest()
        self.folder, self.lock = folder, threading.Lock()
        self._next_series, self._stride = snapshot.next_series, 1
        self._counts = snapshot.counts
        self._segments = Segments(snapshot.checksums)
        self._homes: dict[int, list[str]] = {}
        for path, numbers in snapshot.segments.items():
            self._note_segment(path, numbers)
        self._recent, self._spare = _new_buffer(), _new_buffer()
        self._size = 0
        self._writer = ThreadPoolExecutor(1, "segments")
        self._writing: tuple[str, Future[None]] | None = None
        self._in_recent: set[int] = set()
        self._recent_file = snapshot.recent
        self._remembered: OrderedDict[int, list[Series]] = OrderedDict()
        self._remembered_points = 0
        self._unsorted: set[int] = set()
        """Remembered series whose order has not been checked since they grew."""
        if snapshot.recent:
            columns = self._segments.read([snapshot.recent])
            self._size = len(columns["series"])
            for name, values in columns.items():
                self._recent[name][: self._size] = values
            self._in_recent = set(np.unique(columns["series"]).tolist())

    @_locked
    def close(self) -> None:
        self._writer.shutdown()
        self._segments.close()

    @_locked
    def create(self) -> int:
        number, self._next_series = self._next_series, self._next_series + self._stride
        self._counts[number] = 0
        self._remembered[number] = []
        return number

    def count(self, number: int) -> int:
        return self._counts[number]

    @_locked
    def share_numbers(self, stores: int) -> int:
        """Leaves room between new series' numbers for those of other stores. Returns the next number."""
        self._stride = stores
        return self._next_series

    @_locked
    def adopt(self, other: StoreManifest) -> None:
        self._next_series = max(self._next_series, other.next_series)
        self._counts |= other.counts
        self._segments.checksums |= other.checksums
        for path, numbers in other.segments.items():
            self._note_segment(path, numbers)

    @_locked
    def drop(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._forget(number)
            del self._counts[number]
            self._homes.pop(number, None)

    @_locked
    def append(self, number: int, points: Series) -> None:
        done, total = 0, len(points.step)
        while done < total:
            if self._size == SEGMENT_POINTS:
                self._start_segment()
            count = min(total - done, SEGMENT_POINTS - self._size)
            slots, position = slice(self._size, self._size + count), self._counts[number] + done
            self._recent["series"][slots] = number
            self._recent["position"][slots] = np.arange(position, position + count, dtype=np.int32)
            for name, values in zip(Series._fields, points, strict=True):
                self._recent[name][slots] = values[done : done + count]
            self._size += count
            self._in_recent.add(number)
            self._recent_file = None
            done += count
        self._counts[number] += total
        if number in self._remembered:
            self._remembered[number].append(points)
            self._unsorted.add(number)
            self._remembered_points += total
            self._trim_memory()

    def read(self, numbers: Sequence[int]) -> list[Series]:
        """In order of step. Raises `KeyError` for one that has been dropped.

        Those that are not in memory are fetched without the lock, so that a long one holds up no other.
        """
        with self.lock:
            found = {number: self._recall(number) for number in numbers if number in self._remembered}
            if not (missing := sorted(set(numbers) - found.keys())):
                return [found[number] for number in numbers]
            whereabouts = self._whereabouts(missing)
        fetched = _fetch(whereabouts, self._segments)
        with self.lock:
            for number, series in zip(missing, fetched, strict=True):
                if number not in self._remembered and self._counts.get(number) == len(series.step):
                    self._remembered[number] = [series]
                    self._remembered_points += len(series.step)
            self._trim_memory()
        found |= zip(missing, fetched, strict=True)
        return [found[number] for number in numbers]

    def _recall(self, number: int) -> Series:
        self._remembered.move_to_end(number)
        pieces = self._remembered[number]
        if len(pieces) > 1:
            pieces[:] = [Series._make(map(np.concatenate, zip(*pieces, strict=True)))]
        if number in self._unsorted:
            self._unsorted.remove(number)
            pieces[0] = _in_order(pieces[0])
        return pieces[0]

    @_locked
    def forget_remembered(self) -> None:
        self._remembered.clear()
        self._unsorted.clear()
        self._remembered_points = 0

    @_locked
    def snapshot(self, all_in_segments: bool = False) -> StoreManifest:
        """Puts the recent points on disk as well, and says where everything is."""
        if all_in_segments and self._size:
            self._note_segment(self._write_recent(self.folder), self._in_recent)
            self._size, self._in_recent = 0, set()
        self._finish_segment()
        if self._size and not (self._recent_file and Path(self._recent_file).exists()):
            self._recent_file = self._write_recent(self.folder)
        segments: dict[str, list[int]] = {}
        for number, paths in self._homes.items():
            for path in paths:
                segments.setdefault(path, []).append(number)
        snapshot = StoreManifest(self._next_series, dict(self._counts), segments, self._recent_file)
        snapshot.checksums = {path: self._segments.checksums[path] for path in snapshot.files()}
        return snapshot

    @_locked
    def export(self, folder: Path) -> list[str]:
        """Every segment, and the recent points as a file in `folder`."""
        self._finish_segment()
        paths = sorted({path for homes in self._homes.values() for path in homes})
        self._segments.check(paths)
        recent = self._write_recent(folder)
        del self._segments.checksums[recent]
        return [*paths, recent]

    def _note_segment(self, path: str, numbers: Iterable[int]) -> None:
        for number in numbers:
            if number in self._counts:
                self._homes.setdefault(number, []).append(path)

    def _forget(self, number: int) -> None:
        self._unsorted.discard(number)
        self._remembered_points -= sum(len(piece.step) for piece in self._remembered.pop(number, ()))

    def _trim_memory(self) -> None:
        # The last one stays even if it alone is over the limit, or a huge live run is fetched each time.
        while self._remembered_points > REMEMBERED_POINTS and len(self._remembered) > 1:
            self._forget(next(iter(self._remembered)))

    def _start_segment(self) -> None:
        """Swaps the buffers. The full one is written on another core, while this one goes on parsing."""
        self._finish_segment()
        self._recent, self._spare = self._spare, self._recent
        path = new_path(self.folder)
        self._writing = path, self._writer.submit(self._segments.write, self._spare, SEGMENT_POINTS, path)
        self._note_segment(path, self._in_recent)
        self._size, self._in_recent = 0, set()

    def _finish_segment(self) -> None:
        """After a failure, such as a full disk, the points stay in their buffer and each call tries again."""
        if self._writing:
            path, written = self._writing
            if written.exception():
                self._segments.write(self._spare, SEGMENT_POINTS, path)
            self._writing = None

    def _write_recent(self, folder: Path) -> str:
        path = new_path(folder)
        self._segments.write(self._recent, self._size, path)
        return path

    def _whereabouts(self, numbers: list[int]) -> "_Whereabouts":
        counts = [self._counts[number] for number in numbers]
        if paths := {path for number in numbers for path in self._homes.get(number, ())}:
            self._finish_segment()
        recent = None
        if not self._in_recent.isdisjoint(numbers):
            rows = np.flatnonzero(np.isin(self._recent["series"][: self._size], numbers))
            recent = {name: values[rows] for name, values in self._recent.items()}
        return _Whereabouts(numbers, counts, sorted(paths), recent)


class _Whereabouts(NamedTuple):
    """All that it takes to fetch some series as they were at one moment."""

    numbers: list[int]
    counts: list[int]
    segments: list[str]
    recent: Buffer | None


def _rows(where: _Whereabouts, files: Segments) -> Iterator[Buffer]:
    """Many points come a segment at a time, since other threads stand still while DuckDB hands them over."""
    if where.recent:
        yield where.recent
    if sum(where.counts) > SEGMENT_POINTS:
        yield from (files.read([path], where.numbers) for path in where.segments)
    elif where.segments:
        yield files.read(where.segments, where.numbers)


def _fetch(where: _Whereabouts, files: Segments) -> list[Series]:
    starts = np.cumsum([0, *where.counts])
    whole = {name: np.empty(starts[-1], COLUMNS[name]) for name in Series._fields}
    is_filled = np.zeros(starts[-1], bool)
    fetched = 0
    for rows in _rows(where, files):
        # Each row says where it belongs, so the order in which DuckDB returns them does not matter.
        slots = starts[np.searchsorted(where.numbers, rows["series"])] + rows["position"]
        if len(slots) and not 0 <= slots.min() <= slots.max() < len(is_filled):
            raise CacheDamaged("a segment holds points that it should not")
        is_filled[slots], fetched = True, fetched + len(slots)
        for name, values in whole.items():
            values[slots] = rows[name]
    if not is_filled.all() or fetched != len(is_filled):
        raise CacheDamaged("a segment does not hold the points that it should")
    if len(where.numbers) == 1:
        return [_in_order(Series(**whole))]
    # Copies, or one short series that is remembered would keep all the others in memory.
    parts_of = (slice(start, stop) for start, stop in pairwise(starts))
    return [_in_order(Series._make(values[part].copy() for values in whole.values())) for part in parts_of]
