"""What sweeps and studies share: submitting, pausing, resuming, cancelling and deleting one.

Each is one change under the queue's lock, as each of the controller's moves is. So once an experiment has
been paused or cancelled, it adds no run.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Generic

import msgspec

from rlboard.app.controller.experiment import Experiment
from rlboard.app.db import jobs
from rlboard.app.db.queueing import write_records
from rlboard.app.db.removing import Removal
from rlboard.app.db.stopping import StopKind, lock_stoppable, resume_runs, stop_runs
from rlboard.app.db.submissions import Submission
from rlboard.app.index.runs import Run
from rlboard.app.readers.tools.own import INTERRUPTED
from rlboard.app.services.runs.runs import RunService
from rlboard.app.services.submitting.submit import fix_configs, queue_fixed
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, RlboardError, WrongState
from rlboard.experiments.protocol import Kind, Templates
from rlboard.experiments.templates import templates_folder
from rlboard.rundir.disk import is_full, using_reserve
from rlboard.rundir.experiments import ExperimentRecord, RecordT, read_record, record_ids, record_path
from rlboard.rundir.status import ACTIVE_STATES, State
from rlboard.spec.run import RunConfig
from rlboard.wording import count

# What the reserve has room for.
_RUNS_IN_A_CHANGE_ON_A_FULL_DISK = 20
_MOST_STEPS = 5

log = logging.getLogger("rlboard")


def experiment_state(record: ExperimentRecord, runs: Sequence[Run], in_lockstep: bool = False) -> State:
    """An experiment's state, from its record and its runs. A population's members are `in_lockstep`."""
    states = {"finished" if run.state == "pruned" else run.state for run in runs}
    if "running" in states:
        return "running"
    if "paused" in states and (in_lockstep or "queued" not in states):
        return "paused"
    if "queued" in states:
        return "running" if any(run.started_at for run in runs) else "queued"
    if record.is_open:
        if record.paused:
            return "paused"
        return "running" if record.runs else "queued"
    if (record.cancelled and (record.cut_short or "cancelled" in states)) or not states & {
        "finished",
        "failed",
    }:
        return "cancelled"
    return "finished" if "finished" in states else "failed"


def pause_warnings(record: ExperimentRecord, runs: Sequence[Run]) -> list[str]:
    """Why an experiment's scripts have paused by themselves, or that they go on although it is paused."""
    paused = [run for run in runs if run.state == "paused"]
    causes = Counter(
        text.removeprefix(INTERRUPTED)
        for run in paused
        for text in run.warnings
        if run.is_script and text.startswith(INTERRUPTED)
    )
    if causes:
        return [
            f"The {record.NOUN} waits for {count(n, 'paused run')}: {text}." for text, n in causes.items()
        ]
    running = sum(run.is_script and run.state == "running" for run in runs)
    if not running or not (record.paused or paused):
        return []
    return [
        f"A script cannot be paused, so {count(running, 'run')} will go on to the end. "
        f"No other starts until the {record.NOUN} is resumed."
    ]


