"""The overview: for each environment, its live curves and its leaderboard."""

from dataclasses import dataclass
from itertools import islice
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.index import Index
from rlboard.app.analytics.leaderboard import Leaderboard, Ranked, leaderboard
from rlboard.app.analytics.listing import RunFilter
from rlboard.app.analytics.runs import Run
from rlboard.app.analytics.scores import RANKED_METRICS
from rlboard.app.analytics.standings import Scoring
from rlboard.app.web.context import Scanned
from rlboard.app.web.parameters import ScoringQuery, Smoothing, Text
from rlboard.app.web.rendering import render

router = APIRouter()

_PANELS = 6
_ROWS = 10
_ROWS_FOR_ONE_ENV = 100
_COLOURS = 8
_LATEST_RUNS = 10
_RUNS_BESIDE_MEANS = 15
"""With more runs than this, single seeds behind the means are clutter."""

Lines = Literal["auto", "means", "seeds"]


@dataclass(frozen=True)
class Panel:
    env: str | None
    board: Leaderboard
    confirmed: Leaderboard
    colours: dict[str, int]
    layers: list[str]
    keys: list[str]
    oracle: float | None
    groups: int
    has_weights: bool
    can_confirm: bool


def _panel(
    index: Index, env: str | None, runs: list[Run], scoring: Scoring, by: Ranked, rows: int, lines: Lines
) -> Panel:
    """`runs` is newest first. Drawn are the groups in training, then the best, then the newest."""
    board, confirmed = (
        leaderboard(index, scoring, by, rows, env or "", fresh=fresh) for fresh in (False, True)
    )
    training = list(dict.fromkeys(run.group for run in runs if run.state == "running"))[: _COLOURS // 2]
    groups = dict.fromkeys([*training, *(row.group for row in board.rows), *(run.group for run in runs)])
    chosen = set(islice(groups, _COLOURS))
    drawn = [run for run in runs if run.group in chosen]
    # Colours go by age, so that they stay put while ranks change.
    colours = {
        group: place for place, group in enumerate(dict.fromkeys(run.group for run in reversed(drawn)))
    }
    layers = {"means": ["config"], "seeds": ["run"], "auto": ["config"]}[lines]
    if lines == "auto" and len(drawn) <= _RUNS_BESIDE_MEANS:
        layers = ["run", "config"] if len(chosen) < len(drawn) else ["run"]
    return Panel(
        env=env,
        board=board,
        confirmed=confirmed,
        colours=colours,
        layers=layers,
        keys=[key for key in (*RANKED_METRICS, "pct_oracle") if any(key in run.keys for run in drawn)],
        oracle=next((run.oracle_return for run in drawn if run.oracle_return is not None), None),
        groups=len(groups),
        has_weights=any(run.best for run in runs),
        can_confirm=bool(board.rows) and any(run.source == "rlboard" and run.metric for run in runs),
    )


@router.get("/")
def overview(
    request: Request,
    context: Scanned,
    scoring: ScoringQuery,
    env: Text = None,
    by: Ranked = "config",
    lines: Lines = "auto",
    smoothing: Smoothing = 0.0,
) -> HTMLResponse:
    runs = context.runs.find(RunFilter())
    by_env: dict[str | None, list[Run]] = {}
    for run in runs:
        by_env.setdefault(run.env, []).append(run)
    shown = [name for name in by_env if env in (None, name)][:_PANELS]
    rows = _ROWS_FOR_ONE_ENV if env else _ROWS
    latest = sorted(RunFilter(env).apply(runs), key=lambda run: run.state != "running")[:_LATEST_RUNS]
    return render(
        request,
        "overview.html",
        panels=[
            _panel(context.workspace.index, name, by_env[name], scoring, by, rows, lines) for name in shown
        ],
        envs=sorted(filter(None, by_env)),
        more_envs=0 if env else len(by_env) - len(shown),
        env=env,
        scoring=scoring,
        by=by,
        lines=lines,
        smoothing=smoothing,
        latest=latest,
        total=len(runs),
        running=sum(run.state == "running" for run in runs),
        queued=sum(run.state == "queued" for run in runs),
    )
