"""What the supervisors can run, so that a request which none of them can meet is refused."""

from collections.abc import Collection

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, delete, insert, select, update

from rlboard.app.db.dialects import DATABASE_NOW, lock_queue
from rlboard.app.db.tables import offers
from rlboard.spec.resources import Needs, Offer

RENEW_SECONDS = 10.0
_REMEMBERED_SECONDS = 7 * 86_400
"""A machine that is down is waited for that long."""


def announce(connection: Connection, host: str, offer: Offer) -> None:
    """Record or renew a host's offer. Its earlier ones expire, since it was restarted in another way."""
    age = DATABASE_NOW - offers.c.seen_at
    lock_queue(connection)
    # A row has little room, so each script gets one of its own.
    for part in [replace(offer, scripts=(name,)) for name in offer.scripts] or [offer]:
        text = msgspec.json.encode(part).decode()
        same = update(offers).where(offers.c.host == host, offers.c.offer == text)
        if not connection.execute(same.values(seen_at=DATABASE_NOW)).rowcount:
            connection.execute(insert(offers).values(host=host, offer=text, seen_at=DATABASE_NOW))
    replaced = (offers.c.host == host) & (age > 3 * RENEW_SECONDS)
    connection.execute(delete(offers).where(replaced | (age > _REMEMBERED_SECONDS)))


def announce_scripts(connection: Connection, host: str, scripts: Collection[str]) -> None:
    """Add scripts to the hardware that a host last had, while its new supervisor has yet to count its GPUs.

    Its offer from before it was given them would otherwise have their first runs refused.
    """
    latest = select(offers.c.offer).where(offers.c.host == host).order_by(offers.c.seen_at.desc())
    if scripts and (text := connection.scalars(latest).first()):
        earlier = msgspec.json.decode(text, type=Offer)
        announce(connection, host, replace(earlier, is_cluster=False, scripts=tuple(scripts)))


def why_not(connection: Connection, needs: Needs) -> tuple[str, str] | None:
    """The field and the cause if no known supervisor can meet `needs`. None if one can, or none is known."""
    known = [msgspec.json.decode(text, type=Offer) for text in connection.scalars(select(offers.c.offer))]
    # The cause is that of the supervisor which comes nearest.
    known.sort(key=lambda offer: (needs.script not in (None, *offer.scripts), -len(offer.gpu_memories)))
    causes = [offer.why_not(needs) for offer in known]
    return causes[0] if causes and all(causes) else None
