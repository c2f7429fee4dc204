"""The supervisor's loop, which keeps its slots filled with queued jobs and notices when each attempt ends."""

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
from rlboard.app.scheduler.attempt_end import AT_REST, FOLDER_GONE, end_attempt
from rlboard.app.scheduler.config import SupervisorConfig
from rlboard.app.scheduler.controller_thread import ControllerThread
from rlboard.app.scheduler.executors.protocol import Executor
from rlboard.app.scheduler.slot import Slot
from rlboard.app.scheduler.warm_up import WarmUpNotice
from rlboard.errors import RlboardError, summarise
from rlboard.processes.identity import ProcessId
from rlboard.rundir.disk import NO_ROOM, is_full, is_out_of_space, using_reserve
from rlboard.rundir.lease import is_folder_gone
from rlboard.rundir.population import is_held
from rlboard.rundir.status import now, record_waiting, status_or_none, update_status
from rlboard.spec.resources import Needs, Offer

POLL_SECONDS = 0.2
HEARTBEAT_SECONDS = 1.0
NO_ROOM_SECONDS = 5.0
"""How long no run is started after one has found the disk full."""
# A longer gap between two checks means that the supervisor itself was held up.
_LONGEST_TICK_SECONDS = 1.0
_REPORT_WAIT_SECONDS = 3.0

log = logging.getLogger("rlboard")


