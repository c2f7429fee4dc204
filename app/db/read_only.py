"""An SQLite database that cannot be written, read through a copy in memory.

In write-ahead mode even a reader creates files beside the database, and an old one needs migrating.
"""

import secrets
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from sqlalchemy import Engine, NullPool, create_engine, event
from sqlalchemy.engine import ExceptionContext

from rlboard.errors import WrongState
from rlboard.usercode.data_files import Stamp, stamp_of

_OPTION = "why_read_only"
_MOST_TRIES = 5


def _connect(name: str) -> sqlite3.Connection:
    return sqlite3.connect(f"file:{name}?mode=memory&cache=shared", uri=True, check_same_thread=False)


def _engine(creator: Callable[[], sqlite3.Connection]) -> Engine:
    return create_engine("sqlite://", creator=creator, poolclass=NullPool)


class _Copy:
    """The copy in memory. It is renewed when the files change, as when another user's server writes them."""

    def __init__(self, path: Path, migrate: Callable[[Engine], None]) -> None:
        self._path, self._migrate = path, migrate
        self._log = path.with_name(f"{path.name}-wal")
        self._lock, self._name = threading.Lock(), ""
        self._copied: list[Stamp] | None = None
        self._keeper = ExitStack()
        """Holds a connection, without which a database in memory is dropped."""

    def _stamps(self) -> list[Stamp]:
        return [stamp_of(str(path)) for path in (self._path, self._log)]

    def _load(self, target: sqlite3.Connection) -> None:
        with ExitStack() as stack:
            source = f"{self._path.absolute().as_uri()}?immutable=1"
            with suppress(FileNotFoundError):
                if self._log.stat().st_size:
                    # The latest commits are in the log, which SQLite reads only where it can write.
                    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rlboard-")))
                    for path in (self._path, self._log):
                        shutil.copyfile(path, folder / path.name)
                    source = (folder / self._path.name).as_uri()
            if self._path.exists():
                stack.enter_context(closing(sqlite3.connect(source, uri=True))).backup(target)

    def _renew(self) -> None:
        name = f"rlboard-{secrets.token_hex(8)}"
        with ExitStack() as stack:
            keeper = stack.enter_context(closing(_connect(name)))
            for _ in range(_MOST_TRIES):
                stamps = self._stamps()
                self._load(keeper)
                if stamps == self._stamps():
                    break
            self._migrate(_engine(partial(_connect, name)))
            self._keeper.close()
            self._name, self._copied, self._keeper = name, stamps, stack.pop_all()

    def connect(self) -> sqlite3.Connection:
        with self._lock:
            if self._stamps() != self._copied:
                self._renew()
            connection = _connect(self._name)
        connection.execute("PRAGMA query_only = true")
        return connection


def open_read_only(path: Path, cause: str, migrate: Callable[[Engine], None]) -> Engine:
    """Open a database for reading. Every write raises `WrongState`, with `cause`."""
    engine = _engine(_Copy(path, migrate).connect)
    engine.update_execution_options(**{_OPTION: cause})

    def refuse(context: ExceptionContext) -> None:
        if getattr(context.original_exception, "sqlite_errorname", None) == "SQLITE_READONLY":
            check_writable(engine)

    event.listen(engine, "handle_error", refuse)
    engine.connect().close()
    return engine


def check_writable(engine: Engine) -> None:
    """Refuse as a write would, before any file is touched."""
    if cause := why_read_only(engine):
        raise WrongState(f"nothing can be changed, since {cause}")


def why_read_only(engine: Engine) -> str | None:
    """Why the database was opened read-only, or None if it can be written."""
    cause: str | None = engine.get_execution_options().get(_OPTION)
    return cause
