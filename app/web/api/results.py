"""Routes for results: learning curves, leaderboards, comparisons and aggregates."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Response
from msgspec import to_builtins

from rlboard.app.analytics.aggregate.aggregate import Aggregate, aggregate, parse_baselines
from rlboard.app.analytics.aggregate.competitors import AggregateBy
from rlboard.app.analytics.compare import Comparison, compare
from rlboard.app.analytics.curves.curves import Curve, GroupCurve, group_curve, run_curves
from rlboard.app.analytics.curves.runs_to_draw import groups_to_draw, runs_to_draw
from rlboard.app.analytics.exports import AggregatePart, aggregate_csv, table_of_comparison
from rlboard.app.analytics.figures.aggregate import aggregate_figure
from rlboard.app.analytics.figures.selecting import figure_of_selection
from rlboard.app.analytics.leaderboard import Leaderboard, RowKind, leaderboard
from rlboard.app.analytics.projects import mixing_warnings
from rlboard.app.analytics.ranking.criteria import as_the_study_scored
from rlboard.app.services.studies.confirm import Confirmed, confirm_top
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.export import FormatQuery
from rlboard.app.web.export_figures import (
    CurveStyleQuery,
    FigureExport,
    FigureFormatQuery,
)
from rlboard.app.web.export_points import export_curves
from rlboard.app.web.parameters import (
    BLANK_IS_NONE,
    AcrossEnvsQuery,
    CurveKeysQuery,
    CurveQuery,
    FilterQuery,
    IdempotencyKey,
    ScoringQuery,
    Text,
    parse_ids,
)
from rlboard.app.web.project_hints import WARNING_HEADER, as_header
from rlboard.errors import InvalidInput
from rlboard.queries import Normalize, default_normalize
from rlboard.spec.run import Confirmation
from rlboard.tables.aggregate import aggregate_table
from rlboard.tables.leaderboard import leaderboard_tables
from rlboard.tables.table import Table

router = APIRouter(tags=["results"])

MAX_CURVES = 200


@dataclass(frozen=True)
class CurveList:
    """Learning curves, of runs or of groups."""

    curves: list[Curve] | list[GroupCurve]
    total: int
    """How many curves match. JSON has the 200 newest, or the best if scoring is given. CSV has all."""


@router.get("/curves", response_model=CurveList)
def get_curves(
    context: ScannedContext,
    query: FilterQuery,
    scoring: ScoringQuery,
    keys: CurveKeysQuery,
    options: CurveQuery,
    export: FigureFormatQuery,
    style: CurveStyleQuery,
    runs: Text = None,
    groups: Text = None,
    by: RowKind = "run",
) -> Response:
    """Get learning curves for comma-separated `runs` or `groups`, or for the runs that match a filter.

    With `by=config`, each curve is the mean over a configuration's seeds.

    `points` thins each curve, and `start` and `end` bound its steps. With `x=time` they are seconds, and each
    point also has `seconds`.

    `format=svg` or `pdf` draws them, with a panel for each task and each `key`.
    """
    snapshot = context.workspace.index.snapshot(query.project)
    options = options._replace(key=options.key or scoring.rank_by)
    ids = parse_ids(runs or "", "runs", MAX_CURVES), parse_ids(groups or "", "groups", MAX_CURVES)
    if options.every_point and (isinstance(export, FigureExport) or not export.csv or by != "run"):
        raise InvalidInput("every_point", "goes with by=run and format=csv")
    if isinstance(export, FigureExport):
        return export.respond(
            figure_of_selection(snapshot, query, scoring, ids, by, keys, options, style), "curves"
        )
    if len(keys) > 1:
        raise InvalidInput(
            "key", f"takes one value, and got {len(keys)}; several go with format=svg or format=pdf"
        )
    limit = None if export.csv else MAX_CURVES
    if by == "run":
        members = runs_to_draw(snapshot, query, scoring, *ids)
        lines = run_curves(snapshot, members[:limit], options)
        return export_curves(export, Curve, lines, len(members), options.x)
    selected = groups_to_draw(snapshot, query, scoring, *ids)
    curves = (group_curve(snapshot, group, options) for group in selected[:limit])
    response = export_curves(export, GroupCurve, curves, len(selected), options.x)
    if pooled := [group for group in selected[:limit] if len(group.projects) > 1]:
        warnings = mixing_warnings(pooled, lambda group: snapshot.label(group.first.run))
        response.headers[WARNING_HEADER] = as_header(" ".join(warnings))
    return response


@router.get("/leaderboard", response_model=Leaderboard)
def get_leaderboard(
    context: ScannedContext,
    query: FilterQuery,
    scoring: ScoringQuery,
    export: FormatQuery,
    by: RowKind = "config",
    limit: Annotated[int | None, Query(ge=1, le=100_000, description="100, or all for CSV.")] = None,
) -> Response:
    """Rank configurations or runs within each task.

    `low` and `high` are the 95% confidence interval of the mean over seeds.
    """
    snapshot = context.workspace.index.snapshot(query.project)
    scoring = as_the_study_scored(snapshot, query, scoring)
    board = leaderboard(snapshot, query, scoring, by, export.limit(limit))
    return export.respond_records(
        board,
        "leaderboard",
        board.rows,
        "rank",
        "env",
        "label",
        to_tables=lambda: leaderboard_tables(to_builtins(board), scoring, by),
    )


@router.post("/confirm", status_code=201, responses=error_docs(409))
def confirm_on_fresh_seeds(
    body: Confirmation,
    context: ScannedContext,
    query: FilterQuery,
    scoring: ScoringQuery,
    idempotency_key: IdempotencyKey = None,
) -> Confirmed:
    """Queue the top configurations on unused seeds. `/leaderboard?fresh=true` ranks those runs.

    This starts a study. The same request again takes its next look, and gets 409 after the last.
    """
    return confirm_top(context.workspace, body, query, scoring, idempotency_key)


@router.get("/compare", response_model=Comparison, responses=error_docs(409))
def compare_groups(
    a: str, b: str, context: ScannedContext, query: FilterQuery, scoring: ScoringQuery, export: FormatQuery
) -> Response:
    """Compare two configurations on one task, by the leaderboard's test.

    The difference is the mean of `a` minus the mean of `b`.
    """
    snapshot = context.workspace.index.snapshot(query.project)
    scoring = as_the_study_scored(snapshot, query, scoring)
    result = compare(snapshot, query, a, b, scoring)
    return export.respond_records(
        result, "comparison", [result], to_tables=lambda: [table_of_comparison(snapshot, result, scoring)]
    )


@router.get("/aggregate", response_model=Aggregate)
def aggregate_environments(
    context: ScannedContext,
    query: AcrossEnvsQuery,
    scoring: ScoringQuery,
    export: FigureFormatQuery,
    by: AggregateBy = "algorithm",
    normalize: Annotated[
        Normalize | None, BLANK_IS_NONE, Query(description="`baselines` if any are given, or else `minmax`.")
    ] = None,
    baselines: Annotated[str | None, Query(description='JSON, such as {"CartPole-v1": [22, 500]}.')] = None,
    env: Annotated[list[str] | None, Query(description="Only these. Repeat for more.")] = None,
    table: Annotated[
        AggregatePart | None,
        Query(description="The table to export, or the one panel to draw."),
    ] = None,
) -> Response:
    """Aggregate over environments: IQMs, performance profiles and probabilities of improvement.

    It has 100 `rows` at most, and `improvements` for the pairs of the top 8.
    """
    snapshot = context.workspace.index.snapshot(query.project)
    envs = list(filter(None, env or ()))
    result = aggregate(snapshot, query, scoring, by, normalize, parse_baselines(baselines), envs)
    if isinstance(export, FigureExport):
        return export.respond(aggregate_figure(result, table), f"aggregate-{table}" if table else "aggregate")
    table = export.table(table, "rows")

    def to_tables() -> list[Table]:
        scale = normalize or default_normalize(bool(parse_baselines(baselines)))
        return [aggregate_table(to_builtins(result), scoring, by, scale, table)]

    return export.respond(result, f"aggregate-{table}", lambda: aggregate_csv(result, table), to_tables)
