"""Opening an SQLite database, and bringing either kind up to date."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect
from sqlalchemy.exc import DatabaseError, OperationalError

from rlboard.app.db.dialects import lock_queue
from rlboard.app.db.read_only import open_read_only, why_read_only
from rlboard.app.db.timeouts import seconds_from
from rlboard.errors import RlboardError
from rlboard.rundir.disk import NO_ROOM, is_full, is_out_of_space, is_read_only, using_reserve
from rlboard.rundir.layout import DataFolder

NEWEST_REVISION = "0009"
MIGRATIONS = Path(__file__).parent / "migrations"
_NO_ROOM_TO_OPEN = f"{NO_ROOM}; free some room, as by deleting or pruning runs, and start rlboard again"
# Alembic keeps the connection in a global, so two threads that migrate different databases would mix them up.
_migrating = threading.Lock()


def lock_seconds() -> float:
    """How long to wait for another writer's lock."""
    return seconds_from("RLBOARD_LOCK_SECONDS", 10.0)


def open_database(path: Path) -> Engine:
    """Open an SQLite database, creating or migrating it. It is read-only if it cannot be written."""
    try:
        if is_read_only(path.parent) or is_read_only(path):
            return open_read_only(path, f"{path.parent} is read-only", bring_up_to_date)
        try:
            with using_reserve(path.parent):
                return _open_for_writing(path)
        except (OperationalError, OSError):
            if not is_full(path.parent):
                raise
        return open_read_only(path, _NO_ROOM_TO_OPEN, bring_up_to_date)
    except (DatabaseError, OSError) as error:
        failure = NO_ROOM if is_out_of_space(error) else getattr(error, "orig", error)
        advice = ""
        if type(error) is DatabaseError:
            advice = "; restore a backup, or move it away to start with an empty queue"
        raise RlboardError(f"{path} cannot be opened: {failure}{advice}") from error


def had_no_room_to_open(engine: Engine) -> bool:
    """Whether the database was opened read-only because the disk was full."""
    return why_read_only(engine) == _NO_ROOM_TO_OPEN


def _open_for_writing(path: Path) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path)), connect_args={"timeout": lock_seconds()}, max_overflow=-1
    )
    try:
        DataFolder(path.parent).create()
        with engine.connect() as connection:
            _use_write_ahead_log(connection)
        bring_up_to_date(engine)
    except BaseException:
        engine.dispose()
        raise
    _insist_on_the_same_file(engine, path)
    return engine


def bring_up_to_date(engine: Engine) -> None:
    """Run any migrations that the database lacks."""
    with engine.connect() as connection:
        if _revision(connection) != NEWEST_REVISION:
            _migrate(connection)


def cause_of(error: DatabaseError) -> str:
    """The first line of the driver's message."""
    return str(error.orig).partition("\n")[0]


def describe_trouble(error: DatabaseError) -> str:
    """Describe a database error for users."""
    has_no_room = getattr(error.orig, "sqlite_errorname", None) == "SQLITE_FULL"
    return NO_ROOM if has_no_room else f"the database cannot be used ({cause_of(error)})"


def _insist_on_the_same_file(engine: Engine, path: Path) -> None:
    """Refuse connections once the file has been removed or replaced.

    SQLite would go on writing to the old file, where all that it acknowledged is lost.
    """
    opened = path.stat()

    def check(*_: object) -> None:
        with suppress(FileNotFoundError):
            if os.path.samestat(opened, path.stat()):
                return
        raise RlboardError(f"{path} has been removed or replaced; restart the service")

    for moment in ("do_connect", "checkout"):
        event.listen(engine, moment, check)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _use_write_ahead_log(connection: Connection) -> None:
    # SQLite does not wait for the lock that this needs, so two first starts can collide.
    for _ in range(100):
        try:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            return
        except OperationalError as error:
            if getattr(error.orig, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR_SHM")):
                raise
        time.sleep(0.05)


def _migrate(connection: Connection) -> None:
    # Imported here, because it takes a third of a second that most starts have no need of.
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    # One transaction that holds the write lock: whoever starts second waits, then finds nothing to do.
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        lock_queue(connection)
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    try:
        with _migrating:
            command.upgrade(config, "head")
    except CommandError as error:
        raise RlboardError(f"the database is from a newer rlboard; upgrade to open it ({error})") from error
    connection.commit()
