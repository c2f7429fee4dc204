"""The variants of a study that name something on a board: a row to train again, or a baseline's run."""

from dataclasses import dataclass

from rlboard.app.analytics.filters.selection import select_tasks
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.repeatable import template_run, why_not_repeatable
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.submitting.repeats import check_code_is_kept, repeat_configs
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, RlboardError
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.grants import check_allowed, latest_config
from rlboard.rundir.status import ACTIVE_STATES
from rlboard.spec.run import RunConfig
from rlboard.spec.validation import quote
from rlboard.study.variants import WrittenVariant


@dataclass(frozen=True)
class Row:
    """A board's row as a variant."""

    label: str
    run: Run
    """The run whose spec stands for the row."""
    config: RunConfig
    projects: set[str | None]
    """Those that its runs are in."""


def _named_run(snapshot: Snapshot, variant: WrittenVariant) -> Run:
    if variant.kind == "run":
        return snapshot.run(variant.target)
    if variant.target not in snapshot.groups:
        raise RlboardError(f"there is no group {quote(variant.target)}; a leaderboard's rows have their ids")
    return snapshot.groups[variant.target].first.run


def _baseline_again(workspace: Workspace, snapshot: Snapshot, run: Run) -> Row:
    """It plays its episodes once more, with its own copy of the code, so that the study owns all its runs."""
    config = latest_config(workspace.index.folder(run.id))
    check_allowed(workspace.data, config)
    check_code_is_kept(workspace, config.code)
    return Row(snapshot.label(run), run, config, {run.project})


def _trained_again(
    workspace: Workspace, snapshot: Snapshot, named: Run, query: RunQuery, sweep: str | None
) -> Row:
    [selected] = select_tasks(snapshot, query)
    groups = [group for group in (*selected.groups, *selected.fresh) if group.id == named.group]
    board = Board(snapshot, selected.task, groups, Scoring())
    [row] = board.all_rows
    run, label = template_run(row), snapshot.label(named).removesuffix(" (fresh seeds)")
    cause = why_not_repeatable(board, run)
    members = (member.run for member in row.members if member.run.sweep == run.sweep)
    if run.search and any(member.state in ACTIVE_STATES for member in members):
        cause = "it is a population, which has no winner until it has ended"
    if cause:
        raise RlboardError(f"{label} cannot be trained again: {cause}")
    [config] = repeat_configs(workspace, run, run.confirms or run.group, [0], sweep)
    return Row(label, run, config, {member.run.project for member in row.members})


def find_row(workspace: Workspace, snapshot: Snapshot, variant: WrittenVariant, sweep: str | None) -> Row:
    """Resolve a variant's `group` or `run`. `sweep` is the one whose result the study confirms, if any."""
    try:
        run = _named_run(snapshot, variant)
        if run.baseline:
            return _baseline_again(workspace, snapshot, run)
        if "baseline" in variant.fields:
            raise RlboardError(f"{run.id} is not a baseline; to train its row again, name it as run")
        # Populations with the same settings share a row, and a run names one of them.
        own_sweep = run.sweep if run.search and variant.kind == "run" else None
        query = RunQuery(env=run.env, no_env=run.env is None, group=run.group, sweep=own_sweep)
        return _trained_again(workspace, snapshot, run, query, sweep)
    except RlboardError as error:
        raise InvalidInput(variant.target_field, str(error)) from error
