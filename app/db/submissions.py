"""What each `Idempotency-Key` has already queued."""

import hashlib
from dataclasses import dataclass

import msgspec
from sqlalchemy import Connection, insert, select

from rlboard.app.db.tables import submissions
from rlboard.errors import WrongState


@dataclass(frozen=True)
class Submission:
    """A request that queues runs. With no key, it is never taken for a repeat."""

    key: str | None
    request: object

    @property
    def _fingerprint(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self.request, order="sorted")).hexdigest()

    def earlier_runs(self, connection: Connection) -> list[str] | None:
        """The runs that this key has already queued, if any. A different request raises `WrongState`."""
        if not self.key:
            return None
        row = connection.execute(select(submissions).where(submissions.c.idempotency_key == self.key)).first()
        if row is None:
            return None
        if row.fingerprint != self._fingerprint:
            raise WrongState("Idempotency-Key: this key was already used for a different spec")
        return list(row.run_ids)

    def remember(self, connection: Connection, run_ids: list[str]) -> None:
        """Record the key's runs. The caller holds the queue's lock, and has found no `earlier_runs`."""
        if self.key:
            row = {"idempotency_key": self.key, "fingerprint": self._fingerprint, "run_ids": run_ids}
            connection.execute(insert(submissions).values(row))
