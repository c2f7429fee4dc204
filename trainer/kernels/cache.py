"""Compiled kernels on disk: a file for each, named by all that decides its contents."""

import fcntl
import hashlib
import os
import pickle
import stat
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from rlboard.processes.scratch import shared_scratch_folder

_SOURCE = Path(__file__)
_CHECKSUM_BYTES = 32
# A process that was stopped while it compiled keeps its lock, and must not hold up the others for ever.
_LONGEST_WAIT_SECONDS = 120


def _is_trusted(path: Path, status: os.stat_result) -> bool:
    """Whether only those who could change rlboard's own code can write there. Loading a kernel runs it."""
    if path.is_relative_to(_SOURCE.parent):
        return True
    # In a folder, a file that another member of the group has put there has the wrong owner.
    others = stat.S_IWOTH if stat.S_ISDIR(status.st_mode) else stat.S_IWOTH | stat.S_IWGRP
    return status.st_uid in (0, os.geteuid(), _SOURCE.stat().st_uid) and not status.st_mode & others


@cache
def cache_folder() -> Path | None:
    """In `NUMBA_CACHE_DIR`, or beside the source, or in the user's cache folder where that is read-only."""
    try:
        folder = _writable_folder()
        if _is_trusted(folder, folder.stat()):
            return folder
        advice = f"other users can write to {folder}, so set NUMBA_CACHE_DIR to a folder of your own"
    except (OSError, RuntimeError):
        advice = "set NUMBA_CACHE_DIR to a writable folder"
    warnings.warn(f"kernels cannot be cached; {advice}", stacklevel=1)
    # So that a supervisor's workers still compile each kernel only once.
    return shared_scratch_folder()


def _writable_folder() -> Path:
    folder = Path(CompileResultCacheImpl(load).locator.get_cache_path())
    if numba.config.CACHE_DIR and folder.is_relative_to(numba.config.CACHE_DIR):
        # Numba names the folder after the installation's path, but installations can share these files.
        with suppress(OSError):
            folder.rmdir()
        with suppress(OSError):
            (shared := folder.with_name("rlboard")).mkdir(0o755, exist_ok=True)
            return shared
    return folder


def stored_names() -> set[str]:
    with suppress(OSError):
        if folder := cache_folder():
            return {path.stem for path in folder.glob("*.nbc")}
    return set()


def last_change() -> int | None:
    """A number that changes whenever a kernel is stored."""
    with suppress(OSError):
        if folder := cache_folder():
            return folder.stat().st_mtime_ns
    return None


def load(name: str, context: Any) -> Any:
    """Numba's result of a compilation, or None if its file is missing, damaged or open to other users."""
    if folder := cache_folder():
        with suppress(Exception), (folder / f"{name}.nbc").open("rb") as file:
            if not _is_trusted(folder, os.fstat(file.fileno())):
                return None
            stored = file.read()
            checksum, data = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if hashlib.sha256(data).digest() == checksum:
                # Numba's own cache would first import the rest of its compiler, and SciPy.
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *pickle.loads(data))
    return None


def save(name: str, result: Any) -> None:
    """Keeps a result for other processes, unless the disk is full."""
    if result.library.has_dynamic_globals:
        raise TypeError(f"{name} holds an address or a large global array, which another process cannot load")
    if folder := cache_folder():
        data, draft = dumps(result._reduce()), folder / f"{name}.{os.urandom(8).hex()}.tmp"
        try:
            draft.touch(0o644, exist_ok=False)
            draft.write_bytes(hashlib.sha256(data).digest() + data)
            draft.replace(folder / f"{name}.nbc")
        except OSError:
            with suppress(OSError):
                draft.unlink()


@contextmanager
def compiling_alone(name: str) -> Iterator[None]:
    """Waits for any other process that compiles this kernel. The system frees the lock of one that dies."""
    with ExitStack() as stack:
        with suppress(OSError):
            if folder := cache_folder():
                lock = stack.enter_context((folder / f"{name}.lock").open("ab"))
                deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
                while not _try_to_lock(lock.fileno()) and time.monotonic() < deadline:
                    time.sleep(0.05)
        yield


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
