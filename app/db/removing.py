"""Deleting and pruning, which have to work on a disk with no room, since they are the cure for it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import OperationalError

from rlboard.app.db import annotations, jobs, key_choices
from rlboard.app.db.changes import changing, lock_and_recover
from rlboard.app.db.engine import describe_trouble, had_no_room_to_open, open_database
from rlboard.errors import WrongState
from rlboard.rundir.disk import NO_ROOM, is_full, is_out_of_space, using_reserve
from rlboard.rundir.journal import discard_outright
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.lease import kill_workers

log = logging.getLogger("rlboard")


@dataclass(frozen=True)
class Removal:
    runs: dict[str, Path] = field(default_factory=dict)
    """Their folders, by id. All that is stored of them goes, and any that still trains is ended."""
    paths: list[Path] = field(default_factory=list)
    """Other files and folders."""


Chooser = Callable[[set[str]], Removal]
"""Given the ids of the runs that have a job, while the queue is locked. It may be called a second time."""


@contextmanager
def _writable_if_possible(data: DataFolder, database: Engine) -> Iterator[Engine]:
    """There may be room by now for a database that had to be opened read-only."""
    if not had_no_room_to_open(database):
        yield database
        return
    reopened = open_database(data.database)
    try:
        yield reopened
    finally:
        reopened.dispose()


def _is_for_lack_of_room(data: DataFolder, error: Exception) -> bool:
    if isinstance(error, OperationalError):
        # SQLite may tell it as an I/O error.
        return describe_trouble(error) == NO_ROOM or is_full(data.path)
    return is_out_of_space(error)


def _forget(connection: Connection, removal: Removal) -> None:
    if removal.runs:
        jobs.forget(connection, removal.runs)
        annotations.forget(connection, removal.runs)
        key_choices.forget(connection, removal.runs)


def _remove_whole(data: DataFolder, database: Engine, choose: Chooser) -> Removal:
    with changing(data, database) as change:
        removal = choose(jobs.active_run_ids(change.connection))
        _forget(change.connection, removal)
        kill_workers(*removal.runs.values())
        change.files.remove(*removal.runs.values(), *removal.paths)
    return removal


def _remove_without_room(data: DataFolder, database: Engine, choose: Chooser) -> Removal:
    """The files go first, to make room. Rows that are left of a run that is gone do no harm."""
    with database.begin() as connection:
        # While there is no room to open the database, no process has it open, and there is none to lock out.
        if not had_no_room_to_open(database):
            lock_and_recover(connection, data)
        removal = choose(jobs.active_run_ids_unlocked(connection))
        kill_workers(*removal.runs.values())
        discard_outright(data, [*removal.runs.values(), *removal.paths])
    if removal.runs:
        try:
            with _writable_if_possible(data, database) as writable, writable.begin() as connection:
                _forget(connection, removal)
        except (OperationalError, WrongState):
            log.warning("%s, so the database keeps its rows of the runs that were deleted", NO_ROOM)
    return removal


def remove(data: DataFolder, database: Engine, choose: Chooser) -> Removal:
    """As one change. Where even the reserve gives no room for that, each folder is whole or gone."""
    with using_reserve(data.path), _writable_if_possible(data, database) as writable:
        if not had_no_room_to_open(writable):
            try:
                return _remove_whole(data, writable, choose)
            except (OSError, OperationalError) as error:
                if not _is_for_lack_of_room(data, error):
                    raise
        return _remove_without_room(data, writable, choose)
