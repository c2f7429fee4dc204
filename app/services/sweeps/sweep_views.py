"""A sweep as the API shows it: its stored record, together with the states and scores of its runs."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from rlboard.app.analytics.filters.listing import find_runs
from rlboard.app.analytics.filters.selection import select_tasks
from rlboard.app.analytics.ranking.best_run import rank_in_population
from rlboard.app.analytics.ranking.rescoring import rescored
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.analytics.ties import Tie, ties_of
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.experiments import experiment_state, pause_warnings
from rlboard.app.services.studies.study_views import summarise_study
from rlboard.app.services.sweeps.population_rounds import SweepRound, describe_rounds
from rlboard.app.services.sweeps.sweep_importances import sweep_importances
from rlboard.app.services.sweeps.winning_schedule import winning_schedule
from rlboard.errors import InvalidInput
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.status import ACTIVE_STATES, State
from rlboard.rundir.sweeps import Copy, SweepRecord
from rlboard.rundir.trials import Refusal
from rlboard.search.cost import SweepCost, tuning_cost
from rlboard.search.history import current_params
from rlboard.spec.measures import BY_RETURN
from rlboard.spec.sweep import POPULATION_METHODS, SweepSpec
from rlboard.spec.unstored import unstored_defaults
from rlboard.study.record import StudyRecord
from rlboard.study.verdicts import StudyVerdict


@dataclass(frozen=True)
class SweepMember:
    """One run of a sweep: a trial, or a member of a population."""

    member: int
    trial: int | None
    """The number of its trial, from 0, which the seeds of one point share. None in a population."""
    run: str
    seed: int | str | None
    state: State
    step: int
    params: dict[str, Any]
    """Its current values of the searched parameters."""
    score: float | None
    best_step: int | None
    validation_return: float | None
    seen_return: float | None
    test_return: float | None
    generalisation_gap: float | None
    error: str | None
    validation_score: float | None
    test_score: float | None
    """These two are its best weights' values of the sweep's `rank_by`, which by default is the return."""


@dataclass(frozen=True)
class Sweep:
    """A search over parameters, or a population, with its progress and results."""

    id: str
    name: str
    project: str | None
    method: str
    env: str
    state: State
    """It is `finished` if any of its runs finished and the rest have ended."""
    step: int
    steps: int
    """`step` and `steps` are sums over its runs and its study's, with the trials that are yet to come."""
    runs: list[str]
    members: list[SweepMember]
    """The runs among `runs` that have not been deleted."""
    lineage: list[Copy]
    """Each copy of weights within a population."""
    rounds: list[SweepRound]
    """A population's selections so far, with the reason for each in which nobody copied."""
    best: str | None
    """The run with the best weights, or a population's winner. After a closing study it is the study's. None
    if its runs are on different tasks."""
    best_params: dict[str, Any] | None
    """The values of the searched parameters in that run."""
    best_test_score: float | None
    """Its best weights' test value of the sweep's `rank_by`, which by default is the return."""
    study: str | None
    """The id of the study that ends a `tpe` sweep, from its start until it is deleted."""
    verdict: StudyVerdict | None
    """That study's verdict. Its variants are `preset`, and the best trials as `trial N`."""
    ties: list[Tie]
    """The trials that are too close to call, with the study that would settle it. Empty while it trains,
    or if it has a `study` of its own."""
    schedule: list[dict[str, Any]]
    """The parameters that trained the winner's weights from each `step`, and in which `member`."""
    importances: dict[str, float]
    """Each searched parameter's share in what makes a trial good, the largest first. They add up to 1."""
    importances_note: str | None
    """Why `importances` is empty, if it is."""
    refused: list[Refusal]
    """The points that a `tpe` sweep drew and did not train, since a run would refuse them."""
    ended_early: str | None
    """Why a `tpe` sweep has fewer trials than its spec asks for."""
    hindrance: str | None
    """Why its next runs are not being queued."""
    warnings: list[str]
    cost: SweepCost | None
    """What a `tpe` sweep may take in all, as of its submission."""
    spec: dict[str, Any]
    created_at: str


@dataclass(frozen=True)
class SweepPreview(SweepCost):
    """What a sweep would cost, and what it would search. Nothing has been queued."""

    space: dict[str, Any]


def _final_step(run: Run) -> int:
    return max(run.step, run.steps or 0) if run.state in ACTIVE_STATES else run.step


def _steps_to_come(record: SweepRecord) -> int:
    """The steps of the trials that a `tpe` sweep has yet to choose."""
    if not record.is_open or record.ended_early:
        return 0
    return int(record.spec["trials"] - len(record.trials)) * record.seeds_per_trial * record.steps


def _member(
    record: SweepRecord, position: int, run: Run, params: dict[str, Any], scoring: Scoring
) -> SweepMember:
    held_out, best, criterion = run.generalisation, run.best, run.criterion
    return SweepMember(
        member=position,
        trial=None if run.search else position // record.seeds_per_trial,
        run=run.id,
        seed=run.seed,
        state=run.state,
        step=run.step,
        params=params,
        score=run.scores[scoring.score_name],
        best_step=run.best.step if run.best else None,
        validation_return=run.best.validation_return if run.best else None,
        seen_return=held_out.train if held_out else None,
        test_return=run.best.test_return if run.best else None,
        generalisation_gap=held_out.gap if held_out else None,
        error=run.error,
        validation_score=criterion.value(best.validation_return, best.validation_means) if best else None,
        test_score=criterion.value(best.test_return, best.test_means) if best else None,
    )


