"""Commands to a run: pause, resume, cancel, extend, checkpoint, evaluate, and changes of parameters."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from rlboard.app.db import jobs
from rlboard.app.db.changes import Change, recover
from rlboard.app.db.jobs import Job
from rlboard.app.db.stopping import Restart, StopKind, stop_runs
from rlboard.app.db.submissions import Submission
from rlboard.app.index.runs import Run
from rlboard.app.services.evaluations.evaluations import fail_evaluations_without_jobs
from rlboard.app.services.studies.study_guards import refuse_until_judged
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.rundir.atomic import refresh_folder
from rlboard.rundir.code_copies import keep_copies, missing_copies
from rlboard.rundir.commands import Kind, add_command, present_config, read_commands
from rlboard.rundir.config import read_run_config
from rlboard.rundir.disk import using_reserve
from rlboard.rundir.grants import check_test_options, grant, lacks_grant, latest_config
from rlboard.rundir.layout import COMMANDS, STATUS, DataFolder
from rlboard.rundir.lease import kill_workers
from rlboard.rundir.population import read_member_plan
from rlboard.rundir.status import ACTIVE_STATES, State, record_waiting
from rlboard.spec.changes import check_change
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.resolve import current_code
from rlboard.spec.run import MAX_STEPS, RunConfig
from rlboard.usercode.data_files import changed_data
from rlboard.usercode.record import Code

MOST_COMMANDS = 1000
"""The limit for one run. Beyond it, the run can still be paused, resumed and cancelled."""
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


class _LockedRun:
    """A run and its job, while one command holds the queue's lock."""

    def __init__(self, data: DataFolder, change: Change, run: Run, folder: Path, job: Job | None) -> None:
        self._data, self.change, self.connection = data, change, change.connection
        self.run, self.folder, self.job = run, folder, job

    @property
    def is_being_paused(self) -> bool:
        job = self.job
        return bool(job and job.pause_requested and not job.cancel_requested and self.run.state != "paused")

    def require(self, kind: Kind) -> None:
        """Refuse a command that the run's state does not allow."""
        has_lost_its_job = self.run.state == "queued" and self.job is None
        if kind == "resume" and (self.is_being_paused or has_lost_its_job):
            return
        verb, states = _ALLOWED[kind]
        if self.run.baseline and kind not in ("pause", "resume", "cancel"):
            raise WrongState(f"state: a baseline trains nothing, so it cannot be {verb}")
        if self.run.is_script and kind not in ("resume", "cancel"):
            cause = f"{self.run.algorithm} is a script, which takes no {kind} command"
            field = "params" if kind == "params" else "state"
            raise WrongState(f"{field}: {cause}, so its run cannot be {verb}")
        if self.run.state not in states:
            *others, last = states
            wanted = f"{', '.join(others)} or {last}" if others else last
            raise WrongState(
                f"state: the run is {self.run.state}, and only one that is {wanted} can be {verb}"
            )
        if kind in ("extend", "evaluate", "params"):
            refuse_until_judged(self._data, self.run, "params" if kind == "params" else "state", verb)

    def add(self, kind: Kind, **details: Any) -> None:
        """Append a command to the run's folder, where its worker will read it."""
        if kind not in ("pause", "resume", "cancel") and len(read_commands(self.folder)) >= MOST_COMMANDS:
            raise WrongState(f"state: the run has had {MOST_COMMANDS:,} commands, which is the limit")
        self.change.files.keep(self.folder / COMMANDS)
        add_command(self.folder, kind, **details)

    def config(self, **changes: Any) -> RunConfig:
        """Return the run's configuration after its commands so far, with these further `changes`."""
        submitted = read_run_config(self.folder, "state")
        current = present_config(
            submitted, read_commands(self.folder), read_member_plan(self.folder).exploits
        )
        return current.model_copy(update=changes)

    def end_job(self, state: State) -> None:
        """End the run's job and kill its worker. From then on this command may write the run's status."""
        if self.job:
            jobs.change(self.connection, self.job, state=state)
            kill_workers(self.folder)
        self.change.files.keep(self.folder / COMMANDS, self.folder / STATUS)


