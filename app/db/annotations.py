"""Names, tags, notes and projects given after submission, here because a watched folder is read-only."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from rlboard.app.db import edits
from rlboard.app.db.dialects import is_among
from rlboard.app.db.tables import annotations

_FIELDS = ("name", "tags", "notes", "project")


def load(connection: Connection, run_id: str | None = None) -> dict[str, dict[str, Any]]:
    """The edited fields by run id, of one run or of all."""
    query = (
        select(annotations) if run_id is None else select(annotations).where(annotations.c.run_id == run_id)
    )
    return {
        row["run_id"]: {field: row[field] for field in _FIELDS if row[field] is not None}
        for row in connection.execute(query).mappings()
    }


def save(connection: Connection, run_id: str, changes: dict[str, Any]) -> None:
    """Set some of a run's name, tags, notes and project."""
    edits.begin(connection)
    if not connection.execute(
        update(annotations).where(annotations.c.run_id == run_id).values(changes)
    ).rowcount:
        connection.execute(insert(annotations).values(run_id=run_id, **changes))


def forget(connection: Connection, run_ids: Iterable[str]) -> None:
    edits.begin(connection)
    connection.execute(delete(annotations).where(is_among(annotations.c.run_id, run_ids)))
