"""Compiled kernels on disk: a file for each, named by all that decides its contents."""

import fcntl
import hashlib
import os
import pickle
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

_CHECKSUM_BYTES = 32
# A process that was stopped while it compiled keeps its lock, and must not hold up the others for ever.
_LONGEST_WAIT_SECONDS = 120


@cache
def cache_folder() -> Path | None:
    """In `NUMBA_CACHE_DIR`, or beside the source, or in the user's cache folder where that is read-only."""
    try:
        folder = Path(CompileResultCacheImpl(load).locator.get_cache_path())
    except RuntimeError:
        warnings.warn("kernels cannot be cached; set NUMBA_CACHE_DIR to a writable folder", stacklevel=1)
        # So that a supervisor's workers still compile each kernel only once.
        return shared_scratch_folder()
    if numba.config.CACHE_DIR and folder.is_relative_to(numba.config.CACHE_DIR):
        # Numba names the folder after the installation's path, but installations can share these files.
        with suppress(OSError):
            folder.rmdir()
        with suppress(OSError):
            (shared := folder.with_name("rlboard")).mkdir(exist_ok=True)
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
    """Numba's result of a compilation, or None if its file is missing or damaged."""
    if folder := cache_folder():
        with suppress(Exception):
            stored = (folder / f"{name}.nbc").read_bytes()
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
