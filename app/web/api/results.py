"""Curves, rankings and comparisons."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from rlboard.app.analytics.aggregate.aggregate import Aggregate, Normalize, aggregate
from rlboard.app.analytics.aggregate.competitors import AggregateBy
from rlboard.app.analytics.compare import Comparison, compare
from rlboard.app.analytics.curves.curves import Curve, GroupCurve, group_curve, run_curves
from rlboard.app.analytics.curves.runs_to_draw import groups_to_draw, runs_to_draw
from rlboard.app.analytics.leaderboard import Leaderboard, RowKind, leaderboard
from rlboard.app.services.confirm import Confirmed, confirm_top
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.export import FormatQuery, records_csv
from rlboard.app.web.export_points import export_curves
from rlboard.app.web.parameters import (
    BLANK_IS_NONE,
    AcrossEnvsQuery,
    FilterQuery,
    IdempotencyKey,
    ScoringQuery,
    Text,
    ViewQuery,
    parse_baselines,
    parse_ids,
)
from rlboard.errors import InvalidInput
from rlboard.spec.run import Confirmation
from rlboard.tabular import stream_columns

router = APIRouter(tags=["results"])

MAX_CURVES = 200


@dataclass(frozen=True)
class Curves:
    curves: list[Curve] | list[GroupCurve]
    total: int
    """How many there are. JSON has the 200 newest, or with any scoring the best. CSV has all."""


@router.get("/curves", response_model=Curves)
def get_curves(
    context: ScannedContext,
    query: FilterQuery,
    scoring: ScoringQuery,
    view: ViewQuery,
    export: FormatQuery,
    runs: Text = None,
    groups: Text = None,
    by: RowKind = "run",
) -> Response:
    """For comma-separated `runs` or `groups`, or for a filter. `by=config` averages each group's seeds."""
    snapshot, view = context.workspace.index.snapshot(), view._replace(key=view.key or scoring.rank_by)
    named = parse_ids(runs or "", "runs", MAX_CURVES), parse_ids(groups or "", "groups", MAX_CURVES)
    if view.every_point and not (export.csv and by == "run"):
        raise InvalidInput("every_point", "goes with by=run and format=csv")
    most = None if export.csv else MAX_CURVES
    if by == "run":
        members = runs_to_draw(snapshot, query, scoring, *named)
        return export_curves(export, Curve, run_curves(snapshot, members[:most], view), len(members), view.x)
    wanted = groups_to_draw(snapshot, query, scoring, *named)
    curves = (group_curve(snapshot, group, view) for group in wanted[:most])
    return export_curves(export, GroupCurve, curves, len(wanted), view.x)


@router.get("/leaderboard", response_model=Leaderboard)
def get_leaderboard(
    context: ScannedContext,
    query: FilterQuery,
    scoring: ScoringQuery,
    export: FormatQuery,
    by: RowKind = "config",
    limit: Annotated[int | None, Query(ge=1, le=100_000, description="100, or all for CSV.")] = None,
) -> Response:
    """Ranks are within a task. `low` and `high` bound the mean over seeds with 95% confidence."""
    board = leaderboard(context.workspace.index.snapshot(), query, scoring, by, export.limit(limit))
    return export.respond(board, "leaderboard", lambda: records_csv(board.rows, ("rank", "env", "label")))


@router.post("/confirm", status_code=201, responses=error_docs(409))
def confirm_on_fresh_seeds(
    wanted: Confirmation,
    context: ScannedContext,
    query: FilterQuery,
    scoring: ScoringQuery,
    idempotency_key: IdempotencyKey = None,
) -> Confirmed:
    """Queues the top configurations on unused seeds. `/leaderboard?fresh=true` ranks those runs."""
    return confirm_top(context.workspace, wanted, query, scoring, idempotency_key)


@router.get("/compare", response_model=Comparison, responses=error_docs(409))
def compare_groups(
    a: str, b: str, context: ScannedContext, query: FilterQuery, scoring: ScoringQuery, export: FormatQuery
) -> Response:
    """Two groups of one task, judged as on their leaderboard. The difference is a's mean minus b's."""
    result = compare(context.workspace.index.snapshot(), query, a, b, scoring)
    return export.respond(result, "comparison", lambda: records_csv([result], ()))


@router.get("/aggregate", response_model=Aggregate)
def aggregate_environments(
    context: ScannedContext,
    query: AcrossEnvsQuery,
    scoring: ScoringQuery,
    export: FormatQuery,
    by: AggregateBy = "algorithm",
    normalize: Annotated[
        Normalize | None, BLANK_IS_NONE, Query(description="`baselines` if any are given, or else `minmax`.")
    ] = None,
    baselines: Annotated[str | None, Query(description='JSON, such as {"CartPole-v1": [22, 500]}.')] = None,
    env: Annotated[list[str] | None, Query(description="Only these; repeatable.")] = None,
    table: Annotated[
        Literal["rows", "profiles", "improvements"] | None, Query(description="Which, for CSV.")
    ] = None,
) -> Response:
    """Interquartile means, performance profiles and probabilities of improvement, over environments."""
    snapshot, table = context.workspace.index.snapshot(), export.table(table, "rows")
    envs = list(filter(None, env or ()))
    result = aggregate(snapshot, query, scoring, by, normalize, parse_baselines(baselines), envs)

    def to_csv() -> Iterator[str]:
        if table == "profiles":
            profiles = ({"label": row.label, **vars(row.profile)} for row in result.rows if row.profile)
            return stream_columns(("label", "threshold", "share", "low", "high"), profiles)
        if table == "improvements":
            return records_csv(result.improvements, ("a", "b"))
        rows = [{key: value for key, value in vars(row).items() if key != "profile"} for row in result.rows]
        return records_csv(rows, ("label",))

    return export.respond(result, f"aggregate-{table}", to_csv)
