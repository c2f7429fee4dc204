"""The keys that users have named, for a run, a table or a folder."""

from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, delete, insert, select

from rlboard.app.db import edits
from rlboard.app.db.dialects import is_among
from rlboard.app.db.tables import key_choices


def load(connection: Connection) -> dict[str, dict[str, str]]:
    """By scope, the keys that are named."""
    return {
        row["scope"]: {field: key for field, key in row.items() if key and field != "scope"}
        for row in connection.execute(select(key_choices)).mappings()
    }


def save(connection: Connection, scope: str, keys: Mapping[str, str]) -> None:
    """In place of all that the scope had. An empty name is not kept."""
    edits.begin(connection)
    connection.execute(delete(key_choices).where(key_choices.c.scope == scope))
    if named := {field: key for field, key in keys.items() if key}:
        connection.execute(insert(key_choices).values(scope=scope, **named))


def forget(connection: Connection, scopes: Iterable[str]) -> None:
    edits.begin(connection)
    connection.execute(delete(key_choices).where(is_among(key_choices.c.scope, scopes)))
