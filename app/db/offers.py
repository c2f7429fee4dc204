"""What the supervisors can run, so that a request which none of them can meet is refused."""

import msgspec
from sqlalchemy import Connection, delete, insert, select, update

from rlboard.app.db.dialects import DATABASE_NOW, lock_queue
from rlboard.app.db.tables import offers
from rlboard.spec.resources import Needs, Offer

RENEW_SECONDS = 10.0
_REMEMBERED_SECONDS = 7 * 86_400
"""A machine that is down is waited for that long."""


def announce(connection: Connection, host: str, offer: Offer) -> None:
    """Record or renew a host's offer. Its earlier ones expire, since it was restarted in another way."""
    text = msgspec.json.encode(offer).decode()
    age = DATABASE_NOW - offers.c.seen_at
    lock_queue(connection)
    same = update(offers).where(offers.c.host == host, offers.c.offer == text)
    if not connection.execute(same.values(seen_at=DATABASE_NOW)).rowcount:
        connection.execute(insert(offers).values(host=host, offer=text, seen_at=DATABASE_NOW))
    replaced = (offers.c.host == host) & (age > 3 * RENEW_SECONDS)
    connection.execute(delete(offers).where(replaced | (age > _REMEMBERED_SECONDS)))


def why_not(connection: Connection, needs: Needs) -> tuple[str, str] | None:
    """The field and the cause if no known supervisor can meet `needs`. None if one can, or none is known."""
    known = [msgspec.json.decode(text, type=Offer) for text in connection.scalars(select(offers.c.offer))]
    causes = [offer.why_not(needs) for offer in sorted(known, key=lambda offer: -len(offer.gpu_memories))]
    return causes[0] if causes and all(causes) else None
