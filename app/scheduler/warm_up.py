"""Telling the runs at the head of the queue why none starts while the first worker is being prepared."""

from contextlib import suppress

from sqlalchemy import Engine, select

from rlboard.app.db.changes import lock_and_recover
from rlboard.app.db.tables import jobs
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.status import status_or_none, update_status

WARMING_UP = "torch to load and the kernels to compile, which takes a minute or two after an install"
_MOST_TOLD = 50
_HEAD = select(jobs.c.run_id).where(jobs.c.state == "queued").order_by(jobs.c.id).limit(_MOST_TOLD)


class WarmUpNotice:
    def __init__(self, data: DataFolder, database: Engine) -> None:
        self._data, self._database = data, database
        self._told: set[str] = set()

    def _write(self, run_ids: set[str], waiting_for: str | None) -> None:
        """A status is written only while the run's job is queued, and locked."""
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
            untold = set(connection.scalars(_HEAD)) - self._told
        self._write(untold, WARMING_UP)
        self._told |= untold

    def withdraw(self) -> None:
        self._write(self._told, None)
        self._told = set()
