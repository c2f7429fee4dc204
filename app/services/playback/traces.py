"""Traces of runs' test episodes, played on demand by a child process and kept in the cache."""

import hashlib
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, NamedTuple

import msgspec

import rlboard
from rlboard.app.index.index import Index
from rlboard.app.index.runs import Run
from rlboard.app.services.disk.file_cache import FileCache
from rlboard.app.services.playback.episodes import episode_count, playable_run, stored_episodes
from rlboard.app.services.playback.trace_player import TracePlayer
from rlboard.app.services.playback.trace_table import Trace
from rlboard.app.services.weights.downloads import DownloadService
from rlboard.credentials import credentials_in, hide_in_text
from rlboard.errors import InvalidInput, TooBusy, WrongState
from rlboard.rundir.episodes import EpisodeRecord
from rlboard.rundir.grants import latest_config
from rlboard.rundir.layout import DataFolder
from rlboard.spec.env_trust import UNTRUSTED
from rlboard.traces import PlayRequest, TracedEpisode

MAX_CACHE_BYTES = 256 << 20
MAX_WAITING = 8
FAILURE_SECONDS = 10.0
"""A failure is repeated for this long without playing, so that a client that was told to wait gets it."""
_AT_ONCE = 2
"""A run and the one beside it."""
_SPARE_SECONDS = 2.0
_CACHE_VERSION = 1
"""Increase this when the same run would give a different trace than before."""


class TraceLimits(NamedTuple):
    """What one trace may take. None is no limit."""

    seconds: float | None = 300.0
    values: int | None = 5_000_000


NO_LIMITS = TraceLimits(None, None)


def wanted_episodes(count: int, numbers: Sequence[int], first: int | None) -> list[int]:
    """The numbers of the episodes that a request means, of a test with `count`. By default they are all."""
    if numbers and first is not None:
        raise InvalidInput("episodes", "cannot go with episode; give either the numbers or how many")
    if first is not None and not 1 <= first <= count:
        raise InvalidInput("episodes", f"should be from 1 to {count:,}, as the test has so many; got {first}")
    if wrong := [number for number in numbers if not 0 <= number < count]:
        raise InvalidInput("episode", f"should be from 0 to {count - 1:,}, got {wrong[0]}")
    return sorted(set(numbers)) if numbers else list(range(first or count))


@dataclass(frozen=True)
class _Job:
    """One request for a trace."""

    run: Run
    name: str
    """Names everything that decides what is played, and so the episodes' files in the cache."""
    request: PlayRequest
    stored: list[EpisodeRecord]
    weights: IO[bytes] | None
    step: int | None

    @property
    def key(self) -> tuple[object, ...]:
        return self.run.id, self.name, *self.request.wanted

    def trace(self, episodes: Sequence[TracedEpisode]) -> Trace:
        return Trace.of(self.run, self.step, episodes, self.stored)


class TraceService:
    """Nothing is started or written until a trace is asked for."""

    def __init__(self, index: Index, data: DataFolder, imports: Sequence[str] = ()) -> None:
        self._index, self._data, self._imports = index, data, list(imports)
        self.limits = TraceLimits()
        self._cache = FileCache(data.cache / "traces", MAX_CACHE_BYTES)
        self._player, self._executor = TracePlayer(), ThreadPoolExecutor(_AT_ONCE, "trace")
        self._lock = threading.Lock()
        self._pending: dict[tuple[object, ...], Future[Trace]] = {}
        self._failures: dict[tuple[object, ...], tuple[float, str]] = {}

    def close(self) -> None:
        with self._lock:
            self._player.close()
        self._executor.shutdown()

    def request(self, run_id: str, numbers: Sequence[int] = (), first: int | None = None) -> Future[Trace]:
        """Return a future for the trace at once. Callers may share one future, so none may cancel it."""
        with ExitStack() as open_files:
            job = self._job(playable_run(self._index, run_id), numbers, first, open_files)
            if cached := self._cached(job):
                ready: Future[Trace] = Future()
                ready.set_result(cached)
                return ready
            with self._lock:
                if job.key not in self._pending:
                    self._check_can_start(job)
                    # The weights stay open, since the run may prune them before their turn comes.
                    self._pending[job.key] = self._executor.submit(self._make, job, open_files.pop_all())
                return self._pending[job.key]

    def _job(self, run: Run, numbers: Sequence[int], first: int | None, open_files: ExitStack) -> _Job:
        wanted = wanted_episodes(episode_count(run), numbers, first)
        folder = self._index.folder(run.id)
        config = latest_config(folder).model_dump(mode="json")
        if not self._data.holds(folder):
            # No submission has checked which files they name.
            UNTRUSTED.check_values("evaluation.test_options", run.evaluation.get("test_options"))
        weights = DownloadService(self._index).open_weights(run.id) if run.best else None
        stored = stored_episodes(self._index, run)
        request = PlayRequest(
            data=str(self._data.path),
            config=config,
            imports=self._imports,
            wanted=wanted,
            test_episodes=episode_count(run),
            longest=max((episode.length for episode in stored), default=0),
            max_values=self.limits.values,
            spare_seconds=_SPARE_SECONDS,
            in_twin=run.env_backend == "twin",
        )
        checksum, step = (weights.checkpoint.sha256, weights.checkpoint.step) if weights else (None, None)
        decisive = [_CACHE_VERSION, rlboard.__version__, config, checksum, request.longest, request.in_twin]
        name = hashlib.sha256(msgspec.json.encode(decisive)).hexdigest()[:40]
        return _Job(
            run, name, request, stored, open_files.enter_context(weights.file) if weights else None, step
        )

    def _check_can_start(self, job: _Job) -> None:
        now = time.monotonic()
        self._failures = {key: failure for key, failure in self._failures.items() if failure[0] > now}
        if job.key in self._failures:
            raise WrongState(self._failures[job.key][1])
        self._player.check_open()
        if len(self._pending) >= MAX_WAITING:
            raise TooBusy(f"trace: too many are waiting (the limit is {MAX_WAITING}); try again shortly")

    def _cached(self, job: _Job) -> Trace | None:
        """The trace, if the cache has all of its episodes and they are within the limit."""
        episodes, values = [], 0
        for number in job.request.wanted:
            if not (stored := self._cache.get(f"{job.name}-{number}")):
                return None
            episodes.append(msgspec.json.decode(stored, type=TracedEpisode))
            values += episodes[-1].values
            if self.limits.values is not None and values > self.limits.values:
                return None
        return job.trace(episodes)

    def _play(self, job: _Job) -> Trace:
        lines = self._player.play(job.request, job.weights, self.limits.seconds)
        episodes = [msgspec.json.decode(line, type=TracedEpisode) for line in lines]
        names = (f"{job.name}-{episode.episode}" for episode in episodes)
        self._cache.add(dict(zip(names, lines, strict=True)))
        wanted = set(job.request.wanted)
        return job.trace([episode for episode in episodes if episode.episode in wanted])

    def _make(self, job: _Job, open_files: ExitStack) -> Trace:
        try:
            with open_files:
                # While it waited, another job may have played its episodes.
                return self._cached(job) or self._play(job)
        except (WrongState, OSError, msgspec.MsgspecError) as error:
            secrets = credentials_in(job.request.config)
            cause = hide_in_text(f"no trace of {job.run.name} could be made: {error}", secrets)
            with self._lock:
                self._failures[job.key] = time.monotonic() + FAILURE_SECONDS, cause
            raise WrongState(cause) from error
        finally:
            with self._lock:
                del self._pending[job.key]
