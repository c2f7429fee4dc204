"""Which database goes with a data folder.

A queue is of use only beside its runs' folders. So a folder whose queue is in PostgreSQL says so in
`database.json`, with an id that the database holds too, and neither is opened with anything but the other.
"""

import logging
import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from sqlalchemy import URL, Connection, Engine, make_url, select, update
from sqlalchemy.exc import ArgumentError

from rlboard.app.db.engine import bring_up_to_date, open_database
from rlboard.app.db.postgres import open_postgres, without_password
from rlboard.app.db.read_only import open_read_only
from rlboard.app.db.tables import service
from rlboard.errors import InvalidInput, RlboardError
from rlboard.rundir.atomic import read_json, sync, write_json
from rlboard.rundir.layout import DataFolder

VARIABLE = "RLBOARD_DATABASE_URL"

log = logging.getLogger("rlboard")


class _Pointer(msgspec.Struct):
    """The contents of `database.json`."""

    id: str
    url: str = ""
    """The database's address, for messages."""
    confirmed: bool = False
    """Whether the database has been seen to hold the id."""


def parse_url(text: str, field: str = VARIABLE) -> URL:
    """Parse a PostgreSQL URL. Errors never repeat the text, since it may hold a password."""
    example = "should be like postgresql://user:password@host/database, with special characters %-escaped"
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise InvalidInput(field, example) from None
    if url.get_backend_name() not in ("postgres", "postgresql") or "@" in (url.host or ""):
        raise InvalidInput(field, example)
    return url


def configured_url() -> URL | None:
    return parse_url(text) if (text := os.environ.get(VARIABLE, "").strip()) else None


def has_database(data: DataFolder) -> bool:
    """Whether the folder has a database that can be opened without creating anything."""
    if not configured_url() and data.database_pointer.exists():
        log.warning("%s is not set, so edited names, tags and notes are not shown", VARIABLE)
    return (data.database_pointer if configured_url() else data.database).exists()


def _read_pointer(data: DataFolder) -> _Pointer | None:
    try:
        return read_json(data.database_pointer, _Pointer)
    except msgspec.MsgspecError as error:
        raise RlboardError(
            f"{data.database_pointer} is damaged ({error}); remove it, and the next start says how to go on"
        ) from error


def paired_id(data: DataFolder) -> str | None:
    """The id in the folder's `database.json`, if it has one."""
    return pointer.id if (pointer := _read_pointer(data)) else None


def lock_pairing(connection: Connection) -> str | None:
    """Lock and return the id of the folder that the database is for."""
    folder_id: str | None = connection.scalar(select(service.c.folder_id).with_for_update())
    return folder_id


def pair(connection: Connection, data: DataFolder, url: URL) -> None:
    """Write one id to both. The file comes first: if the transaction fails, the next start reuses its id."""
    pointer = _Pointer(paired_id(data) or secrets.token_hex(8), without_password(url))
    data.create()
    write_json(data.database_pointer, pointer)
    sync(data.path)
    connection.execute(update(service).values(folder_id=pointer.id))


def _check_pairing(connection: Connection, data: DataFolder, url: URL) -> None:
    folder_id, pointer = lock_pairing(connection), _read_pointer(data)
    database = without_password(url)
    if folder_id is None and pointer and pointer.confirmed:
        raise RlboardError(
            f"{database} is empty, and the queue of {data.path} is in {pointer.url}; correct {VARIABLE}, "
            f"or remove {data.database_pointer.name} to start with an empty queue"
        )
    if folder_id is None:
        pair(connection, data, url)
    elif pointer is None or pointer.id != folder_id:
        raise RlboardError(
            f"{database} holds the queue of another data folder than {data.path}. Every server and worker "
            "needs the same folder, on storage that they share. If this is that folder, restored without its "
            f'{data.database_pointer.name}, write {{"id": "{folder_id}"}} to that file'
        )


def open_for(data: DataFolder) -> Engine:
    """Open the data folder's database: PostgreSQL if a URL is configured, and otherwise SQLite."""
    url = configured_url()
    if url is None:
        if pointer := _read_pointer(data):
            raise RlboardError(
                f"the queue of {data.path} is in {pointer.url or 'PostgreSQL'}; set {VARIABLE}, "
                f"or remove {data.database_pointer.name} to start with an empty one in SQLite"
            )
        return open_database(data.database)
    if data.database.exists():
        raise RlboardError(
            f"{VARIABLE} is set, but {data.database} still holds this folder's queue and notes; "
            "stop the service, and run `rlboard move-database`"
        )
    engine = open_postgres(url)
    try:
        with engine.begin() as connection:
            _check_pairing(connection, data, url)
        if (pointer := _read_pointer(data)) and not pointer.confirmed:
            write_json(data.database_pointer, _Pointer(pointer.id, without_password(url), confirmed=True))
    except BaseException:
        engine.dispose()
        raise
    return engine


@contextmanager
def open_for_reading(data: DataFolder) -> Iterator[Connection]:
    """Connect to the database that a data folder has, without creating or changing any file in the folder."""
    pointer = _read_pointer(data)
    if pointer is None:
        try:
            engine = open_read_only(data.database, "it is opened for reading", bring_up_to_date)
        except sqlite3.Error as error:
            raise RlboardError(f"{data.database} cannot be opened: {error}") from error
    elif url := configured_url():
        engine = open_postgres(url)
    else:
        raise RlboardError(f"its database is {pointer.url or 'in PostgreSQL'}, and {VARIABLE} is not set")
    try:
        with engine.connect() as connection:
            if pointer and connection.scalar(select(service.c.folder_id)) != pointer.id:
                raise RlboardError(f"{VARIABLE} names the database of another data folder")
            yield connection
    finally:
        engine.dispose()
