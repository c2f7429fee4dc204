"""The Overview page: what is running, and each task's curves, leaderboard and best weights."""

from collections import Counter
from itertools import islice
from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.eta import seconds_left
from rlboard.app.analytics.filters.listing import NEWEST_FIRST, sort_runs
from rlboard.app.analytics.filters.selection import SelectedTask, select_runs, select_tasks
from rlboard.app.analytics.leaderboard import (
    Leaderboard,
    RowKind,
    build_leaderboard,
    rows_of,
)
from rlboard.app.analytics.ranking.criteria import as_the_study_scored
from rlboard.app.analytics.ranking.rescoring import check_metric
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.studies.confirm import plan_confirmation
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.pages.baselines import baseline_offer, level_marks
from rlboard.app.web.pages.charts import COLOURS, band_note, filter_values, keys_to_draw, metric_choices
from rlboard.app.web.pages.outlook import outlook_of
from rlboard.app.web.parameters import AxesQuery, FilterQuery, ScoringQuery, Text
from rlboard.app.web.rendering import render
from rlboard.queries import Scoring
from rlboard.spec.run import Confirmation
from rlboard.usercode.record import UNRECORDED

router = APIRouter()

_PANELS = 6
_ROWS = 10
_ROWS_FOR_ONE_ENV = 100
_MOST_ADDED = 190
"""How many groups a user may add to the charts. With the default ones, they must fit in one request."""
_LATEST_RUNS = 5
_RUNNING_CARDS = 4
_RUNS_BESIDE_MEANS = 15
"""With more runs than this, single seeds behind the means are clutter."""

Lines = Literal["auto", "means", "seeds"]


class Toggles(NamedTuple):
    """The groups that the user has added to the charts (`draw`) or removed from them (`hide`)."""

    draw: list[str]
    hide: list[str]
    default: frozenset[str] = frozenset()
    """The groups that one panel draws without being asked."""

    def toggled(self, group: str, is_drawn: bool) -> dict[str, list[str]]:
        """Return the URL parameters that flip one group.

        A hidden group stays in `draw`, so that later groups keep their colours.
        """
        if is_drawn:
            return {"draw": self.draw, "hide": [*self.hide, group]}
        draw = self.draw if group in self.default or group in self.draw else [*self.draw, group]
        return {"draw": draw, "hide": [hidden for hidden in self.hide if hidden != group]}


class PanelOptions(NamedTuple):
    """The choices in the URL that apply to every panel."""

    scoring: Scoring
    by: RowKind
    rows: int
    lines: Lines
    metric: str | None
    toggles: Toggles


