"""Moving a data folder's SQLite database to PostgreSQL."""

from contextlib import ExitStack

from sqlalchemy import URL, Connection, delete, func, insert, select
from sqlalchemy.exc import OperationalError

from rlboard.app.db import edits
from rlboard.app.db.changes import lock_and_recover
from rlboard.app.db.engine import open_database
from rlboard.app.db.location import lock_pairing, pair, paired_id
from rlboard.app.db.postgres import open_postgres, without_password
from rlboard.app.db.tables import jobs, metadata, offers, service
from rlboard.errors import RlboardError, WrongState
from rlboard.rundir.layout import DataFolder

_MOVED = [table for table in metadata.sorted_tables if table not in (service, offers)]


def _copy(source: Connection, target: Connection) -> dict[str, int]:
    counts = {}
    for table in _MOVED:
        target.execute(delete(table))
        for rows in source.execute(select(table)).mappings().partitions(5000):
            target.execute(insert(table), [dict(row) for row in rows])
        counts[table.name] = target.scalar(select(func.count()).select_from(table)) or 0
    last = source.scalar(select(func.max(jobs.c.id))) or 0
    target.execute(select(func.setval(func.pg_get_serial_sequence("jobs", "id"), last + 1, False)))
    return counts


def _close_alone(source: Connection, data: DataFolder) -> None:
    """Fold the write-ahead log into the database's file, which fails if anybody else has that open."""
    source.exec_driver_sql("PRAGMA busy_timeout = 0")
    try:
        source.exec_driver_sql("PRAGMA journal_mode = DELETE")
    except OperationalError as error:
        raise WrongState(f"{data.database} is in use; stop every server and worker first") from error


def move_database(data: DataFolder, url: URL) -> dict[str, int]:
    """Copy the database to PostgreSQL, and return each table's number of rows. The old file is renamed.

    An interrupted move can be run again, since nothing opens the new database while that file is there.
    """
    if not data.database.exists():
        raise RlboardError(f"there is no {data.database} to move")
    with ExitStack() as stack:
        new = open_postgres(url)
        stack.callback(new.dispose)
        old = open_database(data.database)
        stack.callback(old.dispose)
        with old.connect() as source, new.begin() as target:
            _close_alone(source, data)
            lock_and_recover(source, data)
            folder_id = lock_pairing(target)
            # Only a supervisor leaves an offer, and only a server an edit: a move leaves neither.
            was_used = edits.count(target) or target.scalar(select(func.count()).select_from(offers))
            if folder_id not in (None, paired_id(data)) or was_used:
                raise WrongState(f"{without_password(url)} is already in use; name an empty database")
            counts = _copy(source, target)
            pair(target, data, url)
    data.database.replace(data.moved_database)
    return counts
