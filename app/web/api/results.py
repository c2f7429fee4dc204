"""Curves and rankings."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query

from rlboard.app.analytics.curves import Curve, run_curves
from rlboard.app.analytics.leaderboard import Leaderboard, leaderboard
from rlboard.app.analytics.listing import RunFilter
from rlboard.app.web.context import Scanned
from rlboard.app.web.parameters import ScoringQuery, Step, Text
from rlboard.errors import InvalidInput

router = APIRouter(tags=["results"])

MAX_CURVES = 200


@dataclass(frozen=True)
class Curves:
    curves: list[Curve]


@router.get("/curves")
def get_curves(
    context: Scanned,
    runs: Text = None,
    env: Text = None,
    key: Text = None,
    points: Annotated[int, Query(ge=1, le=10_000)] = 500,
    start: Step = None,
    end: Step = None,
) -> Curves:
    """For the comma-separated `runs`, or for the newest runs of `env`, from step `start` to step `end`."""
    if runs:
        run_ids = list(dict.fromkeys(filter(None, runs.split(","))))
    elif env:
        run_ids = [run.id for run in context.runs.find(RunFilter(env))[:MAX_CURVES]]
    else:
        raise InvalidInput("runs", "give runs or env")
    if len(run_ids) > MAX_CURVES:
        raise InvalidInput("runs", f"at most {MAX_CURVES} at a time, got {len(run_ids)}")
    return Curves(run_curves(context.workspace.index, run_ids, key, points, start, end))


@router.get("/leaderboard")
def get_leaderboard(
    context: Scanned,
    scoring: ScoringQuery,
    env: Text = None,
    algorithm: Text = None,
    model: Text = None,
    by: Literal["config", "run"] = "config",
    limit: Annotated[int, Query(ge=1, le=100_000)] = 100,
) -> Leaderboard:
    """Ranks are within an environment. `low` and `high` bound the mean over seeds with 95% confidence."""
    return leaderboard(context.workspace.index, scoring, by, limit, env, algorithm, model)