class ExperimentService(Generic[RecordT]):
    """The experiments of one kind in a workspace."""

    def __init__(self, workspace: Workspace, runs: RunService, kind: Kind[RecordT]) -> None:
        self._workspace, self._data, self._runs, self._kind = workspace, workspace.data, runs, kind
        self._noun = kind.record.NOUN

    def read(self, experiment_id: str) -> RecordT:
        """Raises `NotFound`, or `WrongState` for a damaged record."""
        return read_record(self._data, self._kind.record, experiment_id)

    def records(self) -> list[RecordT]:
        """All the records that can be read."""
        found = []
        for experiment_id in record_ids(self._data, self._kind.record):
            with suppress(NotFound, WrongState):
                found.append(self.read(experiment_id))
        return found

    def current_runs(self, run_ids: Iterable[str]) -> list[Run]:
        """Those of the runs that have not been deleted, as their files are at this moment."""
        runs = []
        for run_id in run_ids:
            with suppress(NotFound):
                runs.append(self._workspace.current_run(run_id))
        return runs

    def submit(
        self,
        record: RecordT,
        templates: Templates,
        request: object,
        idempotency_key: str | None = None,
        check: Callable[[], None] | None = None,
    ) -> str:
        """Store an open experiment with its templates, and queue the runs of its first move.

        Returns its id or, if the key came with the same `request` before, the earlier experiment's.
        `check` is called under the queue's lock, and may refuse by raising.
        """
        submission = Submission(idempotency_key, request)
        if earlier := self._earlier(submission):
            return earlier
        configs, weights = fix_configs(self._workspace, list(templates.configs.values()))
        fixed = Templates(dict(zip(templates.configs, configs, strict=True)), templates.extras)
        move = self._kind.advance(record, [], fixed)
        if not move.add:
            raise RlboardError(f"the {self._noun} has no run to start with")
        queue_fixed(self._workspace, move.add, weights, submission, move.record, fixed, check)
        return self._earlier(submission) or record.id

    def submit_whole(
        self, record: RecordT, configs: Sequence[RunConfig], request: object, idempotency_key: str | None
    ) -> str:
        """As `submit`, for an experiment whose runs are all known now."""
        submission = Submission(idempotency_key, request)
        if earlier := self._earlier(submission):
            return earlier
        queue_fixed(self._workspace, *fix_configs(self._workspace, configs), submission, record)
        return self._earlier(submission) or record.id

    def _earlier(self, submission: Submission) -> str | None:
        """The id of the experiment that has been queued with this key, if one has."""
        with self._workspace.database.connect() as connection:
            first_runs = submission.earlier_runs(connection)
        if not first_runs:
            return None
        for record in self.records():
            if record.runs[: len(first_runs)] == first_runs:
                return record.id
        raise WrongState(f"Idempotency-Key: the {self._noun} that was queued with this key has been deleted")

    def advance(self, experiment_id: str) -> None:
        """Make the moves that a supervisor's controller would make within a second, and wait for them."""
        workspace = self._workspace
        experiment = Experiment(self._data, workspace.database, workspace.limits, self._kind, experiment_id)
        for _ in range(_MOST_STEPS):
            if experiment.step() not in ("moved", "overtaken"):
                break

    def revise(
        self,
        experiment_id: str,
        revised: Callable[[RecordT], RecordT],
        request: object = None,
        idempotency_key: str | None = None,
    ) -> None:
        """Replace the record under the queue's lock, unless the key has done so before, and advance it."""
        submission = Submission(idempotency_key, request)
        with self._workspace.changing() as change:
            if not submission.earlier_runs(change.connection):
                record = revised(self.read(experiment_id))
                submission.remember(change.connection, record.runs or [experiment_id])
                write_records(self._data, change, [record])
        self.advance(experiment_id)

    def _refusal(self, record: RecordT, verb: str) -> WrongState:
        runs = self.current_runs(record.runs)
        cause = f"the {self._noun} is {experiment_state(record, runs)}, and has no run that can be {verb}"
        if verb == "paused" and any(run.is_script and run.state == "running" for run in runs):
            cause += ", since a script that has started cannot pause"
        return WrongState(f"state: {cause}")

    def _stop(self, experiment_id: str, kind: StopKind, stopped: Callable[[RecordT], RecordT]) -> None:
        """Pause or cancel the record and its runs. Only on a full disk does that take several changes."""
        self.read(experiment_id)
        most = _RUNS_IN_A_CHANGE_ON_A_FULL_DISK if is_full(self._data.path) else None
        with using_reserve(self._data.path), self._workspace.changing() as change:
            record = self.read(experiment_id)
            runs = lock_stoppable(change.connection, self._data, record.runs, kind)
            if not runs and (not record.is_open or stopped(record) == record):
                raise self._refusal(record, "paused" if kind == "pause" else "cancelled")
            if stopped(record) != record:
                write_records(self._data, change, [stopped(record)])
            # Those that wait come first, so that none is started in the slot of one that has been stopped.
            folders = sorted(
                runs, key=lambda folder: (job := runs[folder]) is not None and job.state == "running"
            )
            stop_runs(change, {folder: runs[folder] for folder in folders[:most]}, kind)
        for start in range(most, len(folders), most) if most else ():
            with using_reserve(self._data.path), self._workspace.changing() as change:
                run_ids = [folder.name for folder in folders[start:][:most]]
                stop_runs(change, lock_stoppable(change.connection, self._data, run_ids, kind), kind)
        log.info("%s: %s was asked for", experiment_id, kind)

    def pause(self, experiment_id: str) -> None:
        """Pause its runs, and keep it from adding any."""
        self._stop(
            experiment_id, "pause", lambda record: msgspec.structs.replace(record, paused=record.is_open)
        )

    def cancel(self, experiment_id: str) -> None:
        """Cancel its runs that have not ended, and end it."""

        def cancelled(record: RecordT) -> RecordT:
            cut_short = record.is_open or record.cut_short
            return msgspec.structs.replace(
                record, cancelled=True, cut_short=cut_short, is_open=False, paused=False, hindrance=None
            )

        self._stop(experiment_id, "cancel", cancelled)

    def resume(self, experiment_id: str) -> None:
        """Queue its paused runs again, and let it move. Runs that refuse are reported at the end."""
        workspace, run_ids = self._workspace, self.read(experiment_id).runs
        with workspace.database.connect() as connection:
            active = jobs.active_among(connection, run_ids)
        wanted, refusals = {}, []
        for run in self.current_runs(run_ids):
            job = active.get(run.id)
            if run.state == "paused" or (job.pause_requested if job else run.state == "queued"):
                try:
                    wanted[run.id] = self._runs.control.restart_of(run.id)
                except (WrongState, InvalidInput) as error:
                    refusals.append(str(error).split(": ", 1)[-1])
        with workspace.changing() as change:
            resumed = resume_runs(change, self._data, workspace.limits, experiment_id, wanted)
            record = self.read(experiment_id)
            if not (resumed or refusals or record.paused):
                raise self._refusal(record, "resumed")
            if record.paused:
                write_records(
                    self._data, change, [msgspec.structs.replace(record, paused=False, hindrance=None)]
                )
        log.info("%s: resume was asked for", experiment_id)
        if refusals:
            share = f"{len(refusals):,} of {len(resumed) + len(refusals):,}"
            raise WrongState(
                f"state: of the {self._noun}'s runs, {share} could not be resumed: {refusals[0]}"
            )

    def delete(
        self,
        experiment_id: str,
        also: Callable[[], Iterable[str]] = tuple,
        if_damaged: Callable[[], Iterable[str]] = tuple,
        followers: Callable[[], Iterable[ExperimentRecord]] = tuple,
    ) -> None:
        """Delete an experiment that has ended, with its runs and templates.

        `also` names more runs, which are stopped if necessary. `if_damaged` names its own runs when its
        record cannot. `followers` are other experiments that go with it, together with their runs.
        """

        def removal(with_jobs: set[str]) -> Removal:
            index = self._workspace.index
            # Another server may have only just queued some.
            for run_id in with_jobs - {run.id for run in index.runs()}:
                index.refresh(run_id)
            try:
                record = self.read(experiment_id)
                run_ids, is_open = record.runs, record.is_open
            except WrongState:
                run_ids, is_open = list(if_damaged()), False
            own = [run for run in self.current_runs(run_ids) if self._runs.is_own(run.id)]
            if any(run.state in ACTIVE_STATES for run in own):
                raise WrongState(f"state: the {self._noun} has runs that have not ended; cancel it first")
            if is_open:
                raise WrongState(f"state: the {self._noun} has not ended; cancel it first")
            others = list(followers())
            theirs = self.current_runs(run_id for other in others for run_id in other.runs)
            gone = [run.id for run in own] + list(
                filter(self._runs.is_own, [*also(), *(run.id for run in theirs)])
            )
            paths = [record_path(self._data, self._kind.record, experiment_id)]
            paths += [record_path(self._data, type(other), other.id) for other in others]
            folders = [
                templates_folder(self._data, id_) for id_ in (experiment_id, *(other.id for other in others))
            ]
            paths += [folder for folder in folders if folder.is_dir()]
            return Removal({run_id: index.folder(run_id) for run_id in gone}, paths)

        self._workspace.remove(removal)
        log.info("%s deleted", experiment_id)
