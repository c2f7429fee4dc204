"""Opening a PostgreSQL database."""

from functools import partial
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event
from sqlalchemy.exc import DatabaseError

from rlboard.app.db.engine import bring_up_to_date, cause_of, lock_seconds
from rlboard.errors import RlboardError
from rlboard.installing import extra_command

# A server that has vanished must be noticed in seconds, and not after the kernel's quarter of an hour.
_CONNECTION = {
    "application_name": "rlboard",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
}


def without_password(url: URL) -> str:
    """The URL for messages: without its password, and without its options, which may hold one."""
    return URL.create("postgresql", url.username, None, url.host, url.port, url.database).render_as_string()


def _limit_waiting(seconds: float, connection: Any, record: object) -> None:
    """Bound the wait for a lock, and make a process that has frozen with a lock lose it."""
    connection.execute(f"SET lock_timeout = '{seconds:g}s'")
    connection.execute(f"SET idle_in_transaction_session_timeout = '{3 * seconds:g}s'")
    connection.commit()


def open_postgres(url: URL) -> Engine:
    """Connect to PostgreSQL, and run any migrations that the database lacks."""
    try:
        engine = create_engine(
            url.set(drivername="postgresql+psycopg", query={**_CONNECTION, **url.query}),
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            pool_size=2,
            max_overflow=-1,
        )
    except ImportError as error:
        advice = f"run {extra_command('postgres')}"
        raise RlboardError(f"PostgreSQL needs psycopg; {advice}") from error
    event.listen(engine, "connect", partial(_limit_waiting, lock_seconds()))
    try:
        bring_up_to_date(engine)
    except DatabaseError as error:
        raise RlboardError(f"{without_password(url)} cannot be opened: {cause_of(error)}") from error
    return engine
