"""Submitting, following and controlling sweeps."""

import dataclasses
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from rlboard.app.db import jobs
from rlboard.app.db.removing import Removal
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.confirm import Confirmed, confirm_top
from rlboard.app.services.control import BEING_CANCELLED
from rlboard.app.services.runs import RunService
from rlboard.app.services.submit import check_size, queue_runs
from rlboard.app.services.sweep_views import Sweep, describe_sweep
from rlboard.app.services.workspace import Workspace
from rlboard.credentials import hide_credentials
from rlboard.errors import NotFound, WrongState
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.disk import using_reserve
from rlboard.rundir.status import ACTIVE_STATES, State, now
from rlboard.rundir.sweeps import SweepRecord, new_sweep_id, read_sweep, sweep_ids, sweep_path, write_sweep
from rlboard.search.plan import plan
from rlboard.spec.run import Confirmation
from rlboard.spec.sweep import POPULATION_METHODS, SweepConfirmation, SweepSpec

log = logging.getLogger("rlboard")


class SweepService:
    def __init__(self, workspace: Workspace, runs: RunService) -> None:
        self._workspace, self._data, self.runs = workspace, workspace.data, runs

    def submit(self, spec: SweepSpec, idempotency_key: str | None = None) -> Sweep:
        """Queues all of its runs, or none."""
        workspace, sweep_id = self._workspace, new_sweep_id(spec.method, spec.base.env)
        planned = plan(spec, sweep_id, workspace.probe.inspect, partial(check_size, workspace))
        stored = planned.spec.model_dump(mode="json", exclude_none=True)
        record = SweepRecord(
            id=sweep_id,
            name=planned.name,
            created_at=now(),
            spec=hide_credentials(stored | {"base": spec.base.model_dump(mode="json", exclude_unset=True)}),
            steps=planned.configs[0].steps,
            runs=[],
            initial=planned.points,
        )
        request = spec.model_dump(exclude_defaults=True)
        run_ids = queue_runs(workspace, planned.configs, request, idempotency_key, record)
        if not sweep_path(self._data, sweep_id).exists():
            earlier = (each.id for each in self._records() if each.runs == run_ids)
            if not (sweep_id := next(earlier, "")):
                raise WrongState("Idempotency-Key: the sweep that was queued with this key has been deleted")
        return self.get(sweep_id)

    def _records(self) -> Iterator[SweepRecord]:
        for sweep_id in sweep_ids(self._data):
            with suppress(NotFound, WrongState):
                yield read_sweep(self._data, sweep_id)

    def read(self, sweep_id: str) -> tuple[SweepRecord, Snapshot]:
        """Its file, and a snapshot in which its runs are as their files are at this moment."""
        record, index = read_sweep(self._data, sweep_id), self._workspace.index
        for run_id in record.runs:
            index.refresh(run_id)
        return record, index.snapshot()

    def get(self, sweep_id: str, query: RunQuery | None = None, scoring: Scoring | None = None) -> Sweep:
        record, snapshot = self.read(sweep_id)
        return describe_sweep(snapshot, record, query, scoring)

    def all(self) -> list[Sweep]:
        """The newest first."""
        records = sorted(self._records(), key=lambda record: record.created_at, reverse=True)
        snapshot = self._workspace.index.snapshot()
        return [describe_sweep(snapshot, record) for record in records]

    def _members(self, sweep_id: str, verb: str, *states: State) -> list[str]:
        """Those that wait come first, so that none is started in the slot of one that has been stopped."""
        sweep = self.get(sweep_id)
        members = [each for each in sweep.members if each.state in states]
        if not members:
            raise WrongState(f"state: the sweep is {sweep.state}, and has no run that can be {verb}")
        return [each.run for each in sorted(members, key=lambda each: each.state == "running")]

    def _command(
        self, sweep_id: str, verb: str, run_ids: list[str], command: Callable[[str], Run], *states: State
    ) -> Sweep:
        """Run by run, so that the queue is never locked for long. One that refuses holds up no other."""
        causes = []
        for run_id in run_ids:
            with suppress(NotFound):
                try:
                    command(run_id)
                except WrongState as error:
                    # It may have ended meanwhile, or be about to.
                    if self.runs.get(run_id).state in states and str(error) != BEING_CANCELLED:
                        causes.append(str(error).split(": ", 1)[-1])
        if causes:
            share = f"{len(causes):,} of {len(run_ids):,}"
            raise WrongState(f"state: of the sweep's runs, {share} could not be {verb}: {causes[0]}")
        return self.get(sweep_id)

    def cancel(self, sweep_id: str) -> Sweep:
        run_ids = self._members(sweep_id, "cancelled", *ACTIVE_STATES)
        with using_reserve(self._data.path), self._workspace.changing() as change:
            jobs.lock_sweep(change.connection, sweep_id)
            record = read_sweep(self._data, sweep_id)
            record.cancelled = True
            change.files.keep(sweep_path(self._data, sweep_id))
            write_sweep(self._data, record)
        return self._command(sweep_id, "cancelled", run_ids, self.runs.control.cancel, *ACTIVE_STATES)

    def pause(self, sweep_id: str) -> Sweep:
        run_ids = self._members(sweep_id, "paused", "queued", "running")
        return self._command(sweep_id, "paused", run_ids, self.runs.control.pause, "queued", "running")

    def resume(self, sweep_id: str) -> Sweep:
        run_ids = self._members(sweep_id, "resumed", "paused")
        with self._workspace.database.connect() as connection:
            self._workspace.limits.check_queue(jobs.count_waiting(connection), len(run_ids))
        return self._command(sweep_id, "resumed", run_ids, self.runs.control.resume, "paused")

    def confirm(
        self,
        sweep_id: str,
        wanted: SweepConfirmation,
        query: RunQuery,
        scoring: Scoring,
        idempotency_key: str | None = None,
    ) -> Confirmed:
        sweep = self.get(sweep_id)
        if sweep.method in POPULATION_METHODS and sweep.state in ACTIVE_STATES:
            raise WrongState(f"state: the population is {sweep.state}, and has no winner until it has ended")
        confirmation = Confirmation(env=sweep.env, top=wanted.top, seeds=wanted.seeds)
        query = dataclasses.replace(query, sweep=sweep_id)
        return confirm_top(self._workspace, confirmation, query, scoring, idempotency_key)

    def _trials_and_confirmations(self, sweep_id: str, with_jobs: set[str]) -> tuple[list[Run], list[Run]]:
        """Those in the data folder, as they are at this moment; also if the sweep's file is damaged."""
        index = self._workspace.index
        # Another server may have only just queued some.
        for run_id in with_jobs - {run.id for run in index.runs()}:
            index.refresh(run_id)
        try:
            record, snapshot = self.read(sweep_id)
            trials = [snapshot.runs[run_id] for run_id in record.runs if run_id in snapshot.runs]
        except WrongState:
            trials, snapshot = self.runs.find(RunQuery(sweep=sweep_id)), index.snapshot()
        confirming = [
            run for run in snapshot.runs.values() if snapshot.member(run).confirms_sweep == sweep_id
        ]
        is_own = self.runs.is_own
        return [run for run in trials if is_own(run.id)], [run for run in confirming if is_own(run.id)]

    def _removal(self, sweep_id: str, with_jobs: set[str]) -> Removal:
        trials, confirming = self._trials_and_confirmations(sweep_id, with_jobs)
        if any(run.state in ACTIVE_STATES for run in trials):
            raise WrongState("state: the sweep has runs that have not ended; cancel it first")
        folders = {run.id: self._workspace.index.folder(run.id) for run in (*trials, *confirming)}
        return Removal(folders, [sweep_path(self._data, sweep_id)])

    def delete(self, sweep_id: str) -> None:
        """With its runs, and those that confirm it, which are stopped if they have not ended."""
        self._workspace.remove(partial(self._removal, sweep_id))
        log.info("%s deleted", sweep_id)
