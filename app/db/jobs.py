"""The queue. Every change of state is fenced by the job's id, attempt and state.

A supervisor that was presumed dead and wakes up therefore changes nothing. Each function takes a
connection, so that its caller can write the run's folder inside the same transaction.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, insert, select, update

from rlboard.app.db.engine import DATABASE_NOW
from rlboard.app.db.tables import jobs

LEASE_SECONDS = 10.0
"""A running job with no heartbeat for this long has lost its supervisor."""

_FIELDS = (jobs.c.id, jobs.c.run_id, jobs.c.state, jobs.c.attempt, jobs.c.times_lost, jobs.c.cancel_requested)
_NEXT = select(*_FIELDS).where(jobs.c.state == "queued").order_by(jobs.c.id).limit(1)
_ACTIVE = jobs.c.state.in_(("queued", "running"))
_RUNNING = select(*_FIELDS).where(jobs.c.state == "running")


@dataclass(frozen=True)
class Job:
    id: int
    run_id: str
    state: str
    attempt: int
    times_lost: int
    cancel_requested: bool


def _job(row: Row[*tuple[Any, ...]] | None) -> Job | None:
    return None if row is None else Job(*row)


def _fence(job: Job) -> ColumnElement[bool]:
    return (jobs.c.id == job.id) & (jobs.c.attempt == job.attempt) & (jobs.c.state == job.state)


def change(connection: Connection, job: Job, **values: Any) -> Job | None:
    """The job as it now is, or None if somebody else has moved it on."""
    return _job(
        connection.execute(update(jobs).where(_fence(job)).values(values).returning(*_FIELDS)).first()
    )


def enqueue(connection: Connection, run_ids: Iterable[str]) -> None:
    rows = [{"run_id": run_id} for run_id in run_ids]
    connection.execute(insert(jobs).values(state="queued", created_at=DATABASE_NOW), rows)


def claim(connection: Connection) -> Job | None:
    """Takes the oldest queued job. An idle queue is only read, so polling it takes no lock."""
    while job := _job(connection.execute(_NEXT).first()):
        if won := change(
            connection, job, state="running", attempt=job.attempt + 1, heartbeat_at=DATABASE_NOW
        ):
            return won
    return None


def heartbeat(connection: Connection, job: Job) -> None:
    change(connection, job, heartbeat_at=DATABASE_NOW)


def running(connection: Connection) -> list[Job]:
    return [Job(*row) for row in connection.execute(_RUNNING)]


def silent_for(connection: Connection, seconds: float) -> list[Job]:
    stale = _RUNNING.where(jobs.c.heartbeat_at < DATABASE_NOW - seconds)
    return [Job(*row) for row in connection.execute(stale)]


def request_cancel(connection: Connection, run_id: str) -> Job | None:
    """Cancels a queued job outright, and marks a running one for its supervisor to stop."""
    active = select(*_FIELDS).where(jobs.c.run_id == run_id, _ACTIVE)
    while job := _job(connection.execute(active).first()):
        state = "cancelled" if job.state == "queued" else job.state
        if changed := change(connection, job, state=state, cancel_requested=True):
            return changed
    return None


def active_run_ids(connection: Connection) -> set[str]:
    """Read by a write, so that it waits for a submission that has shown its folders but not yet committed."""
    return set(
        connection.scalars(update(jobs).where(_ACTIVE).values(state=jobs.c.state).returning(jobs.c.run_id))
    )


def forget(connection: Connection, run_id: str) -> None:
    connection.execute(delete(jobs).where(jobs.c.run_id == run_id))
