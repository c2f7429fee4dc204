"""One step of one experiment: read its progress, call its `advance`, and apply the move in one change.

`advance` runs with nothing locked. Its move counts only if the record, and every run that had ended or was
held, is still as it was read. So any number of supervisors may try at once, and one may die at any point.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DatabaseError

from rlboard.app.controller.progress import ProgressReader
from rlboard.app.db import jobs
from rlboard.app.db.changes import Change, changing, keep_or_undo
from rlboard.app.db.jobs import Job
from rlboard.app.db.queueing import Additions, queueing, unmet_need, with_new_ids, write_records
from rlboard.errors import NotFound, TooBusy, WrongState, summarise
from rlboard.experiments.protocol import Kind, Move, RunProgress, Templates, Watch
from rlboard.experiments.templates import read_templates, stored_weights, templates_folder
from rlboard.rundir.atomic import link_or_copy
from rlboard.rundir.checkpoints import state_path
from rlboard.rundir.disk import NO_ROOM, is_full, is_out_of_space, using_reserve
from rlboard.rundir.experiments import ExperimentRecord, read_record, record_path
from rlboard.rundir.layout import SELECTION, STATUS, DataFolder
from rlboard.rundir.notices import post_notice
from rlboard.rundir.population import donor_path, drop_donors, read_segment, write_member_plan
from rlboard.rundir.status import now, record_waiting
from rlboard.spec.limits import Limits
from rlboard.spec.run import RunConfig

Outcome = Literal["moved", "still", "overtaken", "hindered", "paused"]
"""`overtaken`: something changed while the move was decided. `hindered`: its runs cannot be queued yet."""

log = logging.getLogger("rlboard")


class Reading(NamedTuple):
    """An experiment as it stood when `advance` was called."""

    record: ExperimentRecord
    watches: dict[str, Watch]
    progress: list[RunProgress]


class Experiment:
    """Advances one experiment. It keeps only what spares reading files again."""

    def __init__(
        self, data: DataFolder, database: Engine, limits: Limits, kind: Kind[Any], experiment_id: str
    ) -> None:
        self._data, self._database, self._limits, self._kind = data, database, limits, kind
        self.id, self.path = experiment_id, record_path(data, kind.record, experiment_id)
        self._reader = ProgressReader(data.runs)
        self._templates: Templates | None = None
        self._waiting_runs: Sequence[RunConfig] = ()
        self.last_reading: Reading | None = None

    def step(self) -> Outcome:
        """Make the experiment's next move, if it has one. Only an error of the database raises."""
        try:
            return self._step()
        except DatabaseError:
            raise
        except Exception as error:
            if is_out_of_space(error):
                return self._wait(NO_ROOM)
            # One experiment must not stop the supervisor, and every other run with it.
            self._pause(summarise(error))
            return "paused"

    def is_still_hindered(self) -> bool:
        """Whether the runs that it last tried to add would still have to wait. This calls no `advance`."""
        with self._database.connect() as connection:
            return bool(self._waiting_runs and self._why_wait(connection, self._waiting_runs))

    def _read_record(self) -> ExperimentRecord:
        record: ExperimentRecord = read_record(self._data, self._kind.record, self.id)
        return record

    def _step(self) -> Outcome:
        self.last_reading, self._waiting_runs = None, ()
        keep_or_undo(self._data, self._database)
        record = self._read_record()
        with self._database.connect() as connection:
            active = jobs.active_among(connection, record.runs)
        has_held = any(job.state == jobs.HELD for job in active.values())
        if record.paused or not (record.is_open or has_held):
            return "still"
        watches = {run_id: self._kind.watch(record, position) for position, run_id in enumerate(record.runs)}
        reading = self.last_reading = Reading(record, watches, self._reader.read(watches, active))
        if record.is_open and self._templates is None:
            self._templates = read_templates(templates_folder(self._data, self.id))
        move = self._kind.advance(record, reading.progress, self._templates or Templates())
        if move.record == record and not (move.add or move.release or move.start or record.hindrance):
            return "still"
        with self._database.connect() as connection:
            cause = self._why_wait(connection, move.add)
        if cause:
            self._waiting_runs = move.add
            return self._wait(cause)
        return self._apply(reading, move)

    def _why_wait(self, connection: Connection, configs: Sequence[RunConfig]) -> str | None:
        """Why these runs cannot be queued now, if they cannot."""
        if not configs:
            return None
        # Waiting would not help a batch that is over the limit by itself.
        self._limits.check_queue(0, len(configs))
        if is_full(self._data.runs):
            return NO_ROOM
        if unmet := unmet_need(connection, configs):
            return f"no worker can take them ({': '.join(unmet)})"
        try:
            self._limits.check_queue(jobs.count_waiting(connection), len(configs))
        except TooBusy:
            return f"the queue is full, at its limit of {self._limits.queue:,} runs (RLBOARD_MAX_QUEUE)"
        return None

    def _additions(self, move: Move[Any]) -> Additions:
        moved_to = move.record.moved_to
        home = {} if moved_to is None else {"project": moved_to or None}
        runs = with_new_ids(config.model_copy(update={"created_at": now(), **home}) for config in move.add)
        started = [
            msgspec.structs.replace(new.record, moved_to=moved_to, created_at=now()) for new in move.start
        ]
        record = msgspec.structs.replace(move.record, runs=[*move.record.runs, *runs], hindrance=None)
        is_changed = self.last_reading is None or record != self.last_reading.record
        return Additions(
            runs,
            stored_weights(templates_folder(self._data, self.id), self._templates or Templates()),
            # In this order, so that a reader who takes no lock finds the experiments that the record names.
            [*started, record] if is_changed or move.start else [],
            {new.record.id: new.templates for new in move.start},
            owner=self.id,
        )

    def _is_as_read(self, reading: Reading, active: Mapping[str, Job]) -> bool:
        """Whether the facts that `advance` went by still hold. Runs that were active may have gone on."""
        try:
            if msgspec.json.encode(self._read_record()) != msgspec.json.encode(reading.record):
                return False
        except NotFound:
            return False
        return all(
            self._reader.is_unchanged(run_id, before, active.get(run_id), watch)
            for (run_id, watch), before in zip(reading.watches.items(), reading.progress, strict=True)
            if before.has_ended or before.state == "held"
        )

    def _apply(self, reading: Reading, move: Move[Any]) -> Outcome:
        run_ids, additions = reading.record.runs, self._additions(move)
        folders = [self._data.runs / run_id for run_id in run_ids]
        with queueing(self._data, self._database, additions) as prepared:
            change = prepared.change
            active = jobs.lock_among(change.connection, run_ids)
            if not self._is_as_read(reading, active) or self._why_wait(change.connection, move.add):
                return "overtaken"
            prepared.add()
            _release(change, move, folders, active)
        self._log(move, list(additions.runs))
        return "moved"

    def _log(self, move: Move[Any], added: list[str]) -> None:
        for copy in move.handovers:
            log.info("%s at step %d: %d copies %d", self.id, copy.step, copy.member, copy.donor)
        if added:
            log.info("%s queued %s", self.id, ", ".join(added) if len(added) <= 5 else f"{len(added):,} runs")
        for new in move.start:
            log.info("%s started %s", self.id, new.record.id)

    def _note(self, change: Change, hindrance: str, paused: bool) -> bool:
        """Write in an open experiment's record why it does not move. Returns whether that is news."""
        record = self._read_record()
        if not record.is_open or record.paused or (record.hindrance == hindrance and not paused):
            return False
        write_records(
            self._data, change, [msgspec.structs.replace(record, hindrance=hindrance, paused=paused)]
        )
        return True

    def _wait(self, cause: str) -> Outcome:
        """Say why the move has to wait, if there is room to. Nothing is lost: it is decided again later."""
        hindrance = f"its next runs wait, since {cause}"
        if self.last_reading and self.last_reading.record.hindrance == hindrance:
            return "hindered"
        with (
            suppress(OSError, NotFound, WrongState),
            using_reserve(self._data.path),
            changing(self._data, self._database) as change,
        ):
            if self._note(change, hindrance, paused=False):
                log.warning("%s: %s", self.id, hindrance)
        return "hindered"

    def _pause(self, cause: str) -> None:
        """Pause the experiment and its held members. Runs that are training go on to their end."""
        self._templates = None
        with changing(self._data, self._database) as change:
            held = [
                job for job in jobs.lock_sweep(change.connection, self.id).values() if job.state == jobs.HELD
            ]
            for job in held:
                folder = self._data.runs / job.run_id
                change.files.keep(folder / STATUS)
                with suppress(FileNotFoundError):
                    record_waiting(folder, "paused", f"its population cannot go on ({cause})")
                jobs.change(change.connection, job, state="paused")
                log.warning("%s paused: its population cannot go on (%s)", job.run_id, cause)
            try:
                if self._note(change, f"it cannot go on ({cause})", paused=True):
                    log.warning("%s paused: it cannot go on (%s)", self.id, cause)
            except NotFound:
                pass
            except WrongState as damage:
                if not held:
                    text = (
                        f"The {self._kind.record.NOUN} {self.id} adds no runs until this is mended: {damage}."
                    )
                    post_notice(self._data, self.id, text)
                    log.warning("%s", text)


def _release(change: Change, move: Move[Any], folders: list[Path], active: Mapping[str, Job]) -> None:
    """Put donors' checkpoints in place, tell the released members what to do, and queue their jobs."""
    for copy in move.handovers:
        donor = folders[copy.donor]
        # A member that finds no checkpoint warns of it, and goes on with the new parameters alone.
        with suppress(FileNotFoundError):
            link_or_copy(
                state_path(donor, read_segment(donor).step), donor_path(folders[copy.member], copy.step)
            )
    change.files.keep(*(folders[member] / SELECTION for member in move.release))
    for member, plan in move.release.items():
        write_member_plan(folders[member], plan)
        drop_donors(folders[member], but=plan.released)
        jobs.change(change.connection, active[folders[member].name], state="queued")
