"""The queue. Every change of state is fenced by the job's id, attempt and state.

A supervisor that was presumed dead and wakes up therefore changes nothing. Each function takes a
connection, so that its caller can write the run's folder inside the same transaction.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select, update

from rlboard.app.db.engine import DATABASE_NOW
from rlboard.app.db.tables import jobs

LEASE_SECONDS = 10.0
"""A running job with no heartbeat for this long has lost its supervisor."""
HELD = "held"
"""The state of a job whose run waits for the rest of its population. The run itself shows as queued."""


@dataclass(frozen=True)
class Job:
    """A spell of a run in the queue. Resuming or extending a run makes a new one."""

    id: int
    run_id: str
    state: str
    attempt: int
    times_lost: int
    lost_in_a_row: int
    lost_at_step: int
    cancel_requested: bool
    pause_requested: bool


_FIELDS = tuple(jobs.c[field.name] for field in fields(Job))
_NEXT = select(*_FIELDS).where(jobs.c.state == "queued").order_by(jobs.c.id).limit(1)
_ACTIVE = jobs.c.state.in_(("queued", "running", HELD))
_RUNNING = select(*_FIELDS).where(jobs.c.state == "running")


def _job(row: Row[*tuple[Any, ...]] | None) -> Job | None:
    return None if row is None else Job(*row)


def _fence(job: Job) -> ColumnElement[bool]:
    return (jobs.c.id == job.id) & (jobs.c.attempt == job.attempt) & (jobs.c.state == job.state)


def change(connection: Connection, job: Job, **values: Any) -> Job | None:
    """The job as it now is, or None if somebody else has moved it on."""
    return _job(
        connection.execute(update(jobs).where(_fence(job)).values(values).returning(*_FIELDS)).first()
    )


def enqueue(connection: Connection, run_ids: Iterable[str], sweep_id: str | None = None) -> None:
    rows = [{"run_id": run_id, "sweep_id": sweep_id} for run_id in run_ids]
    connection.execute(insert(jobs).values(state="queued", created_at=DATABASE_NOW), rows)


def claim(connection: Connection) -> Job | None:
    """Takes the oldest queued job. An idle queue is only read, so polling it takes no lock."""
    while job := _job(connection.execute(_NEXT).first()):
        if won := change(
            connection, job, state="running", attempt=job.attempt + 1, heartbeat_at=DATABASE_NOW
        ):
            return won
    return None


def heartbeat(connection: Connection, job: Job) -> bool:
    """Whether the job is still this attempt's."""
    return change(connection, job, heartbeat_at=DATABASE_NOW) is not None


def running(connection: Connection) -> list[Job]:
    return [Job(*row) for row in connection.execute(_RUNNING)]


def silent_for(connection: Connection, seconds: float) -> list[Job]:
    stale = _RUNNING.where(jobs.c.heartbeat_at < DATABASE_NOW - seconds)
    return [Job(*row) for row in connection.execute(stale)]


def lock_active(connection: Connection, run_id: str) -> Job | None:
    """The run's job, if it has not ended. Read by a write, which others then have to wait for."""
    touch = update(jobs).where(jobs.c.run_id == run_id, _ACTIVE).values(state=jobs.c.state)
    return _job(connection.execute(touch.returning(*_FIELDS)).first())


def sweeps_with_held(connection: Connection) -> list[str]:
    return list(connection.scalars(select(jobs.c.sweep_id).where(jobs.c.state == HELD).distinct()))


def of_sweep(connection: Connection, sweep_id: str) -> dict[str, Job]:
    """Those that have not ended, by run."""
    rows = connection.execute(select(*_FIELDS).where(jobs.c.sweep_id == sweep_id, _ACTIVE))
    return {row.run_id: Job(*row) for row in rows}


def lock_sweep(connection: Connection, sweep_id: str) -> dict[str, Job]:
    connection.execute(update(jobs).where(jobs.c.sweep_id == sweep_id).values(state=jobs.c.state))
    return of_sweep(connection, sweep_id)


def count_waiting(connection: Connection) -> int:
    return connection.scalar(select(func.count()).where(jobs.c.state == "queued")) or 0


def count_interruptions(connection: Connection) -> int:
    return connection.scalar(select(func.sum(jobs.c.times_lost))) or 0


def active_run_ids(connection: Connection) -> set[str]:
    """Read by a write, so that it waits for a submission that has shown its folders but not yet committed."""
    return set(
        connection.scalars(update(jobs).where(_ACTIVE).values(state=jobs.c.state).returning(jobs.c.run_id))
    )


def forget(connection: Connection, run_id: str) -> None:
    connection.execute(delete(jobs).where(jobs.c.run_id == run_id))
