"""`Client`'s methods for weights."""

import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rlboard.client.base import BaseClient, path_of, without_nones
from rlboard.errors import InvalidInput, TooBusy
from rlboard.output_files import save_weights, weights_format, write_output
from rlboard.polling import Record, RunRef, id_of

_TRACE_SECONDS = 600.0


class WeightMethods(BaseClient):
    """Downloading weights, and the episodes that they played."""

    def download(
        self,
        run: RunRef | None = None,
        path: str | os.PathLike[str] = ".",
        *,
        checkpoint: str | int = "best",
        format: str | None = None,
        **options: Any,
    ) -> Path:
        """Save a checkpoint of `run`, or the best weights of a task, and return the path.

        For a study's winner, give `study`.
        For a task, give `env`, and any other option that `leaderboard` takes to select and score runs.
        If `path` is a folder, the file is `best.safetensors`, or `best-2.safetensors` if that name is taken.
        With `format="onnx"`, or a `path` that ends in `.onnx`, the policy is exported as ONNX.
        With `format="sb3"`, or `.zip`, it is exported as a model of Stable-Baselines3.
        """
        kind = weights_format(path, format)
        as_export: dict[str, Any] = {} if kind == "safetensors" else {"format": kind}
        options = without_nones(options)
        if run is not None and options:
            raise InvalidInput(next(iter(options)), "cannot go with a run; give either a run or env")
        if run is None and not options:
            raise InvalidInput("run", "give either a run or env")
        if run is None and checkpoint != "best":
            raise InvalidInput("checkpoint", "goes with a run, and not with env")
        if run is None:
            response = self._get("/best", **options, **as_export)
        else:
            response = self._get(f"{path_of(run)}/checkpoints/{quote(str(checkpoint), safe='')}", **as_export)
        return save_weights(path, response.content, response.headers.get("ETag", ""), kind)

    def video(self, run: RunRef, path: str | os.PathLike[str] = "best.gif") -> Path:
        """Save a GIF of the run's best policy, and return the path."""
        write_output(Path(path), self._get(f"{path_of(run)}/video").content)
        return Path(path)

    def episodes(self, run: RunRef, beside: RunRef | None = None) -> Record:
        """List the run's test `episodes` with their returns, beside another run's, or `"none"`.

        By default that is the task's baseline, if it has one.
        """
        return dict(self._get(f"{path_of(run)}/episodes", beside=beside and id_of(beside)).json())

    def trace(
        self, run: RunRef, episode: int | Iterable[int] | None = None, episodes: int | None = None
    ) -> Record:
        """Get `rows`, one for each step of the run's test episodes, and any `warnings` about them.

        `episode` is a number from 0, or several. `episodes` is how many, from the first. The default is all.
        """
        numbers = list(episode) if isinstance(episode, Iterable) else episode
        if numbers == []:
            raise InvalidInput("episode", "is empty; name at least one")
        deadline = time.monotonic() + _TRACE_SECONDS
        while True:
            try:
                return dict(self._get(f"{path_of(run)}/trace", episode=numbers, episodes=episodes).json())
            except TooBusy:
                # The server goes on playing, and has a time limit of its own.
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)
