"""Submitting, reading, controlling and deleting sweeps. `sweep_views.py` builds their records."""

import dataclasses
from functools import partial

from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.confirm import Confirmed, confirm_top
from rlboard.app.services.experiments import ExperimentService
from rlboard.app.services.runs import RunService
from rlboard.app.services.submit import check_size
from rlboard.app.services.sweep_views import Sweep, describe_sweep
from rlboard.app.services.workspace import Workspace
from rlboard.credentials import hide_credentials
from rlboard.errors import WrongState
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.status import ACTIVE_STATES, now
from rlboard.rundir.sweeps import SweepRecord, new_sweep_id, read_sweep
from rlboard.search.advance import SWEEP
from rlboard.search.plan import plan
from rlboard.spec.run import Confirmation
from rlboard.spec.sweep import POPULATION_METHODS, SweepConfirmation, SweepSpec


class SweepService:
    """The sweeps of a workspace."""

    def __init__(self, workspace: Workspace, runs: RunService) -> None:
        self._workspace, self._data, self.runs = workspace, workspace.data, runs
        self.experiments = ExperimentService(workspace, runs, SWEEP)

    def submit(self, spec: SweepSpec, idempotency_key: str | None = None) -> Sweep:
        """Plan the sweep's runs, and queue all of them or none."""
        workspace, sweep_id = self._workspace, new_sweep_id(spec.method, spec.base.env)
        planned = plan(spec, sweep_id, workspace.probe.inspect, partial(check_size, workspace))
        stored = planned.spec.model_dump(mode="json", exclude_none=True)
        record = SweepRecord(
            id=sweep_id,
            name=planned.name,
            created_at=now(),
            spec=hide_credentials(stored | {"base": spec.base.model_dump(mode="json", exclude_unset=True)}),
            steps=planned.configs[0].steps,
            initial=planned.points,
        )
        request = spec.model_dump(exclude_defaults=True)
        return self.get(self.experiments.submit_whole(record, planned.configs, request, idempotency_key))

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
