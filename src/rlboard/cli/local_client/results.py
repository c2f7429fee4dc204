"""`LocalClient`'s methods for results."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlboard.cli.local_client.base import LocalBase, query_and_scoring, to_record
from rlboard.cli.scanning import report_skipped
from rlboard.polling import Record


class LocalResults(LocalBase):
    """Rankings, and their tables and figures."""

    def leaderboard(self, env: str | None = None, **options: Any) -> Record:
        from rlboard.app.analytics.leaderboard import leaderboard

        snapshot = self._scanned.index.snapshot(self._project(options.get("project")))
        return to_record(leaderboard(snapshot, *query_and_scoring(options | {"env": env})))

    def plot_curves(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        width: float | None = None,
        note: bool = True,
        **options: Any,
    ) -> Path:
        from rlboard.cli.local_client.figures import figure_of_curves, save_figure

        snapshot = self._scanned.index.snapshot(self._project(options.get("project")))
        report_skipped(self._scanned)
        return save_figure(figure_of_curves(snapshot, **options), path, format, width, note)

    def plot_aggregate(
        self,
        path: str | os.PathLike[str],
        baselines: Mapping[str, Any] | None = None,
        *,
        format: str | None = None,
        width: float | None = None,
        note: bool = True,
        **options: Any,
    ) -> Path:
        from rlboard.cli.local_client.figures import figure_of_aggregate, save_figure

        snapshot = self._scanned.index.snapshot(self._project(options.get("project")))
        report_skipped(self._scanned)
        return save_figure(figure_of_aggregate(snapshot, baselines, **options), path, format, width, note)
