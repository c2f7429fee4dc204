"""A counter of users' edits in the database, by which a server notices those that other processes make."""

from sqlalchemy import Connection, select, update

from rlboard.app.db.tables import service


def begin(connection: Connection) -> None:
    """Count an edit. Call it before writing: it makes other edits wait, so that two never insert one row."""
    connection.execute(update(service).values(edits=service.c.edits + 1))


def count(connection: Connection) -> int:
    return connection.scalar(select(service.c.edits)) or 0
