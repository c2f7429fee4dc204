"""The little SQL that differs between SQLite and PostgreSQL."""

from collections.abc import Iterable

from sqlalchemy import ColumnElement, Connection, Double, bindparam, false, func, select, update
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from rlboard.app.db.tables import jobs

_QUEUE_LOCK = int.from_bytes(b"rlboard")


class _Now(FunctionElement[float]):
    type = Double()
    inherit_cache = True


@compiles(_Now, "sqlite")
def _now_in_sqlite(*_: object, **__: object) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(_Now, "postgresql")
def _now_in_postgresql(*_: object, **__: object) -> str:
    return "date_part('epoch', clock_timestamp())"


DATABASE_NOW = _Now()
"""Seconds since 1970 on the database's clock, the only one that all supervisors share."""


def is_among(column: ColumnElement[str], values: Iterable[str]) -> ColumnElement[bool]:
    """`column IN values`, with the values inlined, since an old SQLite takes only 999 parameters."""
    return column.in_(bindparam("among", list(values), expanding=True, literal_execute=True))


def lock_queue(connection: Connection) -> None:
    """Take the queue's lock: until the transaction ends, nobody else adds a job or commands a run.

    Take it before locking any row. On PostgreSQL, supervisors go on claiming and ending jobs, for which they
    lock only those rows.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_QUEUE_LOCK)))
    else:
        connection.execute(update(jobs).where(false()).values(state=jobs.c.state))
