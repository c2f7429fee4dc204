"""The queue. Every change of state is fenced by the job's id, attempt and state.

A supervisor that was presumed dead and wakes up therefore changes nothing. Each function takes a
connection, so that its caller can write the run's folder inside the same transaction.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, Executable, delete, func, insert, select, update

from rlboard.app.db.dialects import DATABASE_NOW, is_among, lock_queue
from rlboard.app.db.tables import jobs
from rlboard.app.db.timeouts import seconds_from
from rlboard.spec.resources import Needs

LEASE_SECONDS = seconds_from("RLBOARD_LEASE_SECONDS", 10.0, least=3.0)
"""A running job with no heartbeat for this long has lost its supervisor."""
HELD = "held"
"""The state of a job whose run waits for the rest of its population. The run itself shows as queued."""


@dataclass(frozen=True)
class Job:
    """One stay of a run in the queue. Resuming or extending a run makes a new job.

    The `run_id` of an evaluation's job is `RUN/FOLDER`, so for either kind it is a path within `runs/`.
    """

    id: int
    run_id: str
    state: str
    attempt: int
    times_lost: int
    """How many of its attempts were interrupted."""
    lost_in_a_row: int
    lost_at_step: int
    cancel_requested: bool
    pause_requested: bool
    needs: str
    """`Needs`, encoded."""


_FIELDS = tuple(jobs.c[field.name] for field in fields(Job))
_NEXT = (
    select(*_FIELDS)
    .where(jobs.c.state == "queued")
    .order_by(jobs.c.id)
    .limit(1)
    .with_for_update(skip_locked=True)
)
_ACTIVE = jobs.c.state.in_(("queued", "running", HELD))
_RUNNING = select(*_FIELDS).where(jobs.c.state == "running")


def _first_job(connection: Connection, query: Executable) -> Job | None:
    row = connection.execute(query).first()
    return None if row is None else Job(*row)


def _fence(job: Job) -> ColumnElement[bool]:
    return (jobs.c.id == job.id) & (jobs.c.attempt == job.attempt) & (jobs.c.state == job.state)


def change(connection: Connection, job: Job, **values: Any) -> Job | None:
    """Update the job, and return it as it now is. Return None if somebody else has moved it on."""
    if not connection.execute(update(jobs).where(_fence(job)).values(values)).rowcount:
        return None
    # SQLite has RETURNING only from 3.35. The update has locked the row, so this reads the same.
    return _first_job(connection, select(*_FIELDS).where(jobs.c.id == job.id))


def enqueue(connection: Connection, runs: Mapping[str, Needs], sweep_id: str | None = None) -> None:
    lock_queue(connection)
    rows = [{"run_id": run_id, "needs": needs.encode()} for run_id, needs in runs.items()]
    connection.execute(insert(jobs).values(state="queued", sweep_id=sweep_id, created_at=DATABASE_NOW), rows)


def claim(connection: Connection, accepts: Callable[[Needs], bool] = lambda needs: True) -> Job | None:
    """Take the oldest queued job whose needs it `accepts`. Polling an idle queue takes no lock."""
    refused: list[str] = []
    while job := _first_job(connection, _NEXT.where(jobs.c.needs.not_in(refused)) if refused else _NEXT):
        if not accepts(Needs.decode(job.needs)):
            refused.append(job.needs)
        elif won := change(
            connection, job, state="running", attempt=job.attempt + 1, heartbeat_at=DATABASE_NOW
        ):
            return won
    return None


def heartbeat(connection: Connection, job: Job) -> bool:
    """Renew the job's lease, and return whether the job is still this attempt's."""
    return change(connection, job, heartbeat_at=DATABASE_NOW) is not None


def renew(connection: Connection, held: Iterable[Job]) -> None:
    """Renew several leases. Rows are always locked in the order of their ids, which avoids deadlocks."""
    for job in sorted(held, key=lambda job: job.id):
        heartbeat(connection, job)


def running(connection: Connection) -> list[Job]:
    return [Job(*row) for row in connection.execute(_RUNNING)]


def silent_for(connection: Connection, seconds: float) -> list[Job]:
    """The running jobs that have had no heartbeat for this long."""
    stale = _RUNNING.where(jobs.c.heartbeat_at < DATABASE_NOW - seconds)
    return [Job(*row) for row in connection.execute(stale)]


def lock_active(connection: Connection, run_id: str) -> Job | None:
    """Lock and return the run's job, if it has not ended. Nobody can add another until the commit."""
    lock_queue(connection)
    return _first_job(connection, select(*_FIELDS).where(jobs.c.run_id == run_id, _ACTIVE).with_for_update())


