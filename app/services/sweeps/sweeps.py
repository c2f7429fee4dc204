"""Submitting, reading, controlling and deleting sweeps. `sweep_views.py` builds their records."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.experiments import ExperimentService
from rlboard.app.services.runs.moving import move_experiment
from rlboard.app.services.runs.runs import RunService
from rlboard.app.services.studies.confirm import Confirmed, confirm_top
from rlboard.app.services.studies.studies import StudyService
from rlboard.app.services.submitting.initial_weights import in_parents_project
from rlboard.app.services.submitting.submit import check_size
from rlboard.app.services.sweeps.sweep_studies import closing_study_of
from rlboard.app.services.sweeps.sweep_views import Sweep, SweepPreview, describe_sweep, project_of_sweep
from rlboard.app.services.workspace import Workspace
from rlboard.credentials import hide_credentials
from rlboard.errors import NotFound, WrongState
from rlboard.projects import NO_PROJECT, is_in_project
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.status import ACTIVE_STATES, now
from rlboard.rundir.sweeps import TUNING_FORMAT, SweepRecord, new_sweep_id, read_sweep
from rlboard.search.advance import SWEEP
from rlboard.search.closing_study import closing_study_id
from rlboard.search.cost import fixed_cost, tuning_cost
from rlboard.search.plan import SweepPlan, plan
from rlboard.search.trial_configs import with_used_seeds
from rlboard.search.tuning_plan import TuningPlan, plan_tuning
from rlboard.spec.run import Confirmation
from rlboard.spec.sweep import POPULATION_METHODS, SweepConfirmation, SweepSpec
from rlboard.spec.validation import quote
from rlboard.study.record import StudyRecord


class SweepService:
    """The sweeps of a workspace."""

    def __init__(self, workspace: Workspace, runs: RunService) -> None:
        self._workspace, self._data, self.runs = workspace, workspace.data, runs
        self.experiments = ExperimentService(workspace, runs, SWEEP)
        self._studies = StudyService(workspace, runs)

    def submit(self, spec: SweepSpec, idempotency_key: str | None = None) -> Sweep:
        """Plan the sweep, and queue all of its first runs or none."""
        spec = spec.model_copy(update={"base": in_parents_project(self._workspace.index, spec.base)})
        sweep_id = new_sweep_id(spec.method, spec.base.env)
        planned, request = self._plan(spec, sweep_id), spec.model_dump(exclude_defaults=True)
        stored = planned.spec.model_dump(mode="json", exclude_none=True)
        stored["base"] = spec.base.model_dump(mode="json", exclude_unset=True)
        new_record = partial(
            SweepRecord, id=sweep_id, name=planned.name, created_at=now(), spec=hide_credentials(stored)
        )
        if isinstance(planned, TuningPlan):
            record = new_record(format_version=TUNING_FORMAT, is_open=True, steps=planned.steps, initial=[])
            templates = with_used_seeds(planned.templates, self._studies.used_seeds(spec.base.env))
            return self.get(self.experiments.submit(record, templates, request, idempotency_key))
        record = new_record(steps=planned.configs[0].steps, initial=planned.points)
        return self.get(self.experiments.submit_whole(record, planned.configs, request, idempotency_key))

    def _plan(self, spec: SweepSpec, sweep_id: str) -> SweepPlan | TuningPlan:
        inspect, check = self._workspace.probe.inspect, partial(check_size, self._workspace)
        if spec.method == "tpe":
            return plan_tuning(spec, inspect, check, self._workspace.limits, self._workspace.scripts)
        return plan(spec, sweep_id, inspect, check, self._workspace.scripts)

    def preview(self, spec: SweepSpec) -> SweepPreview:
        """Check a sweep as `submit` does, and say what it would search and cost. Nothing is queued."""
        planned = self._plan(spec, "")
        if isinstance(planned, TuningPlan):
            cost = tuning_cost(planned.spec, planned.steps)
        else:
            cost = fixed_cost(len(planned.configs), sum(config.steps for config in planned.configs))
        space = planned.spec.model_dump(mode="json", exclude_none=True, include={"space"})["space"]
        return SweepPreview(**vars(cost), space=space)

    def read(self, sweep_id: str) -> tuple[SweepRecord, StudyRecord | None, Snapshot]:
        """Return the sweep's record, its closing study's, and an up-to-date snapshot of its project."""
        record, index = read_sweep(self._data, sweep_id), self._workspace.index
        study = closing_study_of(self._data, record)
        for run_id in (*record.runs, *(study.runs if study else ())):
            index.refresh(run_id)
        everything = index.snapshot()
        runs = filter(None, map(everything.runs.get, record.runs))
        projects = {run.project or NO_PROJECT for run in runs}
        return record, study, index.snapshot(projects.pop()) if len(projects) == 1 else everything

    def get(self, sweep_id: str, query: RunQuery | None = None, scoring: Scoring | None = None) -> Sweep:
        record, study, snapshot = self.read(sweep_id)
        sweep = describe_sweep(snapshot, record, study, query, scoring)
        if query and not is_in_project(sweep.project, query.project):
            home = f"the project {quote(sweep.project)}" if sweep.project else "no project"
            raise NotFound(f"project: the sweep {sweep_id} is in {home}")
        return sweep

    def all(self, project: str | None = None) -> list[Sweep]:
        """List the sweeps, the newest first."""
        records = sorted(self.experiments.records(), key=lambda record: record.created_at, reverse=True)
        snapshot = self._workspace.index.snapshot()
        chosen = (record for record in records if is_in_project(project_of_sweep(snapshot, record), project))
        return [describe_sweep(snapshot, record, closing_study_of(self._data, record)) for record in chosen]

    def move(self, sweep_id: str, project: str | None) -> Sweep:
        """Move a sweep, its runs and those that confirm it to a project, or out of theirs."""
        move_experiment(self._workspace, ("sweep", self.read(sweep_id)[0].id), project)
        return self.get(sweep_id)

    def _command(self, sweep_id: str, command: Callable[[ExperimentService[Any], str], None]) -> Sweep:
        """Give a command to the sweep and to its closing study. It is refused only if both refuse it.

        The sweep comes first: once it has obeyed, it cannot start a study that would miss the command.
        """
        refusal = None
        try:
            command(self.experiments, sweep_id)
        except WrongState as error:
            refusal = error
        if study := closing_study_of(self._data, read_sweep(self._data, sweep_id)):
            try:
                command(self._studies.experiments, study.id)
            except WrongState as error:
                if refusal and study.is_open:
                    raise error from None
            else:
                refusal = None
        if refusal:
            raise refusal
        return self.get(sweep_id)

    def cancel(self, sweep_id: str) -> Sweep:
        return self._command(sweep_id, ExperimentService.cancel)

    def pause(self, sweep_id: str) -> Sweep:
        return self._command(sweep_id, ExperimentService.pause)

    def resume(self, sweep_id: str) -> Sweep:
        return self._command(sweep_id, ExperimentService.resume)

    def confirm(
        self,
        sweep_id: str,
        wanted: SweepConfirmation,
        query: RunQuery,
        scoring: Scoring,
        idempotency_key: str | None = None,
    ) -> Confirmed:
        """Queue the sweep's top configurations, or a population's winning schedule, on fresh seeds."""
        sweep = self.get(sweep_id, RunQuery(project=query.project))
        if sweep.method in POPULATION_METHODS and sweep.state in ACTIVE_STATES:
            raise WrongState(f"state: the population is {sweep.state}, and has no winner until it has ended")
        confirmation = Confirmation(env=sweep.env, top=wanted.top, seeds=wanted.seeds)
        query = dataclasses.replace(query, sweep=sweep_id)
        return confirm_top(self._workspace, confirmation, query, scoring, idempotency_key)

    def delete(self, sweep_id: str) -> None:
        """Delete a sweep with its runs and studies. Confirming runs go too, and are stopped if necessary."""

        def studies() -> list[StudyRecord]:
            found = [study for study in self._studies.experiments.records() if study.sweep == sweep_id]
            if any(study.is_open and study.id == closing_study_id(sweep_id) for study in found):
                raise WrongState("state: the sweep's study has not ended; cancel the sweep first")
            return found

        def confirming() -> list[str]:
            snapshot = self._workspace.index.snapshot()
            return [
                run.id for run in snapshot.runs.values() if snapshot.member(run).confirms_sweep == sweep_id
            ]

        def trials() -> list[str]:
            return [run.id for run in self.runs.find(RunQuery(sweep=sweep_id))]

        self.experiments.delete(sweep_id, also=confirming, if_damaged=trials, followers=studies)
