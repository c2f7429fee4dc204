"""The overview: what is running, and for each task its curves, leaderboard and weights."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.eta import seconds_left
from rlboard.app.analytics.filters.listing import NEWEST_FIRST, sort_runs
from rlboard.app.analytics.filters.selection import SelectedTask, select_runs, select_tasks
from rlboard.app.analytics.leaderboard import (
    BoardSummary,
    Leaderboard,
    Row,
    RowKind,
    build_leaderboard,
    rows_of,
)
from rlboard.app.analytics.ranking.rescoring import check_metric
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.index.grouping.tasks import EnvTask
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.confirm import plan_confirmation
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.pages.charts import COLOURS, band_note, filter_values, keys_to_draw, metric_choices
from rlboard.app.web.parameters import ChartOptionsQuery, FilterQuery, ScoringQuery, Text
from rlboard.app.web.rendering import render
from rlboard.queries import Scoring
from rlboard.spec.run import Confirmation
from rlboard.usercode.record import UNRECORDED

router = APIRouter()

_PANELS = 6
_ROWS = 10
_ROWS_FOR_ONE_ENV = 100
_MOST_PICKS = 190
"""With the usual ones, they have to fit in one request for curves."""
_LATEST_RUNS = 10
_RUNNING_CARDS = 4
_RUNS_BESIDE_MEANS = 15
"""With more runs than this, single seeds behind the means are clutter."""

Lines = Literal["auto", "means", "seeds"]


class Picks(NamedTuple):
    """The groups that the reader has added to the charts, and those taken off them."""

    draw: list[str]
    hide: list[str]
    usual: frozenset[str] = frozenset()
    """On one panel, those that are drawn without being asked for."""

    def toggled(self, group: str, is_drawn: bool) -> dict[str, list[str]]:
        """A group that is hidden stays in `draw`, so that those after it keep their colours."""
        if is_drawn:
            return {"draw": self.draw, "hide": [*self.hide, group]}
        draw = self.draw if group in self.usual or group in self.draw else [*self.draw, group]
        return {"draw": draw, "hide": [each for each in self.hide if each != group]}


class Wanted(NamedTuple):
    scoring: Scoring
    by: RowKind
    rows: int
    lines: Lines
    metric: str | None
    picks: Picks


@dataclass(frozen=True)
class Panel:
    task: EnvTask
    summary: BoardSummary
    board: Leaderboard
    also: list[Row]
    """The rows of those that are drawn and are not among the top, since the table is the charts' legend."""
    confirmed: Leaderboard | None
    colours: dict[str, int]
    picks: Picks
    layers: list[str]
    note: str
    keys: list[str]
    needs_legend: bool
    """A group with no return has lines and no row."""
    oracle: float | None
    confirm_question: str | None
    older: list[tuple[EnvTask, int]]
    """The same task with earlier versions of its code, each with its number of runs."""
    merged: list[str]
    """The versions of its code, if the user has merged several."""


