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
from rlboard.rundir.evaluations import evaluation_folders
from rlboard.rundir.journal import discard_outright
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.lease import kill_workers

log = logging.getLogger("rlboard")


@dataclass(frozen=True)
class Removal:
    """What to delete."""

    runs: dict[str, Path] = field(default_factory=dict)
    """The runs' folders, by id. Their rows in the database go too, and their workers are killed."""
    paths: list[Path] = field(default_factory=list)
    """Other files and folders."""


Chooser = Callable[[set[str]], Removal]
"""Chooses what to delete, given the ids of the runs that have a job. It runs under the lock, maybe twice."""


@contextmanager
def _writable_if_possible(data: DataFolder, database: Engine) -> Iterator[Engine]:
    """Reopen a database that was opened read-only on a full disk, since there may be room by now."""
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


def _kill_workers(removal: Removal) -> None:
    folders = removal.runs.values()
    kill_workers(*folders, *(inner for folder in folders for inner in evaluation_folders(folder)))


def _remove_whole(data: DataFolder, database: Engine, choose: Chooser) -> Removal:
    with changing(data, database) as change:
        removal = choose(jobs.active_run_ids(change.connection))
        _forget(change.connection, removal)
        _kill_workers(removal)
        change.files.remove(*removal.runs.values(), *removal.paths)
    return removal


def _remove_without_room(data: DataFolder, database: Engine, choose: Chooser) -> Removal:
    """Delete the files first, to make room, and then the rows, which do no harm if they are left."""
    with database.begin() as connection:
        # While there is no room to open the database, no process has it open, and there is none to lock out.
        if not had_no_room_to_open(database):
            lock_and_recover(connection, data)
        removal = choose(jobs.active_run_ids_unlocked(connection))
        _kill_workers(removal)
        discard_outright(data, [*removal.runs.values(), *removal.paths])
    if removal.runs:
        try:
            with _writable_if_possible(data, database) as writable, writable.begin() as connection:
                _forget(connection, removal)
        except (OperationalError, WrongState):
            log.warning("%s, so the database keeps its rows of the runs that were deleted", NO_ROOM)
    return removal


def remove(data: DataFolder, database: Engine, choose: Chooser) -> Removal:
    """Delete what `choose` picks, as one change.

    If even the reserve gives no room for a journal, each folder is instead whole or gone after a kill.
    """
    with using_reserve(data.path), _writable_if_possible(data, database) as writable:
        if not had_no_room_to_open(writable):
            try:
                return _remove_whole(data, writable, choose)
            except (OSError, OperationalError) as error:
                if not _is_for_lack_of_room(data, error):
                    raise
        return _remove_without_room(data, writable, choose)
