"""GIFs of runs' best policies, made on demand by a child process and kept in the cache.

Drawing runs an environment's code and a graphics driver. Neither may harm the server or a run.
"""

import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

from rlboard.app.index.index import Index
from rlboard.app.services.children.child_processes import LONGEST_CAUSE, ChildProcesses
from rlboard.app.services.disk.file_cache import FileCache
from rlboard.app.services.weights.downloads import DownloadService, OpenWeights
from rlboard.credentials import credentials_in, hide_in_text
from rlboard.errors import RlboardError, TooBusy, WrongState
from rlboard.rundir.credentials import private_env_kwargs
from rlboard.rundir.grants import is_granted, latest_config
from rlboard.rundir.layout import DataFolder
from rlboard.spec.env_spec import EnvSpec

TIME_LIMIT_SECONDS = 300.0
FAILURE_SECONDS = 120.0
MAX_CACHE_BYTES = 256 << 20
MAX_WAITING = 8
_CACHE_VERSION = 1
"""Increase this when the same weights would give a different GIF than before."""


def video_name(weights: OpenWeights) -> str:
    """Name the video of these weights, for the cache and for its ETag."""
    return f"{(weights.checkpoint.sha256 or '')[:40]}-{_CACHE_VERSION}"


def _is_whole_gif(data: bytes) -> bool:
    return data.startswith(b"GIF8") and data.endswith(b";")


def _last_line(output: IO[bytes]) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - LONGEST_CAUSE))
    return output.read().decode(errors="replace").strip().rpartition("\n")[2]


class VideoService:
    """Makes one video at a time. Nothing is started or written until a video is asked for."""

    def __init__(
        self,
        index: Index,
        folder: Path,
        imports: Sequence[str] = (),
        time_limit: float = TIME_LIMIT_SECONDS,
        max_bytes: int = MAX_CACHE_BYTES,
        data: DataFolder | None = None,
    ) -> None:
        self._data = data
        self._index, self._imports, self._time_limit = index, imports, time_limit
        self._cache = FileCache(folder, max_bytes, _is_whole_gif)
        self._executor = ThreadPoolExecutor(1, "video")
        self._lock = threading.Lock()
        self._pending: dict[str, Future[bytes]] = {}
        self._failures: dict[str, tuple[float, str]] = {}
        self._children = ChildProcesses("rlboard.trainer.playing.video_process", "video")

    def open_weights(self, run_id: str) -> OpenWeights:
        """Open the run's best weights. Refuses a run whose weights rlboard cannot play."""
        self._index.refresh(run_id)
        if not (run := self._index.run(run_id)).can.play:
            raise WrongState(
                f"run {run_id} has no video: rlboard did not train it (its source is {run.source})"
            )
        return DownloadService(self._index).open_weights(run_id)

    def request(self, weights: OpenWeights) -> Future[bytes]:
        """Return a future for the GIF at once. All callers share one future, so none may cancel it."""
        name = video_name(weights)
        variables = self._variables_for(self._index.folder(weights.run_id))
        with self._lock:
            if name in self._pending:
                return self._pending[name]
            if gif := self._cache.get(f"{name}.gif"):
                ready: Future[bytes] = Future()
                ready.set_result(gif)
                return ready
            now = time.monotonic()
            self._failures = {video: failure for video, failure in self._failures.items() if failure[0] > now}
            if name in self._failures:
                raise WrongState(self._failures[name][1])
            self._children.check_open()
            if len(self._pending) > MAX_WAITING:
                raise TooBusy(f"video: too many are waiting (the limit is {MAX_WAITING}); try again shortly")
            # A descriptor of its own, since the run may prune the checkpoint before its turn comes.
            self._pending[name] = self._executor.submit(
                self._make, name, os.dup(weights.file.fileno()), variables
            )
            return self._pending[name]

    def _variables_for(self, folder: Path) -> dict[str, Any]:
        """What the child needs to know of the run's environment, and cannot take from its weights."""
        variables = {"PRIVATE_ENV_KWARGS": private_env_kwargs(folder)}
        with suppress(RlboardError):
            env = EnvSpec.of_run(latest_config(folder))
            if self._data and is_granted(self._data, env):
                variables["GRANTED_ENV"] = asdict(env)
        return variables

    def close(self) -> None:
        with self._lock:
            self._children.close()
        self._executor.shutdown()

    def _make(self, name: str, weights: int, variables: dict[str, Any]) -> bytes:
        try:
            gif = self._record(weights, variables)
            self._cache.add({f"{name}.gif": gif})
            return gif
        except (WrongState, OSError) as error:
            cause = hide_in_text(f"no video could be made: {error}", credentials_in(variables))
            with self._lock:
                self._failures[name] = time.monotonic() + FAILURE_SECONDS, cause
            raise WrongState(cause) from error
        finally:
            os.close(weights)
            with self._lock:
                del self._pending[name]

    def _record(self, weights: int, variables: dict[str, Any]) -> bytes:
        """Run the child process, and return its GIF or raise its failure."""
        encoded = {name: json.dumps(value) for name, value in variables.items()} | {"LP_NUM_THREADS": "1"}
        with tempfile.TemporaryFile() as output:
            try:
                result = self._children.run([weights], self._time_limit, self._imports, encoded, output)
            except subprocess.TimeoutExpired:
                advice = "download the weights, and use rlboard record"
                raise WrongState(f"it took more than {self._time_limit:g} s; {advice}") from None
            if result.status == 0 and _is_whole_gif(result.answer):
                return result.answer
            self._children.check_open()
            said = f"; its last output was: {line}" if (line := _last_line(output)) else ""
            raise WrongState(result.cause or f"drawing crashed its process ({result.how_it_ended}){said}")
