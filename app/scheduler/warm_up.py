"""Telling the runs at the head of the queue why none starts while the first worker is being prepared."""

from contextlib import suppress

from sqlalchemy import Engine, select

from rlboard.app.db.changes import lock_and_recover
from rlboard.app.db.tables import jobs
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.status import status_or_none, update_status

WARMING_UP = "torch to load, which can take a minute after an install"
_MOST_NOTIFIED = 50
_HEAD = select(jobs.c.run_id).where(jobs.c.state == "queued").order_by(jobs.c.id).limit(_MOST_NOTIFIED)


class WarmUpNotice:
    """Sets `waiting_for` in the statuses of the first queued runs, and clears it again."""

    def __init__(self, data: DataFolder, database: Engine) -> None:
        self._data, self._database = data, database
        self._notified: set[str] = set()

    def _write(self, run_ids: set[str], waiting_for: str | None) -> None:
        """Set `waiting_for` of those of these runs whose jobs are still queued, with the jobs locked."""
        if not run_ids:
            return
        queued = select(jobs.c.run_id).where(jobs.c.state == "queued", jobs.c.run_id.in_(run_ids))
        with self._database.begin() as connection:
            lock_and_recover(connection, self._data)
            for run_id in connection.scalars(queued.order_by(jobs.c.id).with_for_update()).all():
                folder = self._data.runs / run_id
                status = status_or_none(folder)
                if status is None or status.state == "queued":
                    with suppress(OSError):
                        update_status(folder, waiting_for=waiting_for)

    def post(self) -> None:
        with self._database.connect() as connection:
            new = set(connection.scalars(_HEAD)) - self._notified
        self._write(new, WARMING_UP)
        self._notified |= new

    def withdraw(self) -> None:
        self._write(self._notified, None)
        self._notified = set()