def sweeps_with_held(connection: Connection) -> list[str]:
    return list(connection.scalars(select(jobs.c.sweep_id).where(jobs.c.state == HELD).distinct()))


def of_sweep(connection: Connection, sweep_id: str) -> dict[str, Job]:
    """The sweep's jobs that have not ended, by run id."""
    rows = connection.execute(select(*_FIELDS).where(jobs.c.sweep_id == sweep_id, _ACTIVE))
    return {row.run_id: Job(*row) for row in rows}


def lock_sweep(connection: Connection, sweep_id: str) -> dict[str, Job]:
    """Lock and return the sweep's jobs that have not ended."""
    lock_queue(connection)
    connection.execute(
        select(jobs.c.id).where(jobs.c.sweep_id == sweep_id, _ACTIVE).order_by(jobs.c.id).with_for_update()
    )
    return of_sweep(connection, sweep_id)


def active_among(connection: Connection, run_ids: Collection[str]) -> dict[str, Job]:
    """These runs' jobs that have not ended, by run id."""
    rows = connection.execute(select(*_FIELDS).where(is_among(jobs.c.run_id, run_ids), _ACTIVE))
    return {row.run_id: Job(*row) for row in rows}


def lock_among(connection: Connection, run_ids: Collection[str]) -> dict[str, Job]:
    """Lock and return these runs' jobs that have not ended. Nobody can add another until the commit."""
    lock_queue(connection)
    theirs = select(jobs.c.id).where(is_among(jobs.c.run_id, run_ids), _ACTIVE)
    connection.execute(theirs.order_by(jobs.c.id).with_for_update())
    return active_among(connection, run_ids)


def count_waiting(connection: Connection) -> int:
    return connection.scalar(select(func.count()).where(jobs.c.state == "queued")) or 0


def count_interruptions(connection: Connection) -> int:
    return connection.scalar(select(func.sum(jobs.c.times_lost))) or 0


def active_run_ids(connection: Connection) -> set[str]:
    """The runs with a job that has not ended. The lock waits for a submission that has yet to commit."""
    lock_queue(connection)
    return active_run_ids_unlocked(connection)


def active_run_ids_unlocked(connection: Connection) -> set[str]:
    return set(connection.scalars(select(jobs.c.run_id).where(_ACTIVE)))


def _evaluations(connection: Connection, prefix: str = "") -> list[str]:
    named = jobs.c.run_id.contains(f"/{prefix}", autoescape=True)
    return list(connection.scalars(select(jobs.c.run_id).where(named)))


def runs_with_evaluation(connection: Connection, prefix: str) -> set[str]:
    """The runs with a job, ended or not, for an evaluation whose folder's name starts with `prefix`."""
    return {name.partition("/")[0] for name in _evaluations(connection, prefix)}


def forget(connection: Connection, run_ids: Collection[str]) -> None:
    """Delete the jobs of these runs and their evaluations. A supervisor then kills the worker."""
    lock_queue(connection)
    gone = set(run_ids)
    gone.update([name for name in _evaluations(connection) if name.partition("/")[0] in gone])
    theirs = is_among(jobs.c.run_id, gone)
    connection.execute(select(jobs.c.id).where(theirs).order_by(jobs.c.id).with_for_update())
    connection.execute(delete(jobs).where(theirs))
