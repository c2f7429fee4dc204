"""The versions of an environment's or a plug-in's code that the user has declared to be the same."""

from collections.abc import Mapping

from sqlalchemy import Connection, delete, insert, select

from rlboard.app.db import edits
from rlboard.app.db.tables import code_merges


def load(connection: Connection) -> dict[tuple[str, str, str], str]:
    """The version that each (kind, name, version) counts as."""
    return {(row.kind, row.name, row.version): row.same_as for row in connection.execute(select(code_merges))}


def save(connection: Connection, kind: str, name: str, same_as: Mapping[str, str]) -> None:
    """Replace all merges of one environment or algorithm."""
    edits.begin(connection)
    connection.execute(delete(code_merges).where(code_merges.c.kind == kind, code_merges.c.name == name))
    for version, target in same_as.items():
        connection.execute(insert(code_merges).values(kind=kind, name=name, version=version, same_as=target))
