"""The columns that users have chosen as step, return, seed and so on, for a run, a table or a folder."""

from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, delete, insert, select

from rlboard.app.db import edits
from rlboard.app.db.dialects import is_among
from rlboard.app.db.tables import key_choices


def load(connection: Connection) -> dict[str, dict[str, str]]:
    """The chosen keys by scope, which is a run's id or the path of a table or a folder."""
    return {
        row["scope"]: {field: key for field, key in row.items() if key and field != "scope"}
        for row in connection.execute(select(key_choices)).mappings()
    }


def save(connection: Connection, scope: str, keys: Mapping[str, str]) -> None:
    """Replace all of a scope's keys. An empty name is not stored."""
    edits.begin(connection)
    connection.execute(delete(key_choices).where(key_choices.c.scope == scope))
    if named := {field: key for field, key in keys.items() if key}:
        connection.execute(insert(key_choices).values(scope=scope, **named))


def forget(connection: Connection, scopes: Iterable[str]) -> None:
    edits.begin(connection)
    connection.execute(delete(key_choices).where(is_among(key_choices.c.scope, scopes)))
