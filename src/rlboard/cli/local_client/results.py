"""`LocalClient`'s methods for results."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlboard.app.index.snapshot import Snapshot
from rlboard.cli.local_client.base import LocalBase, query_and_scoring, to_record
from rlboard.cli.scanning import report_skipped
from rlboard.errors import InvalidInput
from rlboard.polling import Record


class LocalResults(LocalBase):
    """Rankings, and their tables and figures."""

    def _snapshot(self, options: Mapping[str, Any]) -> Snapshot:
        """The runs of the options' project, after telling of any files that were skipped."""
        snapshot = self._scanned.index.snapshot(self._project(options.get("project")))
        report_skipped(self._scanned)
        return snapshot

    def leaderboard(self, env: str | None = None, **options: Any) -> Record:
        from rlboard.app.analytics.leaderboard import leaderboard
        from rlboard.app.analytics.ranking.criteria import as_the_study_scored

        snapshot = self._scanned.index.snapshot(self._project(options.get("project")))
        query, scoring = query_and_scoring(options | {"env": env})
        return to_record(leaderboard(snapshot, query, as_the_study_scored(snapshot, query, scoring)))

    def aggregate(self, baselines: Mapping[str, Any] | None = None, **options: Any) -> Record:
        from rlboard.cli.local_client.tables import aggregate_of

        result, _ = aggregate_of(self._snapshot(options), options | {"baselines": baselines})
        return to_record(result)

    def export_table(self, route: str, format: str = "markdown", **options: Any) -> str:
        from rlboard.cli.local_client.tables import ROUTES
        from rlboard.tables.formats import TABLE_FORMATS

        if route not in ROUTES:
            raise InvalidInput("route", f"with no server, should be one of {', '.join(ROUTES)}")
        if format not in ("csv", *TABLE_FORMATS):
            raise InvalidInput("format", f"should be markdown, latex or csv, got {format!r}")
        lines, tables = ROUTES[route](self._snapshot(options), format, options)
        return "".join(lines) if format == "csv" else TABLE_FORMATS[format].render(tables)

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

        snapshot = self._snapshot(options)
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

        snapshot = self._snapshot(options)
        return save_figure(figure_of_aggregate(snapshot, baselines, **options), path, format, width, note)
