"""`Client`'s methods for results."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rlboard.client.base import BaseClient, to_json_value, without_nones
from rlboard.errors import InvalidInput, NotFound
from rlboard.figures.options import NOTHING_DRAWN, PANELS_HEADER, figure_format
from rlboard.output_files import report_target, write_output
from rlboard.polling import Record, RunRef, id_of


class ResultMethods(BaseClient):
    """Rankings, comparisons, SQL, and their tables and figures."""

    def leaderboard(self, env: str | None = None, **options: Any) -> Record:
        """Rank configurations or runs, with a board and a headline for each task.

        Returns `{"rows": [...], "boards": [...], "warnings": [...]}`. The options are the filters of `runs`;
        `score`, `rank_by`, `goal`, `budget` and `window`; and `by` and `limit`.
        """
        return dict(self._get("/leaderboard", env=env, **options).json())

    def compare(self, a: str, b: str, **options: Any) -> Record:
        """Compare two groups of one task: a's lead over b, its interval and the verdict."""
        return dict(self._get("/compare", a=a, b=b, **options).json())

    def aggregate(self, baselines: Mapping[str, Any] | None = None, **options: Any) -> Record:
        """Aggregate scores over environments. `baselines` gives each the two scores that become 0 and 1."""
        if baselines is not None:
            encoded = json.dumps(baselines, default=to_json_value)
            options = {"normalize": "baselines", "baselines": encoded} | options
        return dict(self._get("/aggregate", **options).json())

    def plot_curves(
        self,
        path: str | os.PathLike[str],
        runs: RunRef | Iterable[RunRef] = (),
        *,
        groups: str | Iterable[str] = (),
        key: str | Iterable[str] = (),
        labels: Mapping[str, str] | None = None,
        format: str | None = None,
        width: float | None = None,
        note: bool = True,
        **options: Any,
    ) -> Path:
        """Save learning curves as SVG or PDF, with a panel for each task and `key`, and return the path.

        `labels` renames runs or groups, by id. The options are the filters of `runs`, and `by`, `seeds`,
        `smoothing`, `x`, `y`, `start`, `end`, `y_min`, `y_max` and `points`. `width` is in inches, 3.3 by
        default. `note=False` leaves out the sentences under the legend. With nothing to draw, it warns of
        the reason and raises `NotFound`.
        """
        named = [runs] if isinstance(runs, str | dict) else runs
        query = {
            "runs": ",".join(map(id_of, named)) or None,
            "groups": (groups if isinstance(groups, str) else ",".join(groups)) or None,
            "key": key if isinstance(key, str) else list(key),
            "label": [f"{id_}={name}" for id_, name in (labels or {}).items()],
        }
        return self._save_figure("/curves", path, format, query | {"width": width, "note": note} | options)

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
        """Save the figure of `aggregate` as SVG or PDF. With `table`, it has only that panel."""
        encoded = None if baselines is None else json.dumps(baselines, default=to_json_value)
        return self._save_figure(
            "/aggregate", path, format, {"baselines": encoded, "width": width, "note": note} | options
        )

    def _save_figure(
        self, route: str, path: str | os.PathLike[str], format: str | None, query: Mapping[str, Any]
    ) -> Path:
        response = self._get(route, format=figure_format(path, format), **query)
        if response.headers.get(PANELS_HEADER) == "0":
            raise NotFound(NOTHING_DRAWN)
        write_output(Path(path), response.content)
        return Path(path)

    def report(
        self,
        path: str | os.PathLike[str],
        runs: RunRef | Iterable[RunRef] | None = None,
        *,
        groups: str | Iterable[str] = (),
        paths: bool = False,
        **options: Any,
    ) -> Path:
        """Save a report as one HTML file that needs no server and no network, and return the path.

        The options are the filters and scoring of `leaderboard`, such as `project` or `study`. `runs` or
        `groups` choose among what those select. `paths=True` keeps the names of folders in the file.
        """
        target = report_target(path)
        ids = list(map(id_of, [runs] if isinstance(runs, str | dict) else runs or ()))
        if runs is not None and not ids:
            raise InvalidInput("runs", "is empty; leave it out for a report of every run that matches")
        chosen = {
            "runs": ",".join(ids) or None,
            "groups": (groups if isinstance(groups, str) else ",".join(groups)) or None,
        }
        write_output(target, self._get("/report", paths=paths, **chosen, **options).content)
        return target

    def sql(self, query: str, **filters: Any) -> Record:
        """Query the runs that match. Returns `{"columns": [...], "rows": [[...]], "truncated": False}`."""
        return dict(
            self._request("POST", "/sql", json={"query": query}, params=without_nones(filters)).json()
        )

    def export_table(self, route: str, format: str = "markdown", **options: Any) -> str:
        """Get a table as the text of `markdown`, `latex` or `csv`.

        `route` is one that gives a table, such as `"leaderboard"`, `"compare"`, `"aggregate"`, `"runs"` or
        `f"studies/{study_id}"`. The options are that route's.
        """
        if format not in ("markdown", "latex", "csv"):
            raise InvalidInput("format", f"should be markdown, latex or csv, got {format!r}")
        if isinstance(options.get("baselines"), Mapping):
            options["baselines"] = json.dumps(options["baselines"], default=to_json_value)
        return self._get("/" + quote(route.strip("/")), format=format, **options).text
