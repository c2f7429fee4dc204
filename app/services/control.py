"""Telling a run what to do: pausing, resuming, cancelling, and changing it as it trains."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from rlboard.app.db import jobs
from rlboard.app.db.changes import Change, recover
from rlboard.app.db.jobs import Job
from rlboard.app.db.submissions import Submission
from rlboard.app.index.runs import Run
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.rundir.atomic import refresh_folder
from rlboard.rundir.code_copies import keep_copies, missing_copies
from rlboard.rundir.commands import Kind, add_command, present_config, read_commands, withdraw_extension
from rlboard.rundir.config import read_run_config
from rlboard.rundir.disk import using_reserve
from rlboard.rundir.layout import COMMANDS, STATUS
from rlboard.rundir.lease import kill_workers
from rlboard.rundir.population import read_member_plan
from rlboard.rundir.status import ACTIVE_STATES, State, record_end, record_waiting, status_or_none
from rlboard.spec.changes import check_change
from rlboard.spec.resolve import current_code
from rlboard.spec.run import MAX_STEPS, RunConfig
from rlboard.usercode.data_files import changed_data
from rlboard.usercode.record import Code

MOST_COMMANDS = 1000
"""For one run. Beyond it, a run can still be paused, resumed and cancelled."""
BEING_CANCELLED = "state: the run is being cancelled"
_NO_JOB = "the queue has no job for this run"
_ALLOWED: dict[Kind, tuple[str, tuple[State, ...]]] = {
    "pause": ("paused", ("queued", "running")),
    "resume": ("resumed", ("paused", "failed")),
    "cancel": ("cancelled", ACTIVE_STATES),
    "extend": ("extended", ("finished",)),
    "checkpoint": ("told to checkpoint", ("running",)),
    "evaluate": ("told to evaluate", ("running",)),
    "params": ("given new params", (*ACTIVE_STATES, "failed")),
}

log = logging.getLogger("rlboard")


class _Order:
    """One command to one run, while the queue is locked against all others."""

    def __init__(self, change: Change, run: Run, folder: Path, job: Job | None) -> None:
        self.change, self.connection = change, change.connection
        self.run, self.folder, self.job = run, folder, job

    @property
    def is_being_paused(self) -> bool:
        job = self.job
        return bool(job and job.pause_requested and not job.cancel_requested and self.run.state != "paused")

    def require(self, kind: Kind) -> None:
        """Refuses a command that the run's state does not allow."""
        has_lost_its_job = self.run.state == "queued" and self.job is None
        if kind == "resume" and (self.is_being_paused or has_lost_its_job):
            return
        verb, states = _ALLOWED[kind]
        if self.run.state not in states:
            wanted = " or ".join(filter(None, [", ".join(states[:-1]), states[-1]]))
            raise WrongState(
                f"state: the run is {self.run.state}, and only one that is {wanted} can be {verb}"
            )

    def add(self, kind: Kind, **details: Any) -> None:
        if kind not in ("pause", "resume", "cancel") and len(read_commands(self.folder)) >= MOST_COMMANDS:
            raise WrongState(f"state: the run has had {MOST_COMMANDS:,} commands, which is the limit")
        self.change.files.keep(self.folder / COMMANDS)
        add_command(self.folder, kind, **details)

    def is_training(self) -> bool:
        """Whether a supervisor holds it, who will stop it on request."""
        if self.job is None or self.job.state != "running":
            return False
        status = status_or_none(self.folder)
        if status and status.supervisor and status.supervisor.is_gone():
            return False
        return self.job not in jobs.silent_for(self.connection, jobs.LEASE_SECONDS)

    def end_job(self, state: State) -> None:
        """From then on the run's status is this order's to write."""
        if self.job:
            jobs.change(self.connection, self.job, state=state)
            kill_workers(self.folder)
        self.change.files.keep(self.folder / COMMANDS, self.folder / STATUS)


