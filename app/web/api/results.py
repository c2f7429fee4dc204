"""Curves, rankings and comparisons."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from rlboard.app.analytics.aggregate import Aggregate, By, Normalize, aggregate
from rlboard.app.analytics.compare import Comparison, compare
from rlboard.app.analytics.curves import Curve, GroupCurve, group_curve, run_curves
from rlboard.app.analytics.index import Index
from rlboard.app.analytics.leaderboard import Leaderboard, Ranked, leaderboard
from rlboard.app.analytics.listing import sort_runs
from rlboard.app.analytics.runs import Run
from rlboard.app.web.api.runs import RunList
from rlboard.app.web.context import Scanned
from rlboard.app.web.export import ExportQuery, columns_csv, records_csv
from rlboard.app.web.failures import documented
from rlboard.app.web.parameters import (
    IdempotencyKey,
    ScoringQuery,
    Text,
    ViewQuery,
    parse_baselines,
    parse_ids,
)
from rlboard.errors import InvalidInput
from rlboard.spec.run import Confirmation

router = APIRouter(tags=["results"])

MAX_CURVES = 200


@dataclass(frozen=True)
class Curves:
    curves: list[Curve] | list[GroupCurve]
    total: int
    """How many there are. Past the limit, the newest are given."""


def _wanted_runs(index: Index, runs: str | None, groups: str | None, env: str | None) -> list[Run]:
    if runs:
        return [index.run(run_id) for run_id in parse_ids(runs, "runs", MAX_CURVES)]
    if groups:
        found = [index.groups.get(group_id, "groups") for group_id in parse_ids(groups, "groups", MAX_CURVES)]
        return [
            run for group in found for run in sort_runs((run for run, _ in group.members.values()), "seed")
        ]
    if env:
        return sort_runs((run for run in index.runs() if run.env == env), "-created_at")
    raise InvalidInput("runs", "give runs, groups or env")


@router.get("/curves", response_model=Curves)
def get_curves(
    context: Scanned,
    view: ViewQuery,
    export: ExportQuery,
    runs: Text = None,
    groups: Text = None,
    env: Text = None,
    by: Ranked = "run",
) -> Response:
    """For comma-separated `runs` or `groups`, or for `env`. `by=config` averages each group's seeds."""
    index = context.workspace.index
    with index.lock:
        wanted = _wanted_runs(index, runs, groups, env)
        of_groups = [index.groups.by_id[group_id] for group_id in dict.fromkeys(run.group for run in wanted)]
    if by == "run":
        result = Curves(run_curves(index, wanted[:MAX_CURVES], view), len(wanted))
    else:
        result = Curves([group_curve(index, group, view) for group in of_groups[:MAX_CURVES]], len(of_groups))
    fields = dataclasses.fields(Curve if by == "run" else GroupCurve)
    names = [each.name for each in fields if each.name != "seconds" or view.x == "time"]
    return export.respond(result, "curves", lambda: columns_csv(map(vars, result.curves), names))


@router.get("/leaderboard", response_model=Leaderboard)
def get_leaderboard(
    context: Scanned,
    scoring: ScoringQuery,
    export: ExportQuery,
    env: Text = None,
    no_env: Annotated[bool, Query(description="Only the runs that do not say their environment.")] = False,
    algorithm: Text = None,
    model: Text = None,
    sweep: Annotated[Text, Query(description="Only the configurations that this sweep tried.")] = None,
    by: Ranked = "config",
    fresh: Annotated[bool, Query(description="Rank the runs that confirm results on fresh seeds.")] = False,
    limit: Annotated[int | None, Query(ge=1, le=100_000, description="100, or all for CSV.")] = None,
) -> Response:
    """Ranks are within an environment. `low` and `high` bound the mean over seeds with 95% confidence."""
    env = "" if no_env else env
    board = leaderboard(
        context.workspace.index, scoring, by, export.limit(limit), env, algorithm, model, fresh, sweep
    )
    return export.respond(board, "leaderboard", lambda: records_csv(board.rows, ("rank", "env", "label")))


@router.post("/confirm", status_code=201, responses=documented(409))
def confirm_on_fresh_seeds(
    wanted: Confirmation, context: Scanned, scoring: ScoringQuery, idempotency_key: IdempotencyKey = None
) -> RunList:
    """Queues the top configurations on unused seeds. `/leaderboard?fresh=true` ranks those runs."""
    runs = context.runs.confirm(wanted, scoring, idempotency_key)
    return RunList(runs, len(runs))


@router.get("/compare", response_model=Comparison, responses=documented(409))
def compare_groups(a: str, b: str, context: Scanned, scoring: ScoringQuery, export: ExportQuery) -> Response:
    """Two groups of one environment. The difference is a's mean minus b's."""
    result = compare(context.workspace.index, a, b, scoring)
    return export.respond(result, "comparison", lambda: records_csv([result], ()))


@router.get("/aggregate", response_model=Aggregate)
def aggregate_environments(
    context: Scanned,
    scoring: ScoringQuery,
    export: ExportQuery,
    by: By = "algorithm",
    normalize: Normalize = "none",
    baselines: Annotated[str | None, Query(description='JSON, such as {"CartPole-v1": [22, 500]}.')] = None,
    env: Annotated[list[str] | None, Query(description="Only these; repeatable.")] = None,
    fresh: bool = False,
    table: Annotated[
        Literal["rows", "profiles", "improvements"], Query(description="Which, for CSV.")
    ] = "rows",
) -> Response:
    """Interquartile means, performance profiles and probabilities of improvement, over environments."""
    result = aggregate(
        context.workspace.index, scoring, by, normalize, parse_baselines(baselines), env or (), fresh
    )

    def to_csv() -> str:
        if table == "profiles":
            profiles = ({"label": row.label, **vars(row.profile)} for row in result.rows)
            return columns_csv(profiles, ("label", "threshold", "share", "low", "high"))
        if table == "improvements":
            return records_csv(result.improvements, ("a", "b"))
        rows = [{key: value for key, value in vars(row).items() if key != "profile"} for row in result.rows]
        return records_csv(rows, ("label",))

    return export.respond(result, f"aggregate-{table}", to_csv)
