"""Repeating the top configurations on fresh seeds, because the winner of many tries looks too good."""

import dataclasses
import math
import threading
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

from rlboard.app.analytics.filters.selection import default_task, select_tasks
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.rescoring import check_metric
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.submit import submit_configs
from rlboard.app.services.workspace import Workspace
from rlboard.credentials import holding_credentials
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.code_copies import missing_copies
from rlboard.rundir.config import read_run_config
from rlboard.rundir.sweeps import SweepRecord, read_sweep
from rlboard.search.history import ancestry
from rlboard.spec.resolve import params_as_trained, resolve
from rlboard.spec.run import Confirmation, RunConfig, RunSpec
from rlboard.spec.validation import quote
from rlboard.usercode.data_files import changed_data

_confirming = threading.Lock()


@dataclass(frozen=True)
class Repeated:
    rank: int
    group: str
    label: str


@dataclass(frozen=True)
class Skipped(Repeated):
    cause: str

    def __str__(self) -> str:
        return f"{self.label} (rank {self.rank}) cannot be trained again: {self.cause}."


@dataclass(frozen=True)
class Plan:
    """The best rows that can be trained again, and those above or among them that cannot."""

    repeated: list[Repeated]
    skipped: list[Skipped]
    templates: list[Run]
    """For each that is repeated, the run whose spec is used."""

    def question(self, seeds: int) -> str:
        chosen = "".join(f"\n{each.rank}. {each.label}" for each in self.repeated)
        return "\n\n".join(
            [f"Train these again, on {seeds} unused seeds each?{chosen}", *map(str, self.skipped)]
        )


@dataclass(frozen=True)
class Confirmed:
    """The runs that a confirmation queued, and the leaderboard's rows that they repeat."""

    runs: list[Run]
    total: int
    repeated: list[Repeated]
    skipped: list[Skipped]
    """The rows that were passed over, because they cannot be trained again."""
    warnings: list[str]


def schedule_of(record: SweepRecord, run: Run) -> list[dict[str, Any]]:
    """The parameters that a member's best weights were trained with, from step 0, through their donors."""
    # The weights of an interval's last step, which is rounded up to `n_envs`, are saved before any copy.
    before = run.best.step - run.params["n_envs"] + 1 if run.best else math.inf
    origin, copies = ancestry(run.member or 0, record.lineage, before)
    stages = [
        (0, origin, record.initial[origin]),
        *((each.step, each.member, each.params) for each in copies),
    ]
    return [{"step": step, "member": holder, "params": params} for step, holder, params in stages]


def _template(row: RowResult) -> Run:
    """Of a population, the winner. Otherwise the newest run, since merged versions of code may differ."""
    runs = [each.member.run for each in row.counted]
    if runs[0].search:
        return row.weights[0][1].run if row.weights else runs[0]
    return max(runs, key=lambda run: (run.can.train, run.created_at or "", run.id))


def _why_not(board: Board, run: Run) -> str | None:
    if not run.can.train:
        return "rlboard did not train it"
    if run.changes:
        return f"it was changed on the way ({'; '.join(run.changes)})"
    if board.task.superseded and run.code.environment is None:
        return "its environment's code was not recorded, and has been replaced"
    return None


def plan_confirmation(board: Board, top: int) -> Plan:
    plan = Plan([], [], [])
    for rank, row in enumerate(board.ranked, 1):
        if len(plan.repeated) == top:
            break
        run = _template(row)
        if cause := _why_not(board, run):
            plan.skipped.append(Skipped(rank, row.key, board.label(row), cause))
        else:
            plan.repeated.append(Repeated(rank, row.key, board.label(row)))
            plan.templates.append(run)
    return plan


def _spec(workspace: Workspace, run: Run, seeds: list[int]) -> RunSpec:
    recorded = read_run_config(workspace.index.folder(run.id))
    fields = recorded.model_dump(include=set(RunSpec.model_fields), exclude_unset=True)
    fields |= {"params": run.params, "seed": None, "seeds": seeds, "preset": False}
    fields |= {"name": run.name, "tags": run.tags}
    if run.search and run.sweep:
        record = read_sweep(workspace.data, run.sweep)
        first, *later = schedule_of(record, run)
        fields["params"] = run.params | first["params"]
        fields["schedule"] = [{"step": each["step"], "params": each["params"]} for each in later]
        fields["name"] = f"schedule of {record.name}"
    fields["params"] = fields["params"] | holding_credentials(recorded.params)
    fields["params"] = params_as_trained(fields["algorithm"], fields["model"], fields["params"])
    return RunSpec.parse(fields | {"name": fields["name"][:200]})


def _repeats(
    workspace: Workspace, row: Repeated, run: Run, seeds: list[int], sweep: str | None
) -> list[RunConfig]:
    """They train on the run's own copy of the user's code, and so on the same task."""
    try:
        if lost := [each.path for each in missing_copies(workspace.data, run.code)] + changed_data(run.code):
            raise NotFound(f"{lost[0]} is no longer as it was when the run was submitted")
        configs = resolve(_spec(workspace, run, seeds), workspace.probe.inspect)
    except (InvalidInput, NotFound, WrongState) as error:
        raise WrongState(f"{row.label} cannot be repeated here: {error}") from error
    origin = {"confirms": row.group, "confirms_sweep": sweep, "code": run.code}
    return [config.model_copy(update=origin) for config in configs]


def _board(snapshot: Snapshot, env: str, query: RunQuery, scoring: Scoring) -> Board:
    if query.fresh or query.no_env or query.env not in (None, env):
        raise InvalidInput(
            "fresh" if query.fresh else "env", f"cannot go with confirming runs of {quote(env)}"
        )
    check_metric(snapshot, scoring)
    tasks = [
        each
        for each in select_tasks(snapshot, dataclasses.replace(query, env=env), scoring.is_test)
        if each.groups
    ]
    if tasks:
        chosen = default_task(tasks, is_plain_preferred=not query.sweep)
        if (board := Board(snapshot, chosen.task, chosen.groups, scoring)).ranked:
            return board
    field, what = ("state", "the sweep") if query.sweep else ("env", quote(env))
    raise WrongState(f"{field}: no configuration of {what} has a score yet")


def fresh_seed_configs(
    workspace: Workspace, wanted: Confirmation, query: RunQuery, scoring: Scoring
) -> tuple[list[RunConfig], Plan]:
    """A population is repeated as its winner's schedule."""
    snapshot = workspace.index.snapshot()
    plan = plan_confirmation(_board(snapshot, wanted.env, query, scoring), wanted.top)
    if not plan.repeated:
        raise WrongState(
            "env: rlboard did not train these runs, or they were changed, so it cannot repeat them"
        )
    used = {run.seed for run in snapshot.runs.values() if run.env == wanted.env}
    seeds = list(islice((seed for seed in count() if seed not in used), wanted.seeds))
    configs = []
    for row, run in zip(plan.repeated, plan.templates, strict=True):
        configs += _repeats(workspace, row, run, seeds, query.sweep)
    return configs, plan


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
        configs, plan = fresh_seed_configs(workspace, wanted, query, scoring)
        runs = submit_configs(workspace, configs, request, idempotency_key)
    return Confirmed(runs, len(runs), plan.repeated, plan.skipped, [str(row) for row in plan.skipped])