def _usually_drawn(runs: list[Run], board: Leaderboard) -> list[str]:
    """A group for each colour: those in training, the best, and then those first in `runs`."""
    training = list(dict.fromkeys(run.group for run in runs if run.state == "running"))[: COLOURS // 2]
    candidates = dict.fromkeys([*training, *(row.group for row in board.rows), *(run.group for run in runs)])
    chosen = set(islice(candidates, COLOURS))
    # Colours go by age, so that they stay put while ranks change.
    return list(dict.fromkeys(run.group for run in reversed(runs) if run.group in chosen))


def _colours(runs: list[Run], usual: list[str], picks: Picks) -> dict[str, int]:
    """What the reader picks is added or taken away, and makes no difference to any other line."""
    here = {run.group for run in runs}
    groups = dict.fromkeys([*usual, *(group for group in picks.draw if group in here)])
    return {group: place for place, group in enumerate(groups) if group not in picks.hide}


def _runs_of(selected: SelectedTask) -> list[Run]:
    groups = (*selected.groups, *selected.fresh)
    return sort_runs((each.run for group in groups for each in group.members.values()), NEWEST_FIRST)


def _confirm_question(result: TaskResult) -> str | None:
    board = result.board
    if board.by_run or board.task.env is None or board.groups[0].first.run.confirms:
        return None
    wanted = Confirmation.parse({"env": board.task.env})
    plan = plan_confirmation(board, wanted.top)
    return plan.question(wanted.seeds) if plan.repeated else None


def _panel(snapshot: Snapshot, selected: SelectedTask, older: list[SelectedTask], wanted: Wanted) -> Panel:
    scoring, by_run, runs = wanted.scoring, wanted.by == "run", _runs_of(selected)
    result = TaskResult(snapshot, selected, scoring, by_run)
    board, confirmed = build_leaderboard([result], wanted.rows), None
    if result.fresh:
        confirmed = build_leaderboard(
            [TaskResult(snapshot, selected._replace(groups=[]), scoring, by_run)], wanted.rows
        )
    usual = _usually_drawn(runs, board)
    colours = _colours(runs, usual, wanted.picks)
    drawn = [run for run in runs if run.group in colours]
    layers = {"means": ["config"], "seeds": ["run"], "auto": ["config"]}[wanted.lines]
    if wanted.lines == "auto" and len(drawn) <= _RUNS_BESIDE_MEANS:
        layers = ["run", "config"] if len(colours) < len(drawn) else ["run"]
    keys = keys_to_draw(drawn, wanted.metric or scoring.rank_by, "pct_oracle")
    also = rows_of(result, {*colours, *wanted.picks.hide} - {row.group for row in board.rows})
    listed = {row.group for row in (*board.rows, *also, *(confirmed.rows if confirmed else ()))}
    versions = {run.code.environment or UNRECORDED for run in runs if run.can.name_its_code}
    return Panel(
        task=selected.task,
        summary=board.boards[0],
        board=board,
        also=also,
        confirmed=confirmed,
        colours=colours,
        picks=wanted.picks._replace(usual=frozenset(usual)),
        layers=layers,
        note=band_note(snapshot, drawn) if "config" in layers else "each seed",
        keys=keys,
        needs_legend=any(run.group not in listed and key in run.keys for run in drawn for key in keys),
        oracle=next((run.oracle_return for run in drawn if run.oracle_return is not None), None),
        confirm_question=_confirm_question(result),
        older=[(each.task, len(_runs_of(each))) for each in older],
        merged=sorted(versions) if len(versions) > 1 else [],
    )


def _newest_versions(tasks: list[SelectedTask]) -> list[tuple[SelectedTask, list[SelectedTask]]]:
    """Each task in the newest version of its code, with the older ones, which follow it in `tasks`."""
    found: list[tuple[SelectedTask, list[SelectedTask]]] = []
    for each in tasks:
        last = found[-1][0].task if found else None
        if last and last.is_version_of(each.task):
            found[-1][1].append(each)
        else:
            found.append((each, []))
    return found


@router.get("/")
def overview(
    request: Request,
    context: ScannedContext,
    query: FilterQuery,
    scoring: ScoringQuery,
    chart_options: ChartOptionsQuery,
    by: RowKind = "config",
    lines: Lines = "auto",
    metric: Text = None,
    draw: Annotated[list[str] | None, Query(max_length=_MOST_PICKS)] = None,
    hide: Annotated[list[str] | None, Query()] = None,
) -> HTMLResponse:
    index, snapshot = context.workspace.index, context.workspace.index.snapshot()
    check_metric(snapshot, scoring)
    runs = sort_runs(select_runs(snapshot, query, scoring.is_test), NEWEST_FIRST)
    running = [run for run in reversed(runs) if run.state == "running"]
    env_places = {env: place for place, env in enumerate(dict.fromkeys(run.env for run in (*running, *runs)))}
    tasks = _newest_versions(select_tasks(snapshot, query, scoring.is_test))
    tasks.sort(key=lambda each: env_places.get(each[0].task.env, len(env_places)))
    picks = Picks(draw or [], hide or [])
    is_narrowed = bool(query.env or query.task)
    wanted = Wanted(scoring, by, _ROWS_FOR_ONE_ENV if is_narrowed else _ROWS, lines, metric, picks)
    panels = [_panel(snapshot, selected, older, wanted) for selected, older in tasks[:_PANELS]]
    colours = {group: colour for panel in panels for group, colour in panel.colours.items()}
    envs = sorted(filter(None, {query.env, *snapshot.envs}))
    return render(
        request,
        "overview.html",
        panels=panels,
        colours=colours,
        envs={"": "all"} | {name: name for name in envs},
        more_tasks=[selected.task for selected, _ in tasks[_PANELS:]],
        metrics=metric_choices((run for run in runs if run.group in colours), metric),
        env=query.env,
        is_narrowed=is_narrowed,
        unrecorded=UNRECORDED,
        chart_options=chart_options,
        **wanted._asdict() | filter_values(snapshot.runs.values(), query, scoring),
        runs=snapshot.runs,
        running=[(run, seconds_left(index, run)) for run in running[:_RUNNING_CARDS]],
        next_up=next((run for run in reversed(runs) if run.state == "queued"), None),
        latest=runs[:_LATEST_RUNS],
        states=Counter(run.state for run in runs),
        total=len(runs),
        is_empty=not snapshot.runs,
    )
