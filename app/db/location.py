"""Which database goes with a data folder.

A queue is of use only beside its runs' folders. So a folder whose queue is in PostgreSQL says so in
`database.json`, with an id that the database holds too, and neither is opened with anything but the other.
"""

import logging
import os
import secrets

import msgspec
from sqlalchemy import URL, Connection, Engine, make_url, select, update
from sqlalchemy.exc import ArgumentError

from rlboard.app.db.engine import open_database
from rlboard.app.db.postgres import open_postgres, shown
from rlboard.app.db.tables import service
from rlboard.errors import InvalidInput, RlboardError
from rlboard.rundir.atomic import sync, write_json
from rlboard.rundir.layout import DataFolder

VARIABLE = "RLBOARD_DATABASE_URL"

log = logging.getLogger("rlboard")


class _Note(msgspec.Struct):
    id: str
    url: str = ""
    """Only for messages."""
    confirmed: bool = False
    """The database has been seen to hold the id."""


def parse_url(text: str, field: str = VARIABLE) -> URL:
    """The text is never repeated, since it may hold a password."""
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
    """Whether there is one that can be opened without creating anything."""
    if not configured_url() and data.database_pointer.exists():
        log.warning("%s is not set, so edited names, tags and notes are not shown", VARIABLE)
    return (data.database_pointer if configured_url() else data.database).exists()


def _read_note(data: DataFolder) -> _Note | None:
    try:
        return msgspec.json.decode(data.database_pointer.read_bytes(), type=_Note)
    except FileNotFoundError:
        return None
    except msgspec.MsgspecError as error:
        raise RlboardError(
            f"{data.database_pointer} is damaged ({error}); remove it to be told more"
        ) from error


def paired_id(data: DataFolder) -> str | None:
    return note.id if (note := _read_note(data)) else None


def lock_pairing(connection: Connection) -> str | None:
    """The id of the folder that the database is for."""
    folder_id: str | None = connection.scalar(select(service.c.folder_id).with_for_update())
    return folder_id


def pair(connection: Connection, data: DataFolder, url: URL) -> None:
    """The file comes first: if the transaction then fails, the next start takes the id from it."""
    note = _Note(paired_id(data) or secrets.token_hex(8), shown(url))
    data.create()
    write_json(data.database_pointer, note)
    sync(data.path)
    connection.execute(update(service).values(folder_id=note.id))


def _check_pairing(connection: Connection, data: DataFolder, url: URL) -> None:
    folder_id, note = lock_pairing(connection), _read_note(data)
    if folder_id is None and note and note.confirmed:
        raise RlboardError(
            f"{shown(url)} is empty, and the queue of {data.path} is in {note.url}; correct {VARIABLE}, "
            f"or remove {data.database_pointer.name} to start with an empty queue"
        )
    if folder_id is None:
        pair(connection, data, url)
    elif note is None or note.id != folder_id:
        raise RlboardError(
            f"{shown(url)} holds the queue of another data folder than {data.path}. Every server and worker "
            "needs the same folder, on storage that they share. If this is that folder, restored without its "
            f'{data.database_pointer.name}, write {{"id": "{folder_id}"}} to that file'
        )


def open_for(data: DataFolder) -> Engine:
    url = configured_url()
    if url is None:
        if note := _read_note(data):
            raise RlboardError(
                f"the queue of {data.path} is in {note.url or 'PostgreSQL'}; set {VARIABLE}, "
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
        if (note := _read_note(data)) and not note.confirmed:
            write_json(data.database_pointer, _Note(note.id, shown(url), confirmed=True))
    except BaseException:
        engine.dispose()
        raise
    return engine
