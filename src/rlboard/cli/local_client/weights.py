"""`LocalClient`'s methods for weights."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from rlboard.cli.local_client.base import LocalBase, query_and_scoring, to_record
from rlboard.cli.scanning import report_skipped
from rlboard.output_files import save_weights, weights_format
from rlboard.polling import Record


class LocalWeights(LocalBase):
    """Saving weights, and the episodes that they played."""

    def download(
        self,
        run: str | None,
        path: str | os.PathLike[str],
        *,
        checkpoint: str = "best",
        format: str | None = None,
        **options: Any,
    ) -> Path:
        from rlboard.app.services.weights.best_weights import open_best_weights
        from rlboard.app.services.weights.downloads import DownloadService

        kind = weights_format(path, format)
        if run:
            weights = DownloadService(self._scanned.index).open_weights(run, checkpoint)
        else:
            report_skipped(self._scanned)
            self._project(options.get("project"))
            weights = open_best_weights(self._scanned, *query_and_scoring(options))
        if weights.warning:
            warnings.warn(weights.warning, stacklevel=2)
        if kind != "safetensors":
            exported = self._workspace.exports.convert(weights, kind)
            return save_weights(path, exported.data, exported.sha256, kind)
        with weights.file:
            return save_weights(path, weights.file.read(), weights.checkpoint.sha256 or "")

    def episodes(self, run: str, beside: str | None = None) -> Record:
        from rlboard.app.services.playback.episodes import list_episodes

        return to_record(list_episodes(self._scanned.index, run, beside))

    def trace(
        self, run: str, episode: int | Iterable[int] | None = None, episodes: int | None = None
    ) -> Record:
        from rlboard.app.services.playback.traces import NO_LIMITS

        numbers = [episode] if isinstance(episode, int) else list(episode or ())
        traces = self._scanned.traces
        traces.limits = NO_LIMITS
        return dict(msgspec.json.decode(b"".join(traces.request(run, numbers, episodes).result().json())))
