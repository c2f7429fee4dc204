"""Submitting, finding, changing and removing runs."""

import threading
from contextlib import suppress

import msgspec
from sqlalchemy import Connection

from rlboard.app.analytics.listing import RunFilter, sort_runs
from rlboard.app.analytics.runs import Run
from rlboard.app.analytics.standings import Scoring
from rlboard.app.db import annotations, jobs, key_choices
from rlboard.app.services.confirm import fresh_seed_configs
from rlboard.app.services.folders import choose_keys
from rlboard.app.services.submit import submit
from rlboard.app.services.workspace import Workspace
from rlboard.errors import NotFound, WrongState
from rlboard.rundir.status import ACTIVE_STATES, read_status, record_end
from rlboard.spec.resolve import resolve
from rlboard.spec.run import Confirmation, KeyChoice, RunConfig, RunPatch, RunSpec


class RunService:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._index, self._data = workspace, workspace.index, workspace.data
        self._editing, self._confirming = threading.Lock(), threading.Lock()

    def submit(self, spec: RunSpec, idempotency_key: str | None = None) -> list[Run]:
        configs = resolve(spec, self._workspace.probe.inspect)
        return self._queue(configs, spec.model_dump(exclude_defaults=True), idempotency_key)

    def confirm(
        self, wanted: Confirmation, scoring: Scoring, idempotency_key: str | None = None
    ) -> list[Run]:
        """Queues the top configurations again, on seeds that no run of the environment has used."""
        # One at a time, or two requests would pick the same seeds.
        with self._confirming:
            configs = fresh_seed_configs(self._index, wanted, scoring, self._workspace.probe.inspect)
            return self._queue(configs, [wanted.model_dump(), scoring], idempotency_key)

    def _queue(self, configs: list[RunConfig], request: object, idempotency_key: str | None) -> list[Run]:
        run_ids = submit(self._data, self._workspace.database, configs, request, idempotency_key)
        runs = []
        for run_id in run_ids:
            # For a repeated key, some may have been deleted since.
            with suppress(NotFound):
                runs.append(self.get(run_id))
        return runs

    def get(self, run_id: str) -> Run:
        """As its files are at this moment."""
        self._index.refresh(run_id)
        return self._index.run(run_id)

    def find(self, wanted: RunFilter, sort: str = "-created_at") -> list[Run]:
        return sort_runs(wanted.apply(self._index.runs()), sort)

    def is_own(self, run_id: str) -> bool:
        return self._index.folder(run_id).parent == self._data.runs

    def edit(self, run_id: str, patch: RunPatch) -> Run:
        self.get(run_id)
        if patch.step_key is not None or patch.return_key is not None:
            choose_keys(self._workspace, run_id, patch)
        if changes := patch.model_dump(exclude_none=True, exclude=set(KeyChoice.model_fields)):
            with self._editing:
                with self._workspace.database.begin() as connection:
                    annotations.save(connection, run_id, changes)
                    saved = annotations.load(connection, run_id)
                self._index.annotate(saved)
        return self.get(run_id)

    def cancel(self, run_id: str) -> Run:
        """A queued run is cancelled at once. A running one saves its weights first."""
        run = self.get(run_id)
        if run.state not in ACTIVE_STATES:
            raise WrongState(f"state: the run is {run.state}, so there is nothing to cancel")
        with self._workspace.database.begin() as connection:
            job = jobs.request_cancel(connection, run_id)
            if job is None:
                run = self.get(run_id)
                if run.state != "queued" or not self.is_own(run_id):
                    raise WrongState(f"state: the run is {run.state}, and is not in this service's queue")
            elif job.state == "running" and self._has_no_supervisor(connection, job):
                job = jobs.change(connection, job, state="cancelled")
            if job is None or job.state == "cancelled":
                record_end(self._index.folder(run_id), "cancelled")
        return self.get(run_id)

    def _has_no_supervisor(self, connection: Connection, job: jobs.Job) -> bool:
        with suppress(OSError, msgspec.MsgspecError):
            status = read_status(self._index.folder(job.run_id))
            if status and status.is_abandoned():
                return True
        return job in jobs.silent_for(connection, jobs.LEASE_SECONDS)

    def delete(self, run_id: str) -> None:
        run = self.get(run_id)
        if not self.is_own(run_id):
            raise WrongState("source: the run is not directly in the data folder, and others are read-only")
        with self._workspace.database.begin() as connection:
            # A folder that was copied here while it trained says so for ever, with no job and no process.
            if run.state in ACTIVE_STATES and (run.pid or run_id in jobs.active_run_ids(connection)):
                raise WrongState(f"state: the run is {run.state}; cancel it first")
            jobs.forget(connection, run_id)
            annotations.forget(connection, run_id)
            key_choices.save(connection, run_id, None, None)
        self._data.remove_run(self._index.folder(run_id).name)
        self._index.annotate({run_id: {}})
        self._index.refresh(run_id)

    def cancel_orphans(self) -> None:
        """A queued run with no job, as after the database was lost, would wait for ever."""
        waiting = [run.id for run in self._index.runs() if run.state == "queued" and self.is_own(run.id)]
        if not waiting:
            return
        with self._workspace.database.begin() as connection:
            active = jobs.active_run_ids(connection)
            for run_id in waiting:
                if run_id not in active and self.get(run_id).state == "queued":
                    record_end(self._index.folder(run_id), "cancelled", "the queue has no job for this run")
                    self._index.refresh(run_id)
