"""What each `Idempotency-Key` has already queued."""

from sqlalchemy import Connection, insert, select

from rlboard.app.db.tables import submissions
from rlboard.errors import WrongState


def recall(connection: Connection, key: str, fingerprint: str) -> list[str] | None:
    row = connection.execute(select(submissions).where(submissions.c.idempotency_key == key)).first()
    if row is None:
        return None
    if row.fingerprint != fingerprint:
        raise WrongState("Idempotency-Key: this key was already used for a different spec")
    return list(row.run_ids)


def remember(connection: Connection, key: str, fingerprint: str, run_ids: list[str]) -> None:
    """Raises `IntegrityError` if another request got there first."""
    connection.execute(
        insert(submissions).values(idempotency_key=key, fingerprint=fingerprint, run_ids=run_ids)
    )