class ControlService:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._index = workspace, workspace.index

    def _get(self, run_id: str) -> Run:
        self._index.refresh(run_id)
        return self._index.run(run_id)

    @contextmanager
    def _ordering(self, run_id: str, what: str | None) -> Iterator[_Order]:
        run, folder = self._get(run_id), self._index.folder(run_id)
        if not run.can.train or not self._workspace.data.holds(folder):
            raise WrongState(f"state: the run is {run.state}, and is not in this service's queue")
        if folder.name != run_id:
            raise WrongState("path: the run's folder has been renamed; give it back the name that it had")
        with self._workspace.changing() as change:
            job = jobs.lock_active(change.connection, run_id)
            refresh_folder(folder)
            order = _Order(change, self._get(run_id), folder, job)
            if order.run.state == "running" and job is None:
                raise WrongState("state: the run is running, but is not in this service's queue")
            if job and job.state == "running" and order.run.state in ("finished", "failed"):
                # Its worker has recorded the end, which the supervisor has yet to hear of.
                jobs.change(change.connection, job, state=order.run.state)
                order.job = None
            yield order
        if what:
            log.info("%s: %s was asked for", run_id, what)

    def check(self, run_id: str, kind: Kind) -> None:
        """Raises what the command would for the run's state, and does nothing."""
        with using_reserve(self._workspace.data.path), self._ordering(run_id, None) as order:
            order.require(kind)

    def _stop(self, run_id: str, kind: Literal["pause", "cancel"], state: State) -> Run:
        with using_reserve(self._workspace.data.path), self._ordering(run_id, kind) as order:
            order.require(kind)
            if order.job and order.job.cancel_requested and kind == "pause":
                raise WrongState(BEING_CANCELLED)
            if not (order.job and getattr(order.job, f"{kind}_requested")):
                order.add(kind)
            if order.job and order.is_training():
                jobs.change(order.connection, order.job, **{f"{kind}_requested": True})
            else:
                order.end_job(state)
                if kind == "pause":
                    record_waiting(order.folder, state)
                else:
                    record_end(order.folder, "finished" if withdraw_extension(order.folder) else state)
        return self._get(run_id)

    def pause(self, run_id: str) -> Run:
        """A run that is training saves all that it needs to go on, and then frees its slot."""
        return self._stop(run_id, "pause", "paused")

    def cancel(self, run_id: str) -> Run:
        """A run that is training saves its weights first. One that waits to be extended is finished again."""
        return self._stop(run_id, "cancel", "cancelled")

    def _queue_again(self, order: _Order, kind: Kind, **details: Any) -> None:
        order.end_job("paused")
        self._workspace.limits.check_queue(jobs.count_waiting(order.connection), 1)
        order.add(kind, **details)
        jobs.enqueue(
            order.connection, {order.run.id: read_run_config(order.folder, "state").needs}, order.run.sweep
        )
        record_waiting(order.folder, "queued")

    def resume(self, run_id: str, code: str = "submitted") -> Run:
        """It goes to the back of the queue. A pause that is still under way is called off."""
        new_code = self._code_to_go_on_with(run_id, code)
        with self._ordering(run_id, "resume") as order:
            order.require("resume")
            if order.job and order.is_being_paused:
                if new_code:
                    raise WrongState("code: the run has not stopped yet; wait until it is paused")
                order.add("resume")
                jobs.change(order.connection, order.job, pause_requested=False)
            else:
                failure = (
                    (order.run.error or "no cause was recorded") if order.run.state == "failed" else None
                )
                self._queue_again(order, "resume", code=new_code, cause=failure)
        return self._get(run_id)

    def extend(
        self, run_id: str, more: int, code: str = "submitted", idempotency_key: str | None = None
    ) -> Run:
        """Trains a finished run for `more` steps, unless the same key has asked for that before."""
        submission = Submission(idempotency_key, ["extend", run_id, more, code])
        with self._workspace.database.connect() as connection:
            if submission.earlier_runs(connection):
                return self._get(run_id)
        facts, new_code = self._facts(run_id), self._code_to_go_on_with(run_id, code)
        with self._ordering(run_id, f"{more:,} more steps") as order:
            # Again, now that no other request can come between.
            if submission.earlier_runs(order.connection):
                return order.run
            order.require("extend")
            submission.remember(order.connection, [run_id])
            steps = max(order.run.steps or 0, order.run.step) + more
            if steps > MAX_STEPS:
                raise InvalidInput("steps", f"would take the run past {MAX_STEPS:,} steps")
            self._workspace.limits.check_size(self._config(order, steps=steps), facts)
            self._queue_again(order, "extend", steps=steps, code=new_code)
        return self._get(run_id)

    def _request(self, run_id: str, kind: Literal["checkpoint", "evaluate"], key: str | None) -> Run:
        """The worker does it within a tenth of a second, or once the update that it is in has ended."""
        submission = Submission(key, [kind, run_id])
        with self._ordering(run_id, kind) as order:
            if submission.earlier_runs(order.connection):
                return order.run
            order.require(kind)
            submission.remember(order.connection, [run_id])
            order.add(kind)
        return self._get(run_id)

    def checkpoint(self, run_id: str, idempotency_key: str | None = None) -> Run:
        return self._request(run_id, "checkpoint", idempotency_key)

    def evaluate(self, run_id: str, idempotency_key: str | None = None) -> Run:
        return self._request(run_id, "evaluate", idempotency_key)

    @contextmanager
    def changing_params(self, run_id: str, params: dict[str, Any]) -> Iterator[Change]:
        """What the block adds to the change is made together with the new parameters, or not at all."""
        facts = self._facts(run_id)
        with self._ordering(run_id, f"a change of {', '.join(sorted(params))}") as order:
            order.require("params")
            if order.run.search:
                raise WrongState("params: the run is a member of a population, which chooses its parameters")
            config = self._config(order)
            if changed := check_change(config, params):
                for name in changed.keys() & {name for each in order.run.schedule for name in each["params"]}:
                    raise WrongState(f"params.{name}: it follows the run's schedule")
                self._workspace.limits.check_size(self._config(order, params=config.params | changed), facts)
            yield order.change
            # Last, since a worker acts on it at once.
            if changed:
                order.add("params", params=changed)

    def _config(self, order: _Order, **changes: Any) -> RunConfig:
        commands, handovers = read_commands(order.folder), read_member_plan(order.folder).exploits
        return present_config(read_run_config(order.folder, "state"), commands, handovers).model_copy(
            update=changes
        )

    def _facts(self, run_id: str) -> Any:
        """Asked for before the queue is locked, since making an environment can be slow."""
        if not self._get(run_id).can.train:
            return None
        config = read_run_config(self._index.folder(run_id), "state")
        return self._workspace.probe.facts_of(config)

    def _code_to_go_on_with(self, run_id: str, which: str) -> Code | None:
        """The user's present code if that is asked for, or if it stands in for a copy or data that is gone.

        None if the run keeps what it has.
        """
        run, data = self._get(run_id), self._workspace.data
        lost = [module.path for module in missing_copies(data, run.code)] + changed_data(run.code)
        if not run.can.train or (which == "submitted" and not lost):
            return None
        current = current_code(run.algorithm or "", self._facts(run_id))
        if current.fingerprint != run.code.fingerprint:
            if run.search:
                raise WrongState("code: the run is a member of a population, whose members share one task")
            if which == "submitted":
                raise WrongState(
                    f"code: {lost[0]} is no longer as it was when the run was submitted; put it back, "
                    "or ask for the current code, which makes the run another task or configuration"
                )
        elif not lost:
            return None
        return keep_copies(data, current)

    def reconcile_with_queue(self) -> None:
        """A run that waits with no job, as after the database was lost, would wait for ever.

        It is paused and not queued, since it may be a copy of one that trains elsewhere.
        """
        data = self._workspace.data
        recover(data, self._workspace.database)
        data.remove_leftovers()
        self._workspace.copy_edits_to_folders()
        waiting = [run.id for run in self._index.runs() if run.state == "queued" and data.holds(run.path)]
        if not waiting:
            return
        with self._workspace.changing() as change:
            for run_id in set(waiting) - jobs.active_run_ids(change.connection):
                with suppress(NotFound):
                    if self._get(run_id).state == "queued":
                        record_waiting(self._index.folder(run_id), "paused", _NO_JOB)
                        log.warning("%s %s: %s", run_id, self._get(run_id).state, _NO_JOB)