def _drawn_by_default(runs: list[Run], board: Leaderboard) -> list[str]:
    """Choose a group for each colour: those in training, then the best, then the newest."""
    training = list(dict.fromkeys(run.group for run in runs if run.state == "running"))[: COLOURS // 2]
    candidates = dict.fromkeys([*training, *(row.group for row in board.rows), *(run.group for run in runs)])
    chosen = set(islice(candidates, COLOURS))
    # Colours go by age, so that they stay put while ranks change.
    return list(dict.fromkeys(run.group for run in reversed(runs) if run.group in chosen))


def _colours(runs: list[Run], default: list[str], toggles: Toggles) -> dict[str, int]:
    """Number the groups that are drawn. Adding or hiding one changes no other group's colour."""
    present = {run.group for run in runs}
    groups = dict.fromkeys([*default, *(group for group in toggles.draw if group in present)])
    return {group: number for number, group in enumerate(groups) if group not in toggles.hide}


def _runs_of(selected: SelectedTask) -> list[Run]:
    groups = (*selected.groups, *selected.fresh)
    return sort_runs((member.run for group in groups for member in group.members.values()), NEWEST_FIRST)


def _count_runs(selected: SelectedTask) -> int:
    return sum(len(group.members) for group in (*selected.groups, *selected.fresh, *selected.baselines))


def _confirm_question(result: TaskResult) -> str | None:
    """Return the prompt of "Confirm on fresh seeds", or None if there is nothing to confirm."""
    board = result.board
    if board.by_run or board.task.env is None or not board.groups or board.groups[0].first.run.confirms:
        return None
    request = Confirmation.parse({"env": board.task.env})
    plan = plan_confirmation(board, request.top)
    return plan.question(request.seeds)


def _layers(lines: Lines, runs: int, groups: int) -> list[str]:
    """Return what a chart draws, from back to front: single runs, means over seeds, or both."""
    if lines == "means" or (lines == "auto" and runs > _RUNS_BESIDE_MEANS):
        return ["config"]
    return ["run", "config"] if lines == "auto" and groups < runs else ["run"]


class Panel:
    """Everything that the overview shows for one task."""

    def __init__(
        self, snapshot: Snapshot, selected: SelectedTask, older: list[SelectedTask], options: PanelOptions
    ) -> None:
        runs, by_run = _runs_of(selected), options.by == "run"
        result = TaskResult(snapshot, selected, options.scoring, by_run)
        self.task, self.scoring = selected.task, options.scoring
        self.board = build_leaderboard([result], options.rows)
        self.summary = self.board.boards[0]
        self.outlook = outlook_of(result, self.summary)
        self.confirm_question = _confirm_question(result)
        self.confirmed = None
        if result.fresh:
            fresh = TaskResult(snapshot, selected._replace(groups=[]), options.scoring, by_run)
            self.confirmed = build_leaderboard([fresh], options.rows)

        default = _drawn_by_default(runs, self.board)
        self.toggles = options.toggles._replace(default=frozenset(default))
        self.colours = _colours(runs, default, self.toggles)
        drawn = [run for run in runs if run.group in self.colours]
        self.layers = _layers(options.lines, len(drawn), len(self.colours))
        self.note = band_note(snapshot, drawn) if "config" in self.layers else "each seed"
        self.keys = keys_to_draw(drawn, options.metric or options.scoring.rank_by, "pct_oracle")
        self.oracle = next((run.oracle_return for run in drawn if run.oracle_return is not None), None)
        baselines = selected.baselines if not self.task.evaluation else ()
        self.marks = level_marks(snapshot, baselines, self.keys, selected.groups)
        self.offer = baseline_offer(result) if not self.task.evaluation else None
        self.is_trained = bool(runs)

        # The table is the charts' legend, so groups that are drawn get a row even if they are not in the top.
        top = {row.group for row in self.board.rows}
        fixed = [group.id for group in selected.baselines]
        self.extra_rows = rows_of(result, {*self.colours, *self.toggles.hide, *fixed} - top)
        fresh_rows = self.confirmed.rows if self.confirmed else []
        listed = top | {row.group for row in (*self.extra_rows, *fresh_rows)}
        # A group that logs no return has lines but no row.
        unlisted = [run for run in drawn if run.group not in listed]
        self.needs_legend = any(key in run.keys for run in unlisted for key in self.keys)

        layout = snapshot.envs[self.task.env]
        self.evaluations = sorted(layout.yardsticks)
        trained_tasks = [task for task in layout.tasks() if task.groups or task.fresh]
        self.has_other_tasks = len(trained_tasks) > 1 and any(run.can.play for run in runs)

        self.older_versions = [(version.task, _count_runs(version)) for version in older]
        with_code = [*runs, *(group.first.run for group in selected.baselines)]
        versions = {run.code.environment or UNRECORDED for run in with_code if run.can.name_its_code}
        self.merged_versions = sorted(versions) if len(versions) > 1 and not self.task.evaluation else []


def _newest_versions(tasks: list[SelectedTask]) -> list[tuple[SelectedTask, list[SelectedTask]]]:
    """Pair each task's newest code version with its older ones, which follow it in `tasks`."""
    newest: list[tuple[SelectedTask, list[SelectedTask]]] = []
    for selected in tasks:
        if newest and newest[-1][0].task.is_version_of(selected.task):
            newest[-1][1].append(selected)
        else:
            newest.append((selected, []))
    return newest


@router.get("/")
def overview(
    request: Request,
    context: ScannedContext,
    query: FilterQuery,
    scoring: ScoringQuery,
    axes: AxesQuery,
    by: RowKind = "config",
    lines: Lines = "auto",
    metric: Text = None,
    draw: Annotated[list[str] | None, Query(max_length=_MOST_ADDED)] = None,
    hide: Annotated[list[str] | None, Query()] = None,
) -> HTMLResponse:
    """Show a panel for each of the first few tasks. Environments with a run in training come first."""
    index, snapshot = context.workspace.index, context.workspace.index.snapshot(query.project)
    check_metric(snapshot, scoring)
    asked, scoring = scoring, as_the_study_scored(snapshot, query, scoring)
    runs = sort_runs(select_runs(snapshot, query, scoring.played_on), NEWEST_FIRST)
    running = [run for run in reversed(runs) if run.state == "running"]
    env_places = {env: place for place, env in enumerate(dict.fromkeys(run.env for run in (*running, *runs)))}
    tasks = _newest_versions(select_tasks(snapshot, query, scoring.played_on, with_untrained=True))
    tasks.sort(key=lambda pair: env_places.get(pair[0].task.env, len(env_places)))
    toggles = Toggles(draw or [], hide or [])
    is_narrowed = bool(query.env or query.task)
    options = PanelOptions(scoring, by, _ROWS_FOR_ONE_ENV if is_narrowed else _ROWS, lines, metric, toggles)
    panels = [Panel(snapshot, selected, older, options) for selected, older in tasks[:_PANELS]]
    colours = {group: colour for panel in panels for group, colour in panel.colours.items()}
    envs = sorted(filter(None, {query.env, *snapshot.envs}))
    return render(
        request,
        "overview.html",
        panels=panels,
        colours=colours,
        envs=envs,
        more_tasks=[selected.task for selected, _ in tasks[_PANELS:]],
        metrics=metric_choices((run for run in runs if run.group in colours), metric),
        env=query.env,
        is_narrowed=is_narrowed,
        unrecorded=UNRECORDED,
        axes=axes,
        **options._asdict() | filter_values(snapshot.runs.values(), query, asked),
        runs=snapshot.runs,
        running=[(run, seconds_left(index, run)) for run in running[:_RUNNING_CARDS]],
        next_up=next((run for run in reversed(runs) if run.state == "queued"), None),
        latest=runs[:_LATEST_RUNS],
        states=Counter(run.state for run in runs),
        total=len(runs),
        is_empty=not snapshot.runs,
    )