class Supervisor:
    """Runs queued jobs on an executor, a limited number at once. Several supervisors may share one queue."""

    def __init__(self, config: SupervisorConfig, database: Engine, executor: Executor) -> None:
        self._database, self._executor = database, executor
        self._data, self._capacity, self._failures = config.data, config.slots, config.failures
        self._me = ProcessId.current()
        self._slots: list[Slot] = []
        self._next_heartbeat = self._next_offer = self._no_starts_until = 0.0
        self._started_at = self._last_check = time.monotonic()
        self._last_heartbeat = time.time()
        # PostgreSQL may have only just come back, and other supervisors have yet to renew their leases.
        self._steady_since = -math.inf if database.dialect.name == "sqlite" else time.monotonic()
        self._error: str | None = None
        self._warm_up = WarmUpNotice(config.data, database)
        self._controller = ControllerThread(config.data, database)
        self._has_news = False
        self._unannounced_scripts = list(config.scripts) if config.slots else []

    def run(self, should_stop: Callable[[], bool]) -> None:
        """Supervise until `should_stop()`. Runs that are then training save, and go back to the queue."""
        self._controller.start()
        while not should_stop():
            self._watch_workers()
            with self._surviving_errors():
                if self._slots and is_full(self._data.runs):
                    # A heartbeat may find no room, which must not hold up a cancel.
                    self._apply_stop_requests()
                    self._reap()
                if time.monotonic() >= self._next_heartbeat:
                    self._heartbeat()
                self._apply_stop_requests()
                self._reap()
                self._tell_controller()
                self._grant_leases()
                self._fill_slots()
            self._executor.wait(POLL_SECONDS)
        for slot in self._slots:
            slot.stop(hurry=True)
        self._controller.stop()
        while any(slot.worker.exit_reason() is None for slot in self._slots):
            self._executor.wait(POLL_SECONDS)
            self._watch_workers()
        # What cannot be recorded now is found by the next supervisor.
        with self._surviving_errors():
            self._reap()
            self._warm_up.withdraw()

    @contextmanager
    def _surviving_errors(self) -> Iterator[None]:
        """Swallow errors of the database and the disk, so that workers go on. Log each once, and its end."""
        before, self._error = self._error, None
        try:
            yield
        except DatabaseError as error:
            self._error = describe_trouble(error)
        except (OSError, RlboardError) as error:
            self._error = NO_ROOM if is_out_of_space(error) else str(error)
        if self._error != before:
            if self._error:
                log.warning("%s; no run is started until that has passed", self._error)
            else:
                log.info("runs can be started again")

    def _watch_workers(self) -> None:
        """Kill the workers that hang or have lost their folder. This needs no database."""
        before, self._last_check = self._last_check, time.monotonic()
        for slot in self._slots:
            if not slot.kill_reason and is_folder_gone(self._data.runs / slot.job.run_id):
                slot.kill_reason = FOLDER_GONE
                slot.worker.kill()
            if slot.worker.exit_reason() is None:
                slot.watch(min(self._last_check - before, _LONGEST_TICK_SECONDS), self._failures)
            else:
                slot.worker.kill()
                # It may be long until this can be recorded, and by then there is room again.
                slot.disk_was_full |= is_full(self._data.runs)

    def _apply_stop_requests(self) -> None:
        """Stop the workers whose runs were paused or cancelled, and kill those whose jobs are gone."""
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

    def _heartbeat(self) -> None:
        """Renew our jobs' leases, and take back the jobs of supervisors that are gone."""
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
                self._end_attempt(job, None, lost=False)
            elif status and status.supervisor and status.supervisor.is_gone():
                self._end_attempt(job, "its supervisor died")
            elif is_steady and job in silent:
                # One that never began has lost nothing, as when the answer to its claim went astray.
                began = bool(status and status.state == "running")
                self._end_attempt(job, "its supervisor stopped answering" if began else None, lost=began)

    def _reap(self) -> None:
        """Record the end of each attempt whose worker has exited, and free its slot."""
        for slot in list(self._slots):
            if reason := slot.worker.exit_reason():
                slot.worker.kill()
                if NO_ROOM in (reason, slot.kill_reason):
                    self._no_starts_until = time.monotonic() + NO_ROOM_SECONDS
                    # Waiting does not help if it is some other disk, or a quota.
                    was_data_disk = slot.disk_was_full or is_full(self._data.runs)
                    self._end_attempt(slot.job, "the disk was full", lost=not was_data_disk)
                elif slot.kill_reason == FOLDER_GONE:
                    # If it is back by now, the run goes on.
                    self._end_attempt(slot.job, FOLDER_GONE, lost=False)
                elif slot.stopping:
                    cause = "the service was stopped" if slot.has_deadline and slot.has_lease else None
                    self._end_attempt(slot.job, cause, lost=False)
                else:
                    self._end_attempt(slot.job, f"its worker {slot.kill_reason or reason}")
                self._slots.remove(slot)

    def _tell_controller(self) -> None:
        """Have experiments advanced at once if an attempt has ended here, so that the slot stays busy."""
        if self._has_news:
            self._has_news = False
            self._controller.hurry()

    def _announce_offer(self, offer: Offer) -> None:
        if time.monotonic() >= self._next_offer:
            with self._database.begin() as connection:
                offers.announce(connection, self._me.host, offer)
            self._next_offer = time.monotonic() + offers.RENEW_SECONDS

    def _accepts(self, connection: Connection, offer: Offer, needs: Needs) -> bool:
        """Whether to claim a job: yes if there is room, or if no supervisor could ever run it.

        Such a job is claimed so that it fails instead of waiting for ever.
        """
        if offer.why_not(needs):
            return offers.why_not(connection, needs) is not None
        return self._executor.has_room(needs)

    def _fill_slots(self) -> None:
        """Claim queued jobs and start their workers, until the slots are full or the queue is empty."""
        if (offer := self._executor.offer) is None:
            if self._unannounced_scripts:
                with self._database.begin() as connection:
                    offers.announce_scripts(connection, self._me.host, self._unannounced_scripts)
                self._unannounced_scripts = []
            if self._capacity and time.monotonic() - self._started_at > _REPORT_WAIT_SECONDS:
                self._warm_up.post()
            return
        self._warm_up.withdraw()
        if self._capacity:
            self._announce_offer(offer)
        # Not for long at a time, or the leases would run out.
        until = time.monotonic() + HEARTBEAT_SECONDS
        while sum(not other.is_stuck for other in self._slots) < self._capacity and time.monotonic() < until:
            if time.monotonic() < self._no_starts_until or is_full(self._data.runs):
                raise RlboardError(NO_ROOM)
            with self._database.begin() as connection:
                job = jobs.claim(connection, partial(self._accepts, connection, offer))
            if job is None:
                return
            keep_or_undo(self._data, self._database)
            folder = self._data.runs / job.run_id
            status = status_or_none(folder)
            if is_folder_gone(folder) or is_held(folder) or (status and status.state in AT_REST):
                self._end_attempt(job, None, lost=False)
                continue
            needs = Needs.decode(job.needs)
            if refusal := offer.why_not(needs):
                if needs.script:
                    # As when its script is edited: a failure would count in a study's verdict.
                    record_waiting(folder, "paused", refusal[1])
                self._end_attempt(job, ": ".join(refusal), lost=False, hopeless=True)
                continue
            try:
                slot = Slot(job, self._executor.start(folder, needs))
                self._slots.append(slot)
                self._grant_lease(slot)
            except (OSError, EOFError) as error:
                if is_out_of_space(error):
                    self._no_starts_until = time.monotonic() + NO_ROOM_SECONDS
                cause = f"no worker could be started ({summarise(error)})"
                self._end_attempt(job, cause, lost=not is_out_of_space(error))

    def _grant_leases(self) -> None:
        for slot in self._slots:
            if not (slot.has_lease or slot.stopping or slot.kill_reason or slot.worker.exit_reason()):
                self._grant_lease(slot)

    def _grant_lease(self, slot: Slot) -> None:
        """Name the worker in its run's status, which lets it start. Only the job's holder can do so.

        If the worker has no process yet, the status says instead what it is waiting for.
        """
        folder, worker = self._data.runs / slot.job.run_id, slot.worker.identity
        if worker is None and (slot.has_reported_wait or slot.waited < _REPORT_WAIT_SECONDS):
            return
        if worker and sum(other.has_lease for other in self._slots) >= self._capacity:
            return
        try:
            with self._database.begin() as connection:
                if not jobs.heartbeat(connection, slot.job):
                    return
                if worker is None:
                    slot.has_reported_wait = True
                    update_status(folder, waiting_for=slot.worker.waiting_for)
                    return
                earlier = status_or_none(folder)
                started_at = (earlier and earlier.started_at) or now()
                names = {"worker": worker, "supervisor": self._me, "node": worker.host, "heartbeat": False}
                update_status(folder, state="running", started_at=started_at, waiting_for=None, **names)
                slot.has_lease = True
        except OSError as error:
            no_room = is_out_of_space(error)
            slot.kill_reason = NO_ROOM if no_room else f"could not be started ({summarise(error)})"
            slot.disk_was_full |= no_room
            slot.worker.kill()
        else:
            place = "" if worker.is_local else f" on {worker.host}"
            log.info("%s started, in process %d%s", slot.job.run_id, worker.pid, place)

    def _end_attempt(self, job: Job, cause: str | None, lost: bool = True, hopeless: bool = False) -> None:
        with using_reserve(self._data.path):
            end_attempt(self._data, self._database, self._failures, job, cause, lost, hopeless)
        self._has_news = True
