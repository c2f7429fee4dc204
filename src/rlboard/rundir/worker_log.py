"""Keeping `worker.log` small and free of credentials, whatever an environment or its children print."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from rlboard.credentials import HIDDEN, spans_of_value
from rlboard.rundir.layout import LOG

MOST_BYTES = 16 << 20
HEAD_BYTES, TAIL_BYTES = 1 << 20, 4 << 20
_GAP = f"\n[output is left out here, to keep {LOG} under {MOST_BYTES >> 20} MB]\n".encode()


def append_to_log(folder: Path, line: str) -> None:
    """Add a line of the worker's own. It waits for any trimming, which would lose or misplace the line."""
    with (folder / LOG).open("a", encoding="utf-8", errors="replace") as log:
        # Not every file system has locks.
        with suppress(OSError):
            fcntl.flock(log, fcntl.LOCK_EX)
        log.write(f"{line}\n")


def _is_being_written(log: int) -> bool:
    """Whether `append_to_log` has the log's lock. If not, the caller has it until the file is closed."""
    try:
        fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def trim_log(folder: Path) -> None:
    """Cut the middle out of a log that is too large. It is done in place, as its writers keep appending."""
    with suppress(OSError):
        if (folder / LOG).lstat().st_size <= MOST_BYTES:
            return
        log = os.open(folder / LOG, os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW)
        try:
            if _is_being_written(log):
                return
            tail = os.pread(log, TAIL_BYTES, max(HEAD_BYTES, os.fstat(log).st_size - TAIL_BYTES))
            os.ftruncate(log, HEAD_BYTES)
            os.write(log, _GAP + tail)
        finally:
            os.close(log)


def overwrite_in_log(folder: Path, credentials: frozenset[str]) -> None:
    """Blank out the credentials that compiled code or a child process has printed to the log.

    No byte moves, since they may still be writing.
    """
    if not credentials:
        return
    trim_log(folder)
    with suppress(OSError), open(os.open(folder / LOG, os.O_RDWR | os.O_NOFOLLOW), "r+b") as log:
        # In Latin-1 a character is a byte.
        text = log.read(MOST_BYTES).decode("latin-1")
        values = [value.encode(errors="replace").decode("latin-1") for value in credentials]
        for start, end in sorted(span for value in values for span in spans_of_value(text, value)):
            size = end - start
            log.seek(start)
            log.write(HIDDEN.ljust(size).encode() if size >= len(HIDDEN) else b"*" * size)
