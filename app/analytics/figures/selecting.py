"""The figure that a request for curves means, whether it came to a route or to `LocalClient`."""

from collections.abc import Sequence
from typing import Literal

from rlboard.app.analytics.curves.curves import CurveOptions
from rlboard.app.analytics.curves.runs_to_draw import groups_to_draw, runs_to_draw
from rlboard.app.analytics.figures.curves import curves_figure
from rlboard.app.analytics.figures.panels import Drawn
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.figures.figure import Figure
from rlboard.figures.options import CurveStyle
from rlboard.queries import RunQuery, Scoring
from rlboard.spec.metrics import METRICS


def figure_of_selection(
    snapshot: Snapshot,
    query: RunQuery,
    scoring: Scoring,
    ids: tuple[Sequence[str], Sequence[str]],
    by: Literal["run", "config"],
    keys: Sequence[str],
    options: CurveOptions,
    style: CurveStyle,
) -> Figure:
    """The figure of `/curves`. `ids` are those of the runs and of the groups that the request names."""
    selected: Sequence[Drawn]
    if by == "run":
        selected = runs_to_draw(snapshot, query, scoring, *ids)
    else:
        # A figure may have no room for them all, so unless they are named, the best come first.
        selected = groups_to_draw(snapshot, query, scoring, *ids, best_first=not any(ids))
    keys = keys or ([scoring.rank_by] if scoring.rank_by else [])
    return curves_figure(snapshot, selected, keys, options, style)


def figure_of_run(
    snapshot: Snapshot, run: Run, keys: Sequence[str], after: int | None, style: CurveStyle
) -> Figure:
    """The figure of a run's `keys` after a step. With no keys, it has the ranked metric and then the rest."""
    usual = [key for key in (run.metric, *METRICS) if key and key in run.keys]
    members = runs_to_draw(snapshot, RunQuery(), Scoring(), [run.id], [])
    options = CurveOptions(start=None if after is None else after + 1)
    return curves_figure(snapshot, members, keys or [*usual, *sorted(run.keys)], options, style)
