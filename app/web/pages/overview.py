"""The overview: for each environment, its live curves and its leaderboard."""

from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.index import Index
from rlboard.app.analytics.leaderboard import Leaderboard, leaderboard
from rlboard.app.analytics.listing import RunFilter
from rlboard.app.analytics.runs import Run
from rlboard.app.analytics.scores import RANKED_METRICS, SCORES
from rlboard.app.analytics.standings import Scoring
from rlboard.app.web.context import Scanned
from rlboard.app.web.parameters import ScoringQuery, Text
from rlboard.app.web.rendering import render

router = APIRouter()

_PANELS = 6
_ROWS = 10
_ROWS_FOR_ONE_ENV = 100
_COLOURS = 8
_CURVES = 40
_LATEST_RUNS = 10


@dataclass(frozen=True)
class Panel:
    env: str | None
    board: Leaderboard
    colours: dict[str, int]
    lines: list[dict[str, Any]]
    keys: list[str]
    runs: int
    has_weights: bool


def _panel(index: Index, env: str | None, runs: list[Run], scoring: Scoring, rows: int) -> Panel:
    """`runs` is newest first. Drawn are the groups in training, then the best, then the newest."""
    board = leaderboard(index, scoring, limit=rows, env=env or "")
    training = [run.group for run in runs if run.state == "running"][: _COLOURS // 2]
    chosen = list(
        dict.fromkeys([*training, *(row.group for row in board.rows), *(run.group for run in runs)])
    )
    chosen = chosen[:_COLOURS]
    members = [run for run in runs if run.group in chosen]
    # Colours go by age, so that they stay put while ranks change.
    colours = {
        group: place for place, group in enumerate(dict.fromkeys(run.group for run in reversed(members)))
    }
    drawn = sorted(members, key=lambda run: (run.state != "running", chosen.index(run.group)))[:_CURVES]
    drawn.sort(key=lambda run: (colours[run.group], run.id))
    with index.lock:
        labels = {id_: index.groups.label(group) for id_ in chosen if (group := index.groups.by_id.get(id_))}
    lines = [
        {
            "run": run.id,
            "group": run.group,
            "label": labels.get(run.group, run.name),
            "detail": run.name if run.seed is None else f"seed {run.seed}",
            "colour": colours[run.group],
        }
        for run in drawn
    ]
    keys = [key for key in RANKED_METRICS if any(key in run.keys for run in drawn)]
    return Panel(env, board, colours, lines, keys, len(runs), any(run.best for run in runs))


@router.get("/")
def overview(request: Request, context: Scanned, scoring: ScoringQuery, env: Text = None) -> HTMLResponse:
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
        panels=[_panel(context.workspace.index, name, by_env[name], scoring, rows) for name in shown],
        envs=sorted(filter(None, by_env)),
        more_envs=0 if env else len(by_env) - len(shown),
        env=env,
        scoring=scoring,
        scores=SCORES,
        latest=latest,
        total=len(runs),
        running=sum(run.state == "running" for run in runs),
        queued=sum(run.state == "queued" for run in runs),
    )
