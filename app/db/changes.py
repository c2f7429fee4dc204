"""Changes to the database and the data folder together, which are whole or undone after a kill at any point.

The folder is changed first, under the queue's lock and with a journal. The transaction then commits the
journal's id with its other rows. Whoever next takes the lock and finds the journal keeps the change if the
database has that id, and undoes it if not. Since every change starts that way, only the last can be in doubt.

A few operations are atomic only for each run, since one change would hold the lock too long or need too much
room: cancelling many runs, and pausing or cancelling a sweep or a study on a full disk. A worker that has
applied new parameters keeps them, even if the edit that set them is undone.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection, Engine, select, update
from sqlalchemy.exc import DatabaseError

from rlboard.app.db.dialects import lock_queue
from rlboard.app.db.tables import service
from rlboard.errors import RlboardError
from rlboard.rundir.journal import Journal, clear_discarded, has_journals
from rlboard.rundir.layout import DataFolder

log = logging.getLogger("rlboard")


@dataclass(frozen=True)
class Change:
    """An open transaction, and the journal to which each path must be named before it is touched."""

    connection: Connection
    files: Journal


def lock_and_recover(connection: Connection, data: DataFolder) -> None:
    """Take the queue's lock, and keep or undo any interrupted change, so that folder and database agree."""
    lock_queue(connection)
    for journal in Journal.left_open(data):
        if journal.id != connection.scalar(select(service.c.last_change)):
            journal.undo()
            log.info("a change that was interrupted has been undone")
        journal.close()


def keep_or_undo(data: DataFolder, database: Engine) -> None:
    """Keep or undo any interrupted change. With no journal, it takes no lock.

    It deletes nothing, which could take longer than a supervisor's lease lasts.
    """
    if has_journals(data):
        with database.begin() as connection:
            lock_and_recover(connection, data)


def recover(data: DataFolder, database: Engine) -> None:
    """Keep or undo any interrupted change, and delete the files that it left."""
    clear_discarded(data)
    keep_or_undo(data, database)
    Journal.clear_closed(data)


@contextmanager
def preparing(data: DataFolder, database: Engine, folders: Iterable[Path]) -> Iterator[Journal]:
    """Yield a journal for new folders, which are too slow to write under the lock.

    The caller writes them under their hidden names, and reveals them within `changing`. Otherwise they are
    deleted at the end of the block.
    """
    journal = Journal(data)
    try:
        with database.begin() as connection:
            lock_queue(connection)
            journal.prepare(folders)
        yield journal
    finally:
        if journal.is_unrevealed:
            journal.close()
            journal.clear()


@contextmanager
def changing(data: DataFolder, database: Engine, prepared: Journal | None = None) -> Iterator[Change]:
    """Open a transaction that holds the queue's lock, and covers the paths that are named to its `files`."""
    journal = prepared or Journal(data)
    try:
        with database.begin() as connection:
            lock_and_recover(connection, data)
            yield Change(connection, journal)
            if journal.has_changes:
                connection.execute(update(service).values(last_change=journal.id))
                journal.sync()
    except BaseException:
        # Only the database knows whether a failed commit has counted. If it cannot say now, it will later.
        if journal.has_changes:
            with suppress(DatabaseError, OSError, RlboardError):
                recover(data, database)
        raise
    # The change has been made, whatever becomes of the tidying.
    if journal.has_changes:
        with suppress(OSError):
            journal.close()
            journal.clear()