def _board_of(snapshot: Snapshot, query: RunQuery, scoring: Scoring) -> TaskResult | None:
    """Rank the trials. None if there are none, or if their tasks are not comparable."""
    tasks = [task for task in select_tasks(snapshot, query, scoring.played_on) if task.ranked_groups]
    if not tasks or any(selected.task.env_kwargs != tasks[0].task.env_kwargs for selected in tasks):
        return None
    return TaskResult(snapshot, tasks[0], scoring)


def project_of_sweep(snapshot: Snapshot, record: SweepRecord) -> str | None:
    """The project of its runs. If all are deleted, the one that it was last moved or submitted to."""
    if run := next(filter(None, map(snapshot.runs.get, record.runs)), None):
        return run.project
    return (record.spec["base"].get("project") if record.moved_to is None else record.moved_to) or None


def _searched_values(
    record: SweepRecord, runs: dict[int, Run], params: list[dict[str, Any]], run: Run
) -> dict[str, Any]:
    """A run's values of the searched parameters. It may be a trial, one on a fresh seed, or the preset."""
    for position, trial in runs.items():
        if trial.id == run.id or trial.group == run.confirms:
            return params[position]
    settings = {**unstored_defaults(run.algorithm, run.model), **run.params}
    settings |= {"algorithm": run.algorithm, "model": run.model}
    return {name: settings[name] for name in record.spec["space"] if name in settings}


def describe_sweep(
    snapshot: Snapshot,
    record: SweepRecord,
    study: StudyRecord | None,
    query: RunQuery | None = None,
    scoring: Scoring | None = None,
) -> Sweep:
    """Build the API's record of a sweep. The query and the scoring apply to its `members` and `best`."""
    query, scoring = query or RunQuery(), scoring or Scoring()
    runs = {position: snapshot.runs[id_] for position, id_ in enumerate(record.runs) if id_ in snapshot.runs}
    own_runs = dataclasses.replace(query, env=record.spec["base"]["env"], sweep=record.id)
    shown, criterion = runs, next((run.criterion for run in runs.values()), BY_RETURN)
    if query.filters() or scoring.given():
        found = {run.id: run for run in find_runs(snapshot, own_runs, scoring)}
        shown = {position: found[run.id] for position, run in runs.items() if run.id in found}
    elif any(run.criterion != BY_RETURN for run in runs.values()):
        own = Scoring(rank_by=criterion.metric, goal=criterion.goal)
        shown = dict(zip(runs, rescored(snapshot, list(runs.values()), own), strict=True))
    params = current_params(record.initial, record.rounds)
    is_population = record.spec["method"] in POPULATION_METHODS
    board = None if is_population else _board_of(snapshot, own_runs, scoring)
    if not is_population:
        best = board.best_run.run if board and board.best_run else None
    elif refused := [*query.filters(), *(["goal"] if scoring.goal not in (None, criterion.goal) else [])]:
        raise InvalidInput(
            refused[0], "cannot go with a population, which chooses its winner on validation episodes"
        )
    else:
        best = max((run for run in runs.values() if run.best), key=rank_in_population, default=None)
    is_own_measure = not scoring.rank_by or scoring.measure == criterion.measure
    sign = criterion.sign if is_own_measure and not scoring.goal else scoring.sign
    importances = sweep_importances(record, shown, scoring.score_name, sign)
    is_tuning = record.spec["method"] == "tpe"
    state = experiment_state(record, list(runs.values()), in_lockstep=is_population)
    closing = summarise_study(snapshot, study) if study else None
    if closing and closing.state in (*ACTIVE_STATES, "cancelled") and state not in ACTIVE_STATES:
        state = "running" if closing.state == "queued" else closing.state
    closing_runs = [run for run_id in (study.runs if study else ()) if (run := snapshot.runs.get(run_id))]
    tested = best.best if best else None
    return Sweep(
        id=record.id,
        name=record.name,
        project=project_of_sweep(snapshot, record),
        method=record.spec["method"],
        env=record.spec["base"]["env"],
        state=state,
        step=sum(run.step for run in runs.values()) + (closing.step if closing else 0),
        steps=sum(map(_final_step, runs.values()))
        + _steps_to_come(record)
        + (closing.steps if closing else 0),
        runs=record.runs,
        members=[
            _member(record, position, run, params[position], scoring) for position, run in shown.items()
        ],
        lineage=record.lineage,
        rounds=describe_rounds(record, criterion),
        best=best.id if best else None,
        best_params=_searched_values(record, runs, params, best) if best else None,
        best_test_score=criterion.value(tested.test_return, tested.test_means) if tested else None,
        study=closing.id if closing else None,
        verdict=next(iter(closing.verdicts.values())) if closing else None,
        ties=ties_of(board) if board and not closing and state not in ACTIVE_STATES else [],
        schedule=winning_schedule(record, best) if is_population and best else [],
        importances=importances.shares,
        importances_note=importances.why_none,
        refused=record.refused,
        ended_early=record.ended_early,
        hindrance=closing.hindrance if closing else record.hindrance,
        warnings=pause_warnings(study or record, [*runs.values(), *closing_runs]),
        cost=tuning_cost(SweepSpec.parse(record.spec), record.steps) if is_tuning else None,
        spec=record.spec,
        created_at=record.created_at,
    )
