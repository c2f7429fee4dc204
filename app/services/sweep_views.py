"""A sweep as the API shows it: its file, with what its runs have come to."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import msgspec

from rlboard.app.analytics.filters.listing import find_runs
from rlboard.app.analytics.filters.selection import select_tasks
from rlboard.app.analytics.ranking.best_run import rank_in_population
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.confirm import schedule_of
from rlboard.errors import InvalidInput
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.status import ACTIVE_STATES, State
from rlboard.rundir.sweeps import SweepRecord
from rlboard.search.history import current_params
from rlboard.spec.sweep import POPULATION_METHODS


@dataclass(frozen=True)
class Member:
    member: int
    run: str
    seed: int | str | None
    state: State
    step: int
    params: dict[str, Any]
    """Its present values of what is searched."""
    score: float | None
    best_step: int | None
    validation_return: float | None
    seen_return: float | None
    test_return: float | None
    generalisation_gap: float | None
    error: str | None


@dataclass(frozen=True)
class Copied:
    """`member` took over from `donor`, with new `params`. Both are positions in `runs`."""

    step: int
    member: int
    donor: int
    params: dict[str, Any]


@dataclass(frozen=True)
class Sweep:
    id: str
    name: str
    method: str
    env: str
    state: State
    step: int
    steps: int
    """Both are sums over its runs."""
    runs: list[str]
    members: list[Member]
    """Those of `runs` that have not been deleted."""
    lineage: list[Copied]
    best: str | None
    """The run with the best weights, or a population's winner."""
    schedule: list[dict[str, Any]]
    """What the winner's weights were trained with from each `step`, and in which `member`."""
    spec: dict[str, Any]
    created_at: str


def _state(record: SweepRecord, runs: list[Run]) -> State:
    states = {run.state for run in runs}
    if "running" in states:
        return "running"
    if "paused" in states and (record.spec["method"] in POPULATION_METHODS or "queued" not in states):
        return "paused"
    if "queued" in states:
        return "running" if any(run.started_at for run in runs) else "queued"
    if (record.cancelled and "cancelled" in states) or not states & {"finished", "failed"}:
        return "cancelled"
    return "finished" if "finished" in states else "failed"


def _member(place: int, run: Run, params: dict[str, Any], scoring: Scoring) -> Member:
    held_out = run.generalisation
    return Member(
        *(place, run.id, run.seed, run.state, run.step, params, run.scores[scoring.score_name]),
        best_step=run.best.step if run.best else None,
        validation_return=run.best.validation_return if run.best else None,
        seen_return=held_out.train if held_out else None,
        test_return=run.best.test_return if run.best else None,
        generalisation_gap=held_out.gap if held_out else None,
        error=run.error,
    )


def _best_run(snapshot: Snapshot, query: RunQuery, scoring: Scoring) -> Run | None:
    """None also if its runs are on different tasks, whose returns cannot be compared."""
    tasks = [each for each in select_tasks(snapshot, query, scoring.is_test) if each.groups]
    if not tasks or any(each.task.env_kwargs != tasks[0].task.env_kwargs for each in tasks):
        return None
    best = TaskResult(snapshot, tasks[0], scoring).best_run
    return best.run if best else None


def describe_sweep(
    snapshot: Snapshot, record: SweepRecord, query: RunQuery | None = None, scoring: Scoring | None = None
) -> Sweep:
    """The query and the scoring go for its `members` and its `best`."""
    query, scoring = query or RunQuery(), scoring or Scoring()
    runs = {place: snapshot.runs[id_] for place, id_ in enumerate(record.runs) if id_ in snapshot.runs}
    own = dataclasses.replace(query, env=record.spec["base"]["env"], sweep=record.id)
    shown = runs
    if query.given() or scoring.given():
        found = {run.id: run for run in find_runs(snapshot, own, scoring)}
        shown = {place: found[run.id] for place, run in runs.items() if run.id in found}
    params = current_params(record.initial, record.rounds)
    is_population = record.spec["method"] in POPULATION_METHODS
    if not is_population:
        best = _best_run(snapshot, own, scoring)
    elif refused := [*query.given(), *scoring.given().keys() & {"goal"}]:
        raise InvalidInput(
            refused[0], "cannot go with a population, which chooses its winner on validation episodes"
        )
    else:
        best = max((run for run in runs.values() if run.best), key=rank_in_population, default=None)
    return Sweep(
        id=record.id,
        name=record.name,
        method=record.spec["method"],
        env=record.spec["base"]["env"],
        state=_state(record, list(runs.values())),
        step=sum(run.step for run in runs.values()),
        steps=sum(max(run.step, (run.steps or 0) * (run.state in ACTIVE_STATES)) for run in runs.values()),
        runs=record.runs,
        members=[_member(place, run, params[place], scoring) for place, run in shown.items()],
        lineage=[Copied(**msgspec.structs.asdict(copy)) for copy in record.lineage],
        best=best.id if best else None,
        schedule=schedule_of(record, best) if is_population and best else [],
        spec=record.spec,
        created_at=record.created_at,
    )
