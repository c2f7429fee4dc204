"""Keeps the slots filled with queued jobs, and notices when each attempt ends."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DatabaseError

from rlboard.app.db import jobs, offers
from rlboard.app.db.changes import keep_or_undo
from rlboard.app.db.engine import describe_trouble
from rlboard.app.db.jobs import Job
from rlboard.app.scheduler.config import FailureConfig
from rlboard.app.scheduler.executors.protocol import Executor
from rlboard.app.scheduler.populations import advance_populations
from rlboard.app.scheduler.settling import AT_REST, FOLDER_GONE, settle
from rlboard.app.scheduler.slot import Slot
from rlboard.app.scheduler.warm_up import WarmUpNotice
from rlboard.errors import RlboardError, summarise
from rlboard.processes.identity import ProcessId
from rlboard.rundir.disk import NO_ROOM, is_full, is_out_of_space, using_reserve
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.lease import is_folder_gone
from rlboard.rundir.population import is_held
from rlboard.rundir.status import now, status_or_none, update_status
from rlboard.spec.resources import Needs, Offer

POLL_SECONDS = 0.2
HEARTBEAT_SECONDS = 1.0
NO_ROOM_SECONDS = 5.0
"""How long no run is started after one has found the disk full."""
# A longer gap between two looks means that the supervisor itself was held up.
_LONGEST_TICK = 1.0
_WAIT_WORTH_TELLING = 3.0

log = logging.getLogger("rlboard")


class Supervisor:
    def __init__(
        self,
        data: DataFolder,
        database: Engine,
        executor: Executor,
        slots: int,
        failures: FailureConfig | None = None,
    ) -> None:
        self._data, self._database, self._executor, self._capacity = data, database, executor, slots
        self._failures, self._me = failures or FailureConfig(), ProcessId.current()
        self._slots: list[Slot] = []
        self._next_heartbeat = self._next_selection = self._next_offer = self._start_from = 0.0
        self._last_look, self._last_heartbeat, self._steady_since = time.monotonic(), time.time(), -math.inf
        if database.dialect.name != "sqlite":
            # The database may have only just come back, and the others have yet to renew their leases.
            self._steady_since = time.monotonic()
        self._trouble: str | None = None
        self._warm_up, self._began = WarmUpNotice(data, database), time.monotonic()

    def run(self, should_stop: Callable[[], bool]) -> None:
        """On stopping, runs that were training save and go back to the queue."""
        while not should_stop():
            self._watch()
            with self._bearing_trouble():
                if self._slots and is_full(self._data.runs):
                    # A heartbeat may find no room, which must not hold up a cancel.
                    self._follow_jobs()
                    self._reap()
                if time.monotonic() >= self._next_heartbeat:
                    self._beat()
                self._follow_jobs()
                self._reap()
                self._select()
                self._name_workers()
                self._fill()
            self._executor.wait(POLL_SECONDS)
        for slot in self._slots:
            slot.stop(hurry=True)
        while any(slot.worker.exit_reason() is None for slot in self._slots):
            self._executor.wait(POLL_SECONDS)
            self._watch()
        # What cannot be recorded now is found by the next supervisor.
        with self._bearing_trouble():
            self._reap()
            self._warm_up.withdraw()

    @contextmanager
    def _bearing_trouble(self) -> Iterator[None]:
        """Workers go on meanwhile. Each trouble is logged once, and so is its end."""
        before, self._trouble = self._trouble, None
        try:
            yield
        except DatabaseError as error:
            self._trouble = describe_trouble(error)
        except (OSError, RlboardError) as error:
            self._trouble = NO_ROOM if is_out_of_space(error) else str(error)
        if self._trouble != before:
            if self._trouble:
                log.warning("%s; no run is started until that has passed", self._trouble)
            else:
                log.info("runs can be started again")

    def _watch(self) -> None:
        before, self._last_look = self._last_look, time.monotonic()
        for slot in self._slots:
            if not slot.verdict and is_folder_gone(self._data.runs / slot.job.run_id):
                slot.verdict = FOLDER_GONE
                slot.worker.kill()
            if slot.worker.exit_reason() is None:
                slot.watch(min(self._last_look - before, _LONGEST_TICK), self._failures)
            else:
                slot.worker.kill()
                # It may be long until this can be recorded, and by then there is room again.
                slot.disk_was_full |= is_full(self._data.runs)

    def _follow_jobs(self) -> None:
        if not self._slots:
            return
        with self._database.connect() as connection:
            current = {(job.id, job.attempt): job for job in jobs.running(connection)}
        for slot in self._slots:
            latest = current.get((slot.job.id, slot.job.attempt))
            if latest is None:
                slot.worker.kill()
            elif latest.cancel_requested or latest.pause_requested:
                slot.stop(hurry=latest.cancel_requested)

    def _beat(self) -> None:
        """Renews our leases, and takes back the jobs of supervisors that are gone."""
        with self._database.begin() as connection:
            jobs.renew(connection, (slot.job for slot in self._slots))
            ours = {(slot.job.id, slot.job.attempt) for slot in self._slots}
            others = [job for job in jobs.running(connection) if (job.id, job.attempt) not in ours]
            silent = jobs.silent_for(connection, jobs.LEASE_SECONDS)
        self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        # Whatever held us up, such as sleep or a locked database, may have held the others up too.
        before, self._last_heartbeat = self._last_heartbeat, time.time()
        if self._last_heartbeat - before > jobs.LEASE_SECONDS / 2:
            self._steady_since = time.monotonic()
        is_steady = time.monotonic() - self._steady_since > jobs.LEASE_SECONDS / 2
        for job in others:
            status = status_or_none(self._data.runs / job.run_id)
            if status and status.state in AT_REST:
                self._settle(job, None, lost=False)
            elif status and status.supervisor and status.supervisor.is_gone():
                self._settle(job, "its supervisor died")
            elif is_steady and job in silent:
                # One that never began has lost nothing, as when the answer to its claim went astray.
                began = bool(status and status.state == "running")
                self._settle(job, "its supervisor stopped answering" if began else None, lost=began)

    def _reap(self) -> None:
        for slot in list(self._slots):
            if reason := slot.worker.exit_reason():
                slot.worker.kill()
                if NO_ROOM in (reason, slot.verdict):
                    self._start_from = time.monotonic() + NO_ROOM_SECONDS
                    # Waiting does not help if it is some other disk, or a quota.
                    was_ours = slot.disk_was_full or is_full(self._data.runs)
                    self._settle(slot.job, "the disk was full", lost=not was_ours)
                elif slot.verdict == FOLDER_GONE:
                    # If it is back by now, the run goes on.
                    self._settle(slot.job, FOLDER_GONE, lost=False)
                elif slot.stopping:
                    was_cut = slot.hurried and slot.is_named
                    self._settle(slot.job, "the service was stopped" if was_cut else None, lost=False)
                else:
                    self._settle(slot.job, f"its worker {slot.verdict or reason}")
                self._slots.remove(slot)

    def _select(self) -> None:
        """At once after a segment has ended here, and now and then for whatever else a population awaited."""
        if time.monotonic() >= self._next_selection:
            self._next_selection = time.monotonic() + HEARTBEAT_SECONDS
            advance_populations(self._data, self._database)

    def _announce(self, offer: Offer) -> None:
        if time.monotonic() >= self._next_offer:
            with self._database.begin() as connection:
                offers.announce(connection, self._me.host, offer)
            self._next_offer = time.monotonic() + offers.RENEW_SECONDS

    def _accepts(self, connection: Connection, offer: Offer, needs: Needs) -> bool:
        """Also what no supervisor can meet, so as to fail it."""
        if offer.why_not(needs):
            return offers.why_not(connection, needs) is not None
        return self._executor.has_room(needs)

    def _fill(self) -> None:
        if (offer := self._executor.offer) is None:
            if self._capacity and time.monotonic() - self._began > _WAIT_WORTH_TELLING:
                self._warm_up.post()
            return
        self._warm_up.withdraw()
        if self._capacity:
            self._announce(offer)
        # Not for long at a time, or the leases would run out.
        until = time.monotonic() + HEARTBEAT_SECONDS
        while sum(not each.is_stuck for each in self._slots) < self._capacity and time.monotonic() < until:
            if time.monotonic() < self._start_from or is_full(self._data.runs):
                raise RlboardError(NO_ROOM)
            with self._database.begin() as connection:
                job = jobs.claim(connection, partial(self._accepts, connection, offer))
            if job is None:
                return
            keep_or_undo(self._data, self._database)
            folder = self._data.runs / job.run_id
            status = status_or_none(folder)
            if is_folder_gone(folder) or is_held(folder) or (status and status.state in AT_REST):
                self._settle(job, None, lost=False)
                continue
            if refusal := offer.why_not(needs := Needs.decode(job.needs)):
                self._settle(job, ": ".join(refusal), lost=False, hopeless=True)
                continue
            try:
                self._start(Slot(job, self._executor.start(folder, needs)))
            except (OSError, EOFError) as error:
                if is_out_of_space(error):
                    self._start_from = time.monotonic() + NO_ROOM_SECONDS
                self._settle(
                    job, f"no worker could be started ({summarise(error)})", not is_out_of_space(error)
                )

    def _start(self, slot: Slot) -> None:
        self._slots.append(slot)
        self._name(slot)

    def _name_workers(self) -> None:
        for slot in self._slots:
            if not (slot.is_named or slot.stopping or slot.verdict or slot.worker.exit_reason()):
                self._name(slot)

    def _name(self, slot: Slot) -> None:
        """A worker waits until its run's status names it, which only the job's holder can bring about."""
        folder, worker = self._data.runs / slot.job.run_id, slot.worker.identity
        if worker is None and (slot.has_said_why or slot.waited < _WAIT_WORTH_TELLING):
            return
        if worker and sum(each.is_named for each in self._slots) >= self._capacity:
            return
        try:
            with self._database.begin() as connection:
                if not jobs.heartbeat(connection, slot.job):
                    return
                if worker is None:
                    slot.has_said_why = True
                    update_status(folder, waiting_for=slot.worker.waiting_for)
                    return
                started_at = ((earlier := status_or_none(folder)) and earlier.started_at) or now()
                names = {"worker": worker, "supervisor": self._me, "node": worker.host, "heartbeat": False}
                update_status(folder, state="running", started_at=started_at, waiting_for=None, **names)
                slot.is_named = True
        except OSError as error:
            slot.verdict = NO_ROOM if is_out_of_space(error) else f"could not be started ({summarise(error)})"
            slot.disk_was_full |= is_out_of_space(error)
            slot.worker.kill()
        else:
            place = "" if worker.is_local else f" on {worker.host}"
            log.info("%s started, in process %d%s", slot.job.run_id, worker.pid, place)

    def _settle(self, job: Job, cause: str | None, lost: bool = True, hopeless: bool = False) -> None:
        with using_reserve(self._data.path):
            ended_segment = settle(self._data, self._database, self._failures, job, cause, lost, hopeless)
        if ended_segment:
            self._next_selection = 0.0
