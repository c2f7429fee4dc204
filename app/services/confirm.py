"""Confirmation: training the top configurations again on fresh seeds.

The winner of many tries looks better than it is, and unused seeds measure it without that bias.
"""

import dataclasses
import threading
from dataclasses import dataclass
from itertools import count, islice

from rlboard.app.analytics.filters.selection import default_task, select_tasks
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.rescoring import check_metric
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.repeats import repeat_configs, template_run, why_not_repeatable
from rlboard.app.services.submit import submit_configs
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.queries import RunQuery, Scoring
from rlboard.spec.run import Confirmation, RunConfig
from rlboard.spec.validation import quote

_confirming = threading.Lock()


@dataclass(frozen=True)
class RepeatedRow:
    """A row of the leaderboard that a confirmation trains again."""

    rank: int
    group: str
    label: str


@dataclass(frozen=True)
class SkippedRow(RepeatedRow):
    """A row of the leaderboard that cannot be trained again, with the reason."""

    cause: str

    def __str__(self) -> str:
        return f"{self.label} (rank {self.rank}) cannot be trained again: {self.cause}."


@dataclass(frozen=True)
class ConfirmationPlan:
    """The best rows that can be trained again, and the rows above or among them that cannot."""

    repeated: list[RepeatedRow]
    skipped: list[SkippedRow]
    templates: list[Run]
    """For each repeated row, the run whose spec is used."""

    def question(self, seeds: int) -> str:
        """Word the dialog in which a page asks whether to go ahead."""
        rows = "".join(f"\n{row.rank}. {row.label}" for row in self.repeated)
        question = f"Train these again, on {seeds} unused seeds each?{rows}"
        return "\n\n".join([question, *map(str, self.skipped)])


@dataclass(frozen=True)
class Confirmed:
    """The runs that a confirmation queued, and the leaderboard's rows that they repeat."""

    runs: list[Run]
    total: int
    repeated: list[RepeatedRow]
    skipped: list[SkippedRow]
    """The rows that were passed over, because they cannot be trained again."""
    warnings: list[str]


def plan_confirmation(board: Board, top: int) -> ConfirmationPlan:
    """Go down the leaderboard until `top` rows have been found that can be trained again."""
    plan = ConfirmationPlan([], [], [])
    for rank, row in enumerate(board.ranked, 1):
        if len(plan.repeated) == top:
            break
        run = template_run(row)
        if cause := why_not_repeatable(board, run):
            plan.skipped.append(SkippedRow(rank, row.key, board.label(row), cause))
        else:
            plan.repeated.append(RepeatedRow(rank, row.key, board.label(row)))
            plan.templates.append(run)
    return plan


def _repeat_configs(
    workspace: Workspace, row: RepeatedRow, run: Run, seeds: list[int], sweep: str | None
) -> list[RunConfig]:
    try:
        return repeat_configs(workspace, run, row.group, seeds, sweep)
    except (InvalidInput, NotFound, WrongState) as error:
        raise WrongState(f"{row.label} cannot be repeated here: {error}") from error


def _ranked_board(snapshot: Snapshot, env: str, query: RunQuery, scoring: Scoring) -> Board:
    """Rank the configurations of the selected task. Refuses if none has a score yet."""
    if query.fresh or query.no_env or query.env not in (None, env):
        field = "fresh" if query.fresh else "env"
        raise InvalidInput(field, f"cannot go with confirming runs of {quote(env)}")
    check_metric(snapshot, scoring)
    selected = select_tasks(snapshot, dataclasses.replace(query, env=env), scoring.played_on)
    if tasks := [task for task in selected if task.groups]:
        chosen = default_task(tasks, is_plain_preferred=not query.sweep)
        if (board := Board(snapshot, chosen.task, chosen.groups, scoring)).ranked:
            return board
    field, what = ("state", "the sweep") if query.sweep else ("env", quote(env))
    raise WrongState(f"{field}: no configuration of {what} has a score yet")


def _unused_seeds(snapshot: Snapshot, env: str, n_seeds: int) -> list[int]:
    used = {run.seed for run in snapshot.runs.values() if run.env == env}
    return list(islice((seed for seed in count() if seed not in used), n_seeds))


def confirm_top(
    workspace: Workspace,
    wanted: Confirmation,
    query: RunQuery,
    scoring: Scoring,
    idempotency_key: str | None = None,
) -> Confirmed:
    """Queue the top configurations again, on seeds that no run of the environment has used."""
    request = [wanted.model_dump(), query.given(), scoring.given()]
    # One at a time, or two requests would pick the same seeds.
    with _confirming:
        snapshot = workspace.index.snapshot()
        board = _ranked_board(workspace.index.snapshot(query.project), wanted.env, query, scoring)
        plan = plan_confirmation(board, wanted.top)
        if not plan.repeated:
            raise WrongState(
                "env: rlboard did not train these runs, or they were changed, so it cannot repeat them"
            )
        seeds = _unused_seeds(snapshot, wanted.env, wanted.seeds)
        configs = []
        for row, run in zip(plan.repeated, plan.templates, strict=True):
            configs += _repeat_configs(workspace, row, run, seeds, query.sweep)
        runs = submit_configs(workspace, configs, request, idempotency_key)
    return Confirmed(runs, len(runs), plan.repeated, plan.skipped, [str(row) for row in plan.skipped])
