"""Reading another program's SQLite database, which may be in use or damaged. It is never written to."""

import errno
import fcntl
import os
import sqlite3
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from rlboard.app.readers.files import open_regular
from rlboard.app.readers.values import clean_text

MAX_SECONDS = 5.0
"""The limit for one transaction. A writer waits that long at worst, and MLflow's gives up after 20 s."""
MAX_WAIT_SECONDS = 0.5
MAX_VALUE_BYTES = 16 << 20

_MAGIC = b"SQLite format 3\0"
_WAL_FLAG_AT, _WAL_FLAG = 19, b"\2"
_SHARED_LOCK_AT, _SHARED_LOCK_BYTES = (1 << 30) + 2, 510
# Closing a file drops all of this process's locks on it, also those that another thread relies on.
_one_at_a_time = threading.Lock()


def _busy() -> BlockingIOError:
    return BlockingIOError(errno.EAGAIN, "it is being written")


def _size_of_companion(path: Path, suffix: str) -> int | None:
    """Return the size of a `-wal`, `-shm` or `-journal` file, or None if there is none.

    It must be a regular file, since SQLite opens it by itself and would wait for ever on a named pipe.
    """
    try:
        status = os.stat(f"{path}{suffix}")
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"its {suffix} file is not a regular file")
    return status.st_size


def _has_empty_wal(path: Path, file: BinaryIO) -> bool:
    """Whether it is in WAL mode with nothing in its log, so that an ordinary opening could create files."""
    header = file.read(100)
    if not header.startswith(_MAGIC) or len(header) < 100:
        raise ValueError("it is not an SQLite database" if header else "it is empty")
    uses_log = header[_WAL_FLAG_AT:].startswith(_WAL_FLAG)
    if uses_log:
        # The lock of any reader. It keeps a writer that closes from removing the files that are seen below.
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, _SHARED_LOCK_BYTES, _SHARED_LOCK_AT)
        except (BlockingIOError, PermissionError) as error:
            raise _busy() from error
    log, shared, _ = (_size_of_companion(path, suffix) for suffix in ("-wal", "-shm", "-journal"))
    if log and shared is None:
        raise ValueError("its -wal file cannot be read without a -shm file: open it once with its own tool")
    return uses_log and not log


def _explain(error: sqlite3.Error) -> Exception:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_BUSY", "SQLITE_PROTOCOL", "SQLITE_READONLY_RECOVERY")):
        return _busy()
    if name == "SQLITE_INTERRUPT":
        return ValueError(f"reading a part of it took more than {MAX_SECONDS:g} seconds")
    if name == "SQLITE_READONLY_ROLLBACK":
        return ValueError("its writer died in the middle of a change: open it once with its own tool")
    return ValueError(clean_text(str(error))[:200])


@contextmanager
def transaction(path: Path) -> Iterator[sqlite3.Connection]:
    """Open the database for one read transaction. Keep it short, since it holds up writers.

    Raises `BlockingIOError` if a writer is in the way, and `ValueError` for all that SQLite finds wrong.
    """
    path = Path(os.path.realpath(path))
    with _one_at_a_time, open_regular(path) as file:
        modified = os.fstat(file.fileno()).st_mtime_ns
        immutable = _has_empty_wal(path, file)
        address = f"{path.as_uri()}?mode=ro&{'immutable' if immutable else 'readonly_shm'}=1"
        deadline = time.monotonic() + MAX_WAIT_SECONDS + MAX_SECONDS
        try:
            opened = sqlite3.connect(address, MAX_WAIT_SECONDS, isolation_level=None, uri=True)
            with closing(opened):
                opened.text_factory = lambda data: data.decode(errors="replace")
                opened.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
                opened.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
                opened.executescript("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON; BEGIN")
                yield opened
        except sqlite3.Error as error:
            raise _explain(error) from error
        finally:
            # No lock kept a new writer out, so what was read may be a mixture.
            if immutable and os.fstat(file.fileno()).st_mtime_ns != modified:
                raise _busy()


def stored_columns(database: sqlite3.Connection, table: str) -> set[str]:
    """Return a table's column names. Refuses views and the like, which would run the database's own SQL."""
    query = "SELECT type = 'table' AND rootpage > 0 FROM sqlite_master WHERE name = ? AND type != 'trigger'"
    found = database.execute(query, [table]).fetchall()
    if not found:
        raise ValueError(f"it has no table named {table}")
    if found != [(1,)]:
        raise ValueError(f"its {table} is not an ordinary table")
    columns = database.execute("SELECT lower(name), hidden FROM pragma_table_xinfo(?)", [table]).fetchall()
    if any(hidden or name == "rowid" for name, hidden in columns):
        raise ValueError(f"its {table} is not an ordinary table")
    return {name for name, _ in columns}
