"""A count of the changes to annotations and keys, by which a server hears of those that others make."""

from sqlalchemy import Connection, select, update

from rlboard.app.db.tables import service


def begin(connection: Connection) -> None:
    """Call it first. It also makes other edits wait, so that two never insert the same row."""
    connection.execute(update(service).values(edits=service.c.edits + 1))


def count(connection: Connection) -> int:
    return connection.scalar(select(service.c.edits)) or 0
