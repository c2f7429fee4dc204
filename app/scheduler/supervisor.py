"""Keeps the slots filled with queued jobs, and records how each one ends."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
from sqlalchemy import Engine
from sqlalchemy.exc import OperationalError

from rlboard.app.db import jobs
from rlboard.app.db.jobs import Job
from rlboard.app.scheduler.executors.protocol import Executor, Worker
from rlboard.errors import summarise
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.status import State, Status, read_status, record_end, write_status

POLL_SECONDS = 0.2
HEARTBEAT_SECONDS = 1.0
GRACE_SECONDS = 4.0
"""How long a worker has to save and exit before it is killed."""
MOST_TIMES_LOST = 3

log = logging.getLogger("rlboard")


@dataclass
class _Slot:
    job: Job
    worker: Worker
    kill_at: float | None = None

    def stop(self) -> None:
        if self.kill_at is None:
            self.kill_at = time.monotonic() + GRACE_SECONDS
            self.worker.stop()


class Supervisor:
    def __init__(self, data: DataFolder, database: Engine, executor: Executor, slots: int) -> None:
        self._data, self._database, self._executor, self._capacity = data, database, executor, slots
        self._slots: list[_Slot] = []
        self._next_heartbeat = 0.0

    def run(self, should_stop: Callable[[], bool]) -> None:
        """On stopping, runs that were training go back to the queue."""
        while not should_stop():
            try:
                self._follow_jobs()
                self._reap()
                self._fill()
            except OperationalError as error:
                log.warning("the database is not answering (%s); trying again", error.orig)
            self._executor.wait(POLL_SECONDS)
        for slot in self._slots:
            slot.stop()
        while self._slots:
            self._executor.wait(POLL_SECONDS)
            self._reap()

    def _follow_jobs(self) -> None:
        if time.monotonic() >= self._next_heartbeat:
            self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
            # Our own come first, so that waking from sleep does not make them look lost.
            with self._database.begin() as connection:
                for slot in self._slots:
                    jobs.heartbeat(connection, slot.job)
                lost = jobs.silent_for(connection, jobs.LEASE_SECONDS)
            for job in lost:
                if job.times_lost + 1 < MOST_TIMES_LOST:
                    self._settle(job, "queued", lost=True)
                else:
                    self._settle(job, "failed", f"its supervisor died {MOST_TIMES_LOST} times", lost=True)
        if not self._slots:
            return
        with self._database.connect() as connection:
            current = {(job.id, job.attempt): job for job in jobs.running(connection)}
        for slot in self._slots:
            latest = current.get((slot.job.id, slot.job.attempt))
            if latest is None:
                slot.worker.kill()
            elif latest.cancel_requested:
                slot.stop()

    def _reap(self) -> None:
        for slot in list(self._slots):
            if slot.kill_at is not None and time.monotonic() > slot.kill_at:
                slot.worker.kill()
            if reason := slot.worker.exit_reason():
                slot.worker.kill()
                if slot.kill_at is None:
                    self._settle(slot.job, "failed", f"the worker {reason} before the run was finished")
                else:
                    self._settle(slot.job, "queued")
                self._slots.remove(slot)

    def _fill(self) -> None:
        while len(self._slots) < self._capacity and self._executor.ready():
            with self._database.begin() as connection:
                job = jobs.claim(connection)
            if job is None:
                return
            try:
                self._slots.append(_Slot(job, self._executor.start(self._data.runs / job.run_id)))
                log.info("%s started", job.run_id)
            except (OSError, EOFError) as error:
                self._settle(job, "failed", f"no worker could be started: {summarise(error)}")

    def _recorded_end(self, job: Job) -> State | None:
        try:
            status = read_status(self._data.runs / job.run_id)
        except (OSError, msgspec.MsgspecError):
            return None
        return status.state if status and status.state in ("finished", "failed") else None

    def _settle(self, job: Job, state: State, error: str | None = None, lost: bool = False) -> None:
        """Ends this attempt as `state`, unless the worker recorded its own end or a cancel was asked for."""
        folder = self._data.runs / job.run_id
        with self._database.begin() as connection:
            # From here the row is locked, so no cancel or claim can come between it and the file.
            current = jobs.change(connection, job, times_lost=job.times_lost + lost)
            if current is None:
                return
            recorded = self._recorded_end(job)
            if current.cancel_requested:
                state, error = "cancelled", None
            jobs.change(connection, current, state=recorded or state)
            try:
                if not recorded and state == "queued":
                    write_status(folder, Status("queued"))
                elif not recorded:
                    record_end(folder, state, error)
            except OSError as failure:
                log.warning("%s: its state could not be written: %s", job.run_id, failure)
        log.info("%s %s", job.run_id, recorded or state)
