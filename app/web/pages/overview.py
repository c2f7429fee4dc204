"""The overview: what is running, and for each environment its curves, leaderboard and weights."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.index import Index
from rlboard.app.analytics.leaderboard import Leaderboard, Ranked, Row, leaderboard, rows_of
from rlboard.app.analytics.listing import RunFilter
from rlboard.app.analytics.pace import seconds_left
from rlboard.app.analytics.runs import Run, merit
from rlboard.app.analytics.standings import Scoring
from rlboard.app.web.context import Scanned
from rlboard.app.web.pages.drawing import COLOURS, keys_to_draw, metric_choices
from rlboard.app.web.parameters import LookQuery, ScoringQuery, Text
from rlboard.app.web.rendering import render

router = APIRouter()

_PANELS = 6
_ROWS = 10
_ROWS_FOR_ONE_ENV = 100
_LATEST_RUNS = 10
_RUNNING_CARDS = 4
_RUNS_BESIDE_MEANS = 15
"""With more runs than this, single seeds behind the means are clutter."""

Lines = Literal["auto", "means", "seeds"]


class Picks(NamedTuple):
    """The groups that the reader has added to the charts, and those taken off them."""

    draw: list[str]
    hide: list[str]

    def toggled(self, group: str, is_drawn: bool) -> dict[str, list[str]]:
        draw, hide = ([each for each in groups if each != group] for groups in self)
        if not is_drawn and group not in self.hide:
            draw.append(group)
        elif is_drawn and group not in self.draw:
            hide.append(group)
        return {"draw": draw, "hide": hide}


class Wanted(NamedTuple):
    scoring: Scoring
    by: Ranked
    rows: int
    lines: Lines
    metric: str | None
    picks: Picks


@dataclass(frozen=True)
class Panel:
    env: str | None
    board: Leaderboard
    also: list[Row]
    """The rows of those that are drawn and are not among the top, since the table is the charts' legend."""
    confirmed: Leaderboard
    colours: dict[str, int]
    layers: list[str]
    keys: list[str]
    needs_legend: bool
    """A group with no return has lines and no row."""
    oracle: float | None
    weights: Run | None
    can_confirm: bool


def _colours(runs: list[Run], board: Leaderboard, picks: Picks) -> dict[str, int]:
    """Drawn are the groups asked for, those in training, the best, and then those first in `runs`."""
    newest = dict.fromkeys(run.group for run in runs)
    asked = [group for group in reversed(picks.draw) if group in newest]
    training = list(dict.fromkeys(run.group for run in runs if run.state == "running"))[: COLOURS // 2]
    candidates = dict.fromkeys([*asked, *training, *(row.group for row in board.rows), *newest])
    chosen = set(islice(candidates, COLOURS))
    # Colours go by age, so that they stay put while ranks change and when a group is hidden.
    oldest = dict.fromkeys(run.group for run in reversed(runs) if run.group in chosen)
    return {group: place for place, group in enumerate(oldest) if group not in picks.hide}


def _panel(index: Index, env: str | None, runs: list[Run], wanted: Wanted) -> Panel:
    scoring, by = wanted.scoring, wanted.by
    board, confirmed = (
        leaderboard(index, scoring, by, wanted.rows, env or "", fresh=fresh) for fresh in (False, True)
    )
    colours = _colours(runs, board, wanted.picks)
    drawn = [run for run in runs if run.group in colours]
    layers = {"means": ["config"], "seeds": ["run"], "auto": ["config"]}[wanted.lines]
    if wanted.lines == "auto" and len(drawn) <= _RUNS_BESIDE_MEANS:
        layers = ["run", "config"] if len(colours) < len(drawn) else ["run"]
    keys = keys_to_draw(drawn, wanted.metric, "pct_oracle")
    unlisted = {*colours, *wanted.picks.hide} - {row.group for row in board.rows}
    also = rows_of(index, scoring, by, env, unlisted)
    listed = {row.group for row in (*board.rows, *also, *confirmed.rows)}
    return Panel(
        env=env,
        board=board,
        also=also,
        confirmed=confirmed,
        colours=colours,
        layers=layers,
        keys=keys,
        needs_legend=any(run.group not in listed and key in run.keys for run in drawn for key in keys),
        oracle=next((run.oracle_return for run in drawn if run.oracle_return is not None), None),
        weights=max((run for run in runs if run.best), key=merit, default=None),
        can_confirm=bool(board.rows) and any(run.source == "rlboard" and run.metric for run in runs),
    )


@router.get("/")
def overview(
    request: Request,
    context: Scanned,
    scoring: ScoringQuery,
    look: LookQuery,
    env: Text = None,
    by: Ranked = "config",
    lines: Lines = "auto",
    metric: Text = None,
    draw: Annotated[list[str] | None, Query()] = None,
    hide: Annotated[list[str] | None, Query()] = None,
) -> HTMLResponse:
    index, everything = context.workspace.index, context.runs.find(RunFilter())
    runs = [run for run in everything if env in (None, run.env)]
    running = [run for run in reversed(runs) if run.state == "running"]
    by_env: dict[str | None, list[Run]] = {run.env: [] for run in running}
    for run in runs:
        by_env.setdefault(run.env, []).append(run)
    picks = Picks(draw or [], hide or [])
    wanted = Wanted(scoring, by, _ROWS_FOR_ONE_ENV if env else _ROWS, lines, metric, picks)
    # The unknown environment cannot be chosen by name, so it always has a panel.
    shown = [name for place, name in enumerate(by_env) if place < _PANELS or name is None]
    panels = [_panel(index, name, by_env[name], wanted) for name in shown]
    colours = {group: colour for panel in panels for group, colour in panel.colours.items()}
    envs = sorted(filter(None, {env, *(run.env for run in everything)}))
    return render(
        request,
        "overview.html",
        panels=panels,
        colours=colours,
        envs={"": "all"} | {name: name for name in envs},
        more_envs=[name for name in by_env if name not in shown],
        metrics=metric_choices((run for run in runs if run.group in colours), metric),
        env=env,
        look=look,
        **wanted._asdict(),
        runs={run.id: run for run in runs},
        running=[(run, seconds_left(index, run)) for run in running[:_RUNNING_CARDS]],
        next_up=next((run for run in reversed(runs) if run.state == "queued"), None),
        latest=runs[:_LATEST_RUNS],
        states=Counter(run.state for run in runs),
        total=len(runs),
        is_empty=not everything,
    )