class ControlService:
    """Gives commands to runs. Each method returns the run as it is afterwards."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._index = workspace, workspace.index

    @contextmanager
    def _locking(self, run_id: str, what: str | None) -> Iterator[_LockedRun]:
        """Lock the queue for one command to one run. `what` describes the command for the log."""
        run, folder = self._workspace.current_run(run_id), self._index.folder(run_id)
        if not run.can.queue or not self._workspace.data.holds(folder):
            raise WrongState(f"state: the run is {run.state}, and is not in this service's queue")
        if folder.name != run_id:
            raise WrongState("path: the run's folder has been renamed; give it back the name that it had")
        with self._workspace.changing() as change:
            job = jobs.lock_active(change.connection, run_id)
            refresh_folder(folder)
            locked = _LockedRun(
                self._workspace.data, change, self._workspace.current_run(run_id), folder, job
            )
            if locked.run.state == "running" and job is None:
                raise WrongState("state: the run is running, but is not in this service's queue")
            if job and job.state == "running" and locked.run.state in ("finished", "failed"):
                # Its worker has recorded the end, which the supervisor has yet to hear of.
                jobs.change(change.connection, job, state=locked.run.state)
                locked.job = None
            yield locked
        if what:
            log.info("%s: %s was asked for", run_id, what)

    def check(self, run_id: str, kind: Kind) -> None:
        """Raise the error that the command would raise for the run's state, and change nothing."""
        with using_reserve(self._workspace.data.path), self._locking(run_id, None) as locked:
            locked.require(kind)

    def _stop(self, run_id: str, kind: StopKind) -> Run:
        with using_reserve(self._workspace.data.path), self._locking(run_id, kind) as locked:
            locked.require(kind)
            if locked.job and locked.job.cancel_requested and kind == "pause":
                raise WrongState(BEING_CANCELLED)
            stop_runs(locked.change, {locked.folder: locked.job}, kind)
        return self._workspace.current_run(run_id)

    def pause(self, run_id: str) -> Run:
        """Pause a run. If it is training, it saves a full checkpoint and then frees its slot."""
        return self._stop(run_id, "pause")

    def cancel(self, run_id: str) -> Run:
        """End a run. If it is training, it saves its weights; a queued extension is just withdrawn."""
        return self._stop(run_id, "cancel")

    def _queue_again(self, locked: _LockedRun, kind: Kind, **details: Any) -> None:
        locked.end_job("paused")
        self._workspace.limits.check_queue(jobs.count_waiting(locked.connection), 1)
        locked.add(kind, **details)
        needs = read_run_config(locked.folder, "state").needs
        jobs.enqueue(locked.connection, {locked.run.id: needs}, locked.run.sweep)
        record_waiting(locked.folder, "queued")

    def resume(self, run_id: str, code: str = "submitted") -> Run:
        """Put a paused or failed run at the back of the queue, or call off a pause that is under way."""
        new_code = self._code_to_resume_with(run_id, code)
        with self._locking(run_id, "resume") as locked:
            locked.require("resume")
            if locked.job and locked.is_being_paused:
                if new_code:
                    raise WrongState("code: the run has not stopped yet; wait until it is paused")
                locked.add("resume")
                jobs.change(locked.connection, locked.job, pause_requested=False)
            elif locked.run.state == "failed":
                cause = locked.run.error or "no cause was recorded"
                self._queue_again(locked, "resume", code=new_code, cause=cause)
            else:
                self._queue_again(locked, "resume", code=new_code)
        return self._workspace.current_run(run_id)

    def restart_of(self, run_id: str) -> Restart:
        """Check that a run could be resumed as it was submitted. This may be slow, so lock nothing yet."""
        folder = self._index.folder(run_id)
        if folder != self._workspace.data.runs / run_id:
            raise WrongState("path: the run's folder has been renamed or moved; put it back as it was")
        return Restart(read_run_config(folder, "state").needs, self._code_to_resume_with(run_id, "submitted"))

    def extend(
        self, run_id: str, more: int, code: str = "submitted", idempotency_key: str | None = None
    ) -> Run:
        """Train a finished run for `more` steps, unless the same key has asked for that before."""
        submission = Submission(idempotency_key, ["extend", run_id, more, code])
        with self._workspace.database.connect() as connection:
            if submission.earlier_runs(connection):
                return self._workspace.current_run(run_id)
        facts = self._env_facts(run_id)
        new_code = self._code_to_resume_with(run_id, code)
        with self._locking(run_id, f"{more:,} more steps") as locked:
            # Again, now that no other request can come between.
            if submission.earlier_runs(locked.connection):
                return locked.run
            locked.require("extend")
            submission.remember(locked.connection, [run_id])
            run = locked.run
            steps = (run.step if run.stop_reason else max(run.steps or 0, run.step)) + more
            if steps > MAX_STEPS:
                raise InvalidInput("steps", f"would take the run past {MAX_STEPS:,} steps")
            self._workspace.limits.check_size(locked.config(steps=steps), facts)
            self._queue_again(locked, "extend", steps=steps, code=new_code)
        return self._workspace.current_run(run_id)

    def _ask_worker(self, run_id: str, kind: Literal["checkpoint", "evaluate"], key: str | None) -> Run:
        """Leave a command that the worker obeys within a tenth of a second, or after its current update."""
        submission = Submission(key, [kind, run_id])
        with self._locking(run_id, kind) as locked:
            if submission.earlier_runs(locked.connection):
                return locked.run
            locked.require(kind)
            submission.remember(locked.connection, [run_id])
            locked.add(kind)
        return self._workspace.current_run(run_id)

    def checkpoint(self, run_id: str, idempotency_key: str | None = None) -> Run:
        """Ask a running run to save now, and to keep those weights."""
        return self._ask_worker(run_id, "checkpoint", idempotency_key)

    def evaluate(self, run_id: str, idempotency_key: str | None = None) -> Run:
        """Ask a running run to add a point to its `eval_return` now."""
        return self._ask_worker(run_id, "evaluate", idempotency_key)

    @contextmanager
    def changing_params(self, run_id: str, params: dict[str, Any]) -> Iterator[Change]:
        """Give a run new parameters, in one change with whatever else the block adds to that change."""
        facts = self._env_facts(run_id)
        with self._locking(run_id, f"a change of {', '.join(sorted(params))}") as locked:
            locked.require("params")
            if locked.run.search:
                raise WrongState("params: the run is a member of a population, which chooses its parameters")
            config = locked.config()
            if changed := check_change(config, params):
                scheduled = {name for change in locked.run.schedule for name in change["params"]}
                for name in changed.keys() & scheduled:
                    raise WrongState(f"params.{name}: it follows the run's schedule")
                self._workspace.limits.check_size(locked.config(params=config.params | changed), facts)
            yield locked.change
            # Last, since a worker acts on it at once.
            if changed:
                locked.add("params", params=changed)

    def _env_facts(self, run_id: str) -> Any:
        """Inspect the run's environment. Call this before locking the queue, since it can be slow."""
        if not self._workspace.current_run(run_id).can.train:
            return None
        return self._workspace.probe.facts_of(latest_config(self._index.folder(run_id), "state"))

    def _code_to_resume_with(self, run_id: str, which: str) -> Code | None:
        """Return a copy of the user's current code, or None if the run keeps the code that it has.

        The current code is used if it is asked for, or if it is identical to a copy or data that is gone.
        """
        run, data = self._workspace.current_run(run_id), self._workspace.data
        if run.baseline and which == "current":
            raise WrongState("code: a baseline keeps its code; submit it again, to score the current one")
        if run.is_script and which == "current":
            raise WrongState("code: a script's run keeps its code; submit it again, to run the current one")
        lost = [module.path for module in missing_copies(data, run.code)] + changed_data(run.code)
        may_need_grant = run.code.directory or run.evaluation.get("test_options")
        if not run.can.train or (which == "submitted" and not lost and not may_need_grant):
            return None
        config = latest_config(self._index.folder(run_id), "state")
        if lacks_grant(data, config):
            lost.append(f"the permission for what {run.env} names")
        if which == "submitted" and not lost:
            return None
        check_test_options(data, config, self._workspace.trust)
        current = self._current_code(config)
        if current.fingerprint != run.code.fingerprint:
            if run.search:
                raise WrongState("code: the run is a member of a population, whose members share one task")
            if which == "submitted":
                raise WrongState(
                    f"code: {lost[0]} is no longer as it was when the run was submitted; put it back, "
                    "or ask for the current code, which makes the run another task or configuration"
                )
            refuse_until_judged(data, run, "code", "resumed on other code")
        elif not lost:
            return None
        grant(data, config.model_copy(update={"code": current}))
        return keep_copies(data, current)

    def _current_code(self, config: RunConfig) -> Code:
        """The code and data that the run would have if it were submitted now."""
        inspect = self._workspace.probe.inspector_for(config.code)
        env, seconds = EnvSpec.of(config), config.resources.env_seconds
        changes = config.evaluation.test_env_kwargs
        facts = inspect(env, seconds)
        held_out = None if changes is None else inspect(env.with_kwargs(changes), seconds)
        return current_code(config.algorithm, facts, held_out)

    def reconcile_with_queue(self) -> None:
        """Clean up after interrupted changes, and pause runs that are queued but have no job.

        Such a run, as after the database was lost, would wait for ever. It is paused and not queued again,
        since it may be a copy of a run that trains elsewhere.
        """
        data = self._workspace.data
        recover(data, self._workspace.database)
        data.remove_leftovers()
        self._workspace.copy_edits_to_folders()
        fail_evaluations_without_jobs(self._workspace)
        waiting = [run.id for run in self._index.runs() if run.state == "queued" and data.holds(run.path)]
        if not waiting:
            return
        with self._workspace.changing() as change:
            for run_id in set(waiting) - jobs.active_run_ids(change.connection):
                with suppress(NotFound):
                    if self._workspace.current_run(run_id).state == "queued":
                        record_waiting(self._index.folder(run_id), "paused", _NO_JOB)
                        log.warning("%s %s: %s", run_id, self._workspace.current_run(run_id).state, _NO_JOB)
