"""The step and return keys that users have named, for a run or for a watched folder."""

from sqlalchemy import Connection, delete, insert, select

from rlboard.app.db import edits
from rlboard.app.db.tables import key_choices


def load(connection: Connection) -> dict[str, tuple[str | None, str | None]]:
    return {row.scope: (row.step_key, row.return_key) for row in connection.execute(select(key_choices))}


def save(connection: Connection, scope: str, step_key: str | None, return_key: str | None) -> None:
    edits.begin(connection)
    connection.execute(delete(key_choices).where(key_choices.c.scope == scope))
    if step_key or return_key:
        connection.execute(insert(key_choices).values(scope=scope, step_key=step_key, return_key=return_key))
