"""Submitting, reading, controlling and deleting sweeps. `sweep_views.py` builds their records."""

import dataclasses
from functools import partial

from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.confirm import Confirmed, confirm_top
from rlboard.app.services.experiments import ExperimentService
from rlboard.app.services.runs import RunService
from rlboard.app.services.submit import check_size
from rlboard.app.services.sweep_views import Sweep, SweepPreview, describe_sweep
from rlboard.app.services.workspace import Workspace
from rlboard.credentials import hide_credentials
from rlboard.errors import WrongState
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.status import ACTIVE_STATES, now
from rlboard.rundir.sweeps import TUNING_FORMAT, SweepRecord, new_sweep_id, read_sweep
from rlboard.search.advance import SWEEP
from rlboard.search.cost import fixed_cost, tuning_cost
from rlboard.search.plan import SweepPlan, plan
from rlboard.search.tuning_plan import TuningPlan, plan_tuning
from rlboard.spec.run import Confirmation
from rlboard.spec.sweep import POPULATION_METHODS, SweepConfirmation, SweepSpec


class SweepService:
    """The sweeps of a workspace."""

    def __init__(self, workspace: Workspace, runs: RunService) -> None:
        self._workspace, self._data, self.runs = workspace, workspace.data, runs
        self.experiments = ExperimentService(workspace, runs, SWEEP)

    def submit(self, spec: SweepSpec, idempotency_key: str | None = None) -> Sweep:
        """Plan the sweep, and queue all of its first runs or none."""
        sweep_id = new_sweep_id(spec.method, spec.base.env)
        planned, request = self._plan(spec, sweep_id), spec.model_dump(exclude_defaults=True)
        stored = planned.spec.model_dump(mode="json", exclude_none=True)
        stored["base"] = spec.base.model_dump(mode="json", exclude_unset=True)
        new_record = partial(
            SweepRecord, id=sweep_id, name=planned.name, created_at=now(), spec=hide_credentials(stored)
        )
        if isinstance(planned, TuningPlan):
            record = new_record(format_version=TUNING_FORMAT, is_open=True, steps=planned.steps, initial=[])
            return self.get(self.experiments.submit(record, planned.templates, request, idempotency_key))
        record = new_record(steps=planned.configs[0].steps, initial=planned.points)
        return self.get(self.experiments.submit_whole(record, planned.configs, request, idempotency_key))

    def _plan(self, spec: SweepSpec, sweep_id: str) -> SweepPlan | TuningPlan:
        inspect, check = self._workspace.probe.inspect, partial(check_size, self._workspace)
        if spec.method == "tpe":
            return plan_tuning(spec, inspect, check, self._workspace.limits)
        return plan(spec, sweep_id, inspect, check)

    def preview(self, spec: SweepSpec) -> SweepPreview:
        """Check a sweep as `submit` does, and say what it would search and cost. Nothing is queued."""
        planned = self._plan(spec, "")
        if isinstance(planned, TuningPlan):
            cost = tuning_cost(planned.spec, planned.steps)
        else:
            cost = fixed_cost(len(planned.configs), sum(config.steps for config in planned.configs))
        space = planned.spec.model_dump(mode="json", exclude_none=True, include={"space"})["space"]
        return SweepPreview(**vars(cost), space=space)

    def read(self, sweep_id: str) -> tuple[SweepRecord, Snapshot]:
        """Return the sweep's stored record, and a snapshot in which its runs are up to date."""
        record, index = read_sweep(self._data, sweep_id), self._workspace.index
        for run_id in record.runs:
            index.refresh(run_id)
        return record, index.snapshot()

    def get(self, sweep_id: str, query: RunQuery | None = None, scoring: Scoring | None = None) -> Sweep:
        record, snapshot = self.read(sweep_id)
        return describe_sweep(snapshot, record, query, scoring)

    def all(self) -> list[Sweep]:
        """List all sweeps, the newest first."""
        records = sorted(self.experiments.records(), key=lambda record: record.created_at, reverse=True)
        snapshot = self._workspace.index.snapshot()
        return [describe_sweep(snapshot, record) for record in records]

    def cancel(self, sweep_id: str) -> Sweep:
        self.experiments.cancel(sweep_id)
        return self.get(sweep_id)

    def pause(self, sweep_id: str) -> Sweep:
        self.experiments.pause(sweep_id)
        return self.get(sweep_id)

    def resume(self, sweep_id: str) -> Sweep:
        self.experiments.resume(sweep_id)
        return self.get(sweep_id)

    def confirm(
        self,
        sweep_id: str,
        wanted: SweepConfirmation,
        query: RunQuery,
        scoring: Scoring,
        idempotency_key: str | None = None,
    ) -> Confirmed:
        """Queue the sweep's top configurations, or a population's winning schedule, on fresh seeds."""
        sweep = self.get(sweep_id)
        if sweep.method in POPULATION_METHODS and sweep.state in ACTIVE_STATES:
            raise WrongState(f"state: the population is {sweep.state}, and has no winner until it has ended")
        confirmation = Confirmation(env=sweep.env, top=wanted.top, seeds=wanted.seeds)
        query = dataclasses.replace(query, sweep=sweep_id)
        return confirm_top(self._workspace, confirmation, query, scoring, idempotency_key)

    def delete(self, sweep_id: str) -> None:
        """Delete a sweep with its runs, and with its confirming runs, which are stopped if necessary."""

        def confirming() -> list[str]:
            snapshot = self._workspace.index.snapshot()
            return [
                run.id for run in snapshot.runs.values() if snapshot.member(run).confirms_sweep == sweep_id
            ]

        def trials() -> list[str]:
            return [run.id for run in self.runs.find(RunQuery(sweep=sweep_id))]

        self.experiments.delete(sweep_id, also=confirming, if_damaged=trials)
